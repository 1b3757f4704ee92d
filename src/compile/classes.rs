//! Which Ingresses are ours, and under which settings.

use std::sync::Arc;

use k8s_openapi::api::networking::v1::{Ingress, IngressClass};

use super::{Compiler, Diagnostic, Options, Severity};
use crate::ingress::profile::Profile;
use crate::settings::crd::{GROUP, KIND};

pub const LEGACY_ANNOTATION: &str = "kubernetes.io/ingress.class";

#[derive(Clone, PartialEq)]
pub enum Class {
    Foreign,
    Plain,
    /// Its parameters are this `ProxyConfig`.
    Configured(String),
    /// Its parameters are of this other kind.
    OtherParameters(String),
}

impl Class {
    pub fn new(class: IngressClass, options: &Options) -> Self {
        let spec = class.spec.unwrap_or_default();
        let by_name = options.class_by_name && class.metadata.name.as_ref() == Some(&options.ingress_class);
        match spec.parameters {
            _ if !by_name && spec.controller.as_ref() != Some(&options.controller_class) => Self::Foreign,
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

impl Compiler {
    /// `None` for an Ingress that is not ours.
    pub(super) fn class_of(&self, ingress: &Ingress) -> Option<&Class> {
        let options = &self.options;
        let namespace = ingress.metadata.namespace.as_ref()?;
        let unwatched = options.watch_namespace.as_ref().is_some_and(|watched| watched != namespace)
            || (options.select_namespaces && !self.namespaces.contains(namespace));
        if unwatched || (options.disable_catch_all && ingress.spec.as_ref()?.default_backend.is_some()) {
            return None;
        }
        let legacy = ingress.metadata.annotations.as_ref().and_then(|all| all.get(LEGACY_ANNOTATION));
        let ours = match (class_name(ingress), legacy) {
            (Some(name), _) => match self.classes.get(name) {
                Some(class) => return Some(class).filter(|class| **class != Class::Foreign),
                None => options.from_files && *name == options.ingress_class,
            },
            (None, Some(name)) => *name == options.ingress_class,
            (None, None) => options.without_class,
        };
        ours.then_some(&Class::Plain)
    }

    /// The settings for a class, and what is wrong with it.
    pub(super) fn profile_of(&self, class: &Class, own: &Arc<Profile>) -> (Arc<Profile>, Vec<Diagnostic>) {
        let subject = "spec.ingressClassName";
        let problem = match class {
            Class::Foreign | Class::Plain => None,
            Class::Configured(name) => match self.class_profiles.get(name) {
                Some(profile) => return (profile.clone(), Vec::new()),
                None => {
                    let cause =
                        format!("its class names the ProxyConfig {name}, which is missing or was never accepted");
                    Some(
                        Diagnostic::new(Severity::Closes, subject, cause, "create or correct that ProxyConfig")
                            .about_reference(),
                    )
                }
            },
            Class::OtherParameters(kind) => {
                let cause = format!("the parameters of its class are a {kind}, so they are ignored");
                Some(Diagnostic::warning(subject, cause, format!("name a {KIND} of the group {GROUP}")))
            }
        };
        (own.clone(), problem.into_iter().collect())
    }
}
