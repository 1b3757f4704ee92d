//! What a row of the settings table says.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use schemars::Schema;
use serde_json::Value as Json;

/// The type of a setting: how it is spelled in ingress-nginx and in a `ProxyConfig`.
pub trait Kind: Sync + 'static {
    type Value: Clone + Send + Sync + 'static;

    /// Describes a valid value, in words that complete "write ...".
    fn expects(&self) -> String;

    /// Reads an annotation or a ConfigMap value as ingress-nginx does. An error gives the cause.
    fn parse(&self, text: &str) -> Result<Self::Value, String>;

    /// Describes a valid value of the field, which may take more spellings than the annotation.
    fn field_expects(&self) -> String {
        self.expects()
    }

    /// Returns the field's schema in the CRD.
    fn schema(&self) -> Schema;

    /// Reads a `ProxyConfig` field.
    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        self.parse(&scalar_text(json)?)
    }

    /// Converts `text` in ingress-nginx's spelling to the field's value that means the same.
    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(|_| text.trim().into())
    }
}

/// Returns a JSON string, number or boolean as text.
pub fn scalar_text(json: &Json) -> Result<String, String> {
    match json {
        Json::String(text) => Ok(text.clone()),
        Json::Number(_) | Json::Bool(_) => Ok(json.to_string()),
        _ => Err(format!("{json} is not a single value")),
    }
}

/// ingress-nginx's rating of how much harm an annotation can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    #[default]
    Low,
    Medium,
    High,
    Critical,
}

/// What an invalid annotation value does to its Ingress.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnInvalid {
    Ignore,
    Close,
    Refuse,
}

/// The part of a declaration that only an annotation has.
#[derive(Clone, Copy, Debug)]
pub struct Annotation {
    pub risk: Risk,
    pub on_invalid: OnInvalid,
    /// ingress-nginx's validation: a regex that the value must match once its spaces are removed.
    pub check: Option<&'static str>,
    /// Whether the value keeps its spaces for `check`.
    pub spaces_count: bool,
    /// Whether an empty value closes the route, since it would otherwise silently drop a guard.
    pub closes_when_empty: bool,
    /// Whether a `RoutePolicy` has it as a field.
    pub in_policy: bool,
}

/// One row of the settings table, apart from its kind. It is built with [`key`] and the methods below.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    /// The annotation's name without its prefix, and the ConfigMap key.
    pub key: &'static str,
    pub doc: &'static str,
    /// The default value, in ingress-nginx's spelling.
    pub default: Option<&'static str>,
    /// ingress-nginx's default where that differs, so that `migrate` writes it out.
    pub nginx_default: Option<&'static str>,
    pub annotation: Option<Annotation>,
    /// The name of its field in a `ProxyConfig`.
    pub field: Option<&'static str>,
    pub in_config_map: bool,
    /// Whether the `ProxyConfig` of an IngressClass may set it.
    pub per_route: bool,
    /// Whether it keeps clients out, so that losing it would let someone in.
    pub guard: bool,
    /// Why it does nothing here, for a key that tidegate knows but does not honour.
    pub unsupported: Option<&'static str>,
}

/// Starts a declaration.
pub const fn key(key: &'static str) -> Declaration {
    Declaration {
        key,
        doc: "",
        default: None,
        nginx_default: None,
        annotation: None,
        field: None,
        in_config_map: false,
        per_route: false,
        guard: false,
        unsupported: None,
    }
}

impl Declaration {
    pub const fn doc(self, doc: &'static str) -> Self {
        Self {
            doc: doc.trim_ascii(),
            ..self
        }
    }

    pub const fn default(self, text: &'static str) -> Self {
        Self {
            default: Some(text),
            ..self
        }
    }

    pub const fn nginx_default(self, text: &'static str) -> Self {
        Self {
            nginx_default: Some(text),
            ..self
        }
    }

    /// Makes the key an annotation.
    pub const fn annotation(self, risk: Risk, on_invalid: OnInvalid) -> Self {
        Self {
            annotation: Some(Annotation {
                risk,
                on_invalid,
                check: None,
                spaces_count: false,
                closes_when_empty: false,
                in_policy: true,
            }),
            ..self
        }
    }

    pub const fn check(mut self, regex: &'static str) -> Self {
        if let Some(annotation) = &mut self.annotation {
            annotation.check = Some(regex);
        }
        self
    }

    pub const fn spaces_count(mut self) -> Self {
        if let Some(annotation) = &mut self.annotation {
            annotation.spaces_count = true;
        }
        self
    }

