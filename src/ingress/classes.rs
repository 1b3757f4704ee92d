//! Which Ingresses are ours, and under which settings.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::networking::v1::{Ingress, IngressClass};

use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::object::ObjectRef;
use crate::config::profile::Profile;
use crate::settings::crd::{GROUP, KIND};

pub const LEGACY_ANNOTATION: &str = "kubernetes.io/ingress.class";

/// The flags that say which Ingresses are ours.
#[derive(Clone)]
pub struct Selection {
    pub controller_class: String,
    pub ingress_class: String,
    pub class_by_name: bool,
    pub without_class: bool,
    pub disable_catch_all: bool,
    /// Like `ingress_class`, these need no IngressClass in files.
    pub assumed_classes: Vec<String>,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            controller_class: "k8s.io/ingress-nginx".into(),
            ingress_class: "nginx".into(),
            class_by_name: false,
            without_class: false,
            disable_catch_all: false,
            assumed_classes: Vec::new(),
        }
    }
}

/// What an IngressClass means to this controller.
#[derive(Clone, PartialEq)]
pub enum Class {
    /// It belongs to another controller.
    Foreign,
    /// It is ours, and has no parameters.
    Plain,
    /// Its parameters are this `ProxyConfig`.
    Configured(String),
    /// Its parameters are of this other kind.
    OtherParameters(String),
}

impl Class {
    pub fn new(class: IngressClass, selection: &Selection) -> Self {
        let spec = class.spec.unwrap_or_default();
        let by_name = selection.class_by_name && class.metadata.name.as_ref() == Some(&selection.ingress_class);
        match spec.parameters {
            _ if !by_name && spec.controller.as_ref() != Some(&selection.controller_class) => Self::Foreign,
            None => Self::Plain,
            Some(named) if named.kind == KIND && named.api_group.as_deref() == Some(GROUP) => {
                Self::Configured(named.name)
            }
            Some(named) => Self::OtherParameters(named.kind),
        }
    }
}

pub fn class_name(ingress: &Ingress) -> Option<&String> {
    ingress.spec.as_ref()?.ingress_class_name.as_ref()
}

/// The IngressClasses of the cluster, by name.
#[derive(Default)]
pub struct Classes(pub HashMap<String, Class>);

impl Classes {
    /// The class of an Ingress, or `None` for one that is not ours. `from_files` lets `--ingress-class` do without an
    /// IngressClass.
    pub fn of(&self, ingress: &Ingress, selection: &Selection, from_files: bool) -> Option<&Class> {
        if selection.disable_catch_all && ingress.spec.as_ref()?.default_backend.is_some() {
            return None;
        }
        let legacy = ingress
            .metadata
            .annotations
            .as_ref()
            .and_then(|all| all.get(LEGACY_ANNOTATION));
        let is_ours = match (class_name(ingress), legacy) {
            (Some(name), _) => match self.0.get(name) {
                Some(Class::Foreign) => false,
                Some(class) => return Some(class),
                None => from_files && (*name == selection.ingress_class || selection.assumed_classes.contains(name)),
            },
            (None, Some(name)) => *name == selection.ingress_class,
            (None, None) => selection.without_class,
        };
        is_ours.then_some(&Class::Plain)
    }

    /// The `ProxyConfig` objects that our classes name.
    pub fn configs(&self) -> impl Iterator<Item = &String> {
        self.0.values().filter_map(|class| {
            if let Class::Configured(name) = class {
                Some(name)
            } else {
                None
            }
        })
    }
}

impl Class {
    /// The settings for the class's Ingresses, and what is wrong with it. `own` are the controller's.
    pub fn profile<'a>(
        &self,
        own: &'a Arc<Profile>,
        of_classes: &'a HashMap<String, Arc<Profile>>,
    ) -> (&'a Arc<Profile>, Option<Diagnostic>) {
        let field = "spec.ingressClassName";
        match self {
            Self::Foreign | Self::Plain => (own, None),
            Self::Configured(name) if let Some(profile) = of_classes.get(name) => (profile, None),
            Self::Configured(name) => {
                let cause = format!("its class names the ProxyConfig {name}, which is missing or was never accepted");
                let fix = "create or correct that ProxyConfig";
                let missing = Diagnostic::new(Severity::Closes, Code::RefNotFound, field, cause, fix);
                (own, Some(missing.about(ObjectRef::proxy_config(name))))
            }
            Self::OtherParameters(kind) => {
                let cause = format!("the parameters of its class are a {kind}, so they are ignored");
                let fix = format!("name a {KIND} of the group {GROUP}");
                (own, Some(Diagnostic::warning(Code::Unsupported, field, cause, fix)))
            }
        }
    }
}