    pub const fn closes_when_empty(mut self) -> Self {
        if let Some(annotation) = &mut self.annotation {
            annotation.closes_when_empty = true;
        }
        self
    }

    /// Keeps an annotation out of `RoutePolicy`: Gateway API has it, or it has a newer name.
    pub const fn not_in_policy(mut self) -> Self {
        if let Some(annotation) = &mut self.annotation {
            annotation.in_policy = false;
        }
        self
    }

    /// Makes the key a ConfigMap key, which becomes the field `name` for the whole controller.
    pub const fn field(self, name: &'static str) -> Self {
        Self {
            field: Some(name),
            in_config_map: true,
            ..self
        }
    }

    /// Like [`Self::field`], for a field that an IngressClass's `ProxyConfig` may set too.
    pub const fn route_field(self, name: &'static str) -> Self {
        Self {
            per_route: true,
            ..self.field(name)
        }
    }

    /// Marks a field that ingress-nginx's ConfigMap lacks.
    pub const fn not_in_config_map(self) -> Self {
        Self {
            in_config_map: false,
            ..self
        }
    }

    /// Makes the key a ConfigMap key that has no field.
    pub const fn config_map(self) -> Self {
        Self {
            in_config_map: true,
            ..self
        }
    }

    pub const fn guard(self) -> Self {
        Self { guard: true, ..self }
    }

    pub const fn unsupported(self, reason: &'static str) -> Self {
        Self {
            unsupported: Some(reason),
            ..self
        }
    }
}

/// The parsed value of a setting of any kind.
pub type AnyValue = Arc<dyn Any + Send + Sync>;

/// A setting that tidegate honours.
pub struct Setting<K: Kind> {
    pub declaration: Declaration,
    kind: K,
    default: OnceLock<Option<K::Value>>,
    check: OnceLock<Option<regex::Regex>>,
}

impl<K: Kind> Setting<K> {
    pub const fn new(kind: K, declaration: Declaration) -> Self {
        Self {
            declaration,
            kind,
            default: OnceLock::new(),
            check: OnceLock::new(),
        }
    }

    pub fn default_value(&self) -> Option<&K::Value> {
        self.default
            .get_or_init(|| self.kind.parse(self.declaration.default?).ok())
            .as_ref()
    }
}

/// A [`Setting`] of any kind.
pub trait Entry: Sync {
    fn declaration(&self) -> &Declaration;
    fn expects(&self) -> String;
    fn field_expects(&self) -> String;
    fn parse(&self, text: &str) -> Result<AnyValue, String>;
    fn parse_field(&self, json: &Json) -> Result<AnyValue, String>;
    fn to_field(&self, text: &str) -> Result<Json, String>;
    fn schema(&self) -> Schema;
    /// Whether `text` passes ingress-nginx's validation. It is `None` if the annotation has no check besides its kind.
    fn passes_check(&self, text: &str) -> Option<bool>;
}

impl<K: Kind> Entry for Setting<K> {
    fn declaration(&self) -> &Declaration {
        &self.declaration
    }

    fn expects(&self) -> String {
        self.kind.expects()
    }

    fn field_expects(&self) -> String {
        self.kind.field_expects()
    }

    fn parse(&self, text: &str) -> Result<AnyValue, String> {
        Ok(Arc::new(self.kind.parse(text)?))
    }

    fn parse_field(&self, json: &Json) -> Result<AnyValue, String> {
        Ok(Arc::new(self.kind.parse_field(json)?))
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.kind.to_field(text)
    }

    fn schema(&self) -> Schema {
        self.kind.schema()
    }

    fn passes_check(&self, text: &str) -> Option<bool> {
        let annotation = self.declaration.annotation?;
        let check = annotation.check?;
        let ignored: &[char] = if annotation.spaces_count { &[] } else { &[' '] };
        let regex = self
            .check
            .get_or_init(|| regex::Regex::new(&format!("(?-u)^(?:{check})$")).ok());
        Some(
            regex
                .as_ref()
                .is_some_and(|regex| regex.is_match(&text.replace(ignored, ""))),
        )
    }
}

/// Declares a family's settings as statics, and lists them in `SETTINGS`. The doc comment is the users' doc line.
macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $name:ident: $type:ty = $kind:expr, $declaration:expr;)*) => {
        $($(#[doc = $doc])+
        pub static $name: $crate::settings::Setting<$type> =
            $crate::settings::Setting::new($kind, $declaration.doc(concat!($($doc),+)));)*
        pub static SETTINGS: &[&dyn $crate::settings::Entry] = &[$(&$name),*];
    };
}
pub(crate) use settings;
