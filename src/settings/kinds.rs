//! The types that settings have, besides sizes and times.

use http::HeaderName;
use ipnet::IpNet;
use schemars::{Schema, json_schema};
use serde_json::Value as Json;

use super::declaration::{Kind, scalar_text};
use super::units::int_or_string;
use crate::model::key::Key;
use crate::model::ranges::parse_range;
use crate::model::template::Template;

pub const LONGEST_TEXT: usize = 8192;
pub const LONGEST_LIST: usize = 20_000;
pub const MOST_HEADERS: usize = 256;

pub struct Bool;

impl Kind for Bool {
    type Value = bool;

    fn expects(&self) -> String {
        "true or false".into()
    }

    /// Go's `ParseBool`.
    fn parse(&self, text: &str) -> Result<bool, String> {
        match text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
            _ => Err(format!("{text:?} is not a boolean")),
        }
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "boolean"})
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(Json::from)
    }
}

/// nginx's `on` and `off`, which kubectl sends as booleans unless they are quoted.
pub struct Switch;

impl Kind for Switch {
    type Value = bool;

    fn expects(&self) -> String {
        "on or off".into()
    }

    fn parse(&self, text: &str) -> Result<bool, String> {
        match text.trim() {
            "on" => Ok(true),
            "off" => Ok(false),
            _ => Err(format!("{text:?} is neither on nor off")),
        }
    }

    fn schema(&self) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true, "enum": [true, false, "on", "off"]})
    }

    fn parse_field(&self, json: &Json) -> Result<bool, String> {
        json.as_bool().map_or_else(|| self.parse(&scalar_text(json)?), Ok)
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(Json::from)
    }
}

/// A whole number between two bounds.
pub struct Count(pub u64, pub u64);
pub const ANY_COUNT: Count = Count(0, i64::MAX as u64);

impl Kind for Count {
    type Value = u64;

    fn expects(&self) -> String {
        if self.1 == ANY_COUNT.1 {
            format!("a whole number, {} or more", self.0)
        } else {
            format!("a whole number from {} to {}", self.0, self.1)
        }
    }

    fn parse(&self, text: &str) -> Result<u64, String> {
        let number = text.parse().ok().filter(|number| (self.0..=self.1).contains(number));
        number.ok_or_else(|| format!("{text:?} is not {}", self.expects()))
    }

    fn schema(&self) -> Schema {
        let mut schema = json_schema!({"type": "integer", "format": "int64", "minimum": self.0});
        if self.1 != ANY_COUNT.1 {
            schema.insert("maximum".into(), self.1.into());
        }
        schema
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(Json::from)
    }
}

/// An HTTP status that matches a regex.
pub struct Status {
    pub expects: &'static str,
    pub pattern: &'static str,
    pub allows: fn(u16) -> bool,
}

impl Kind for Status {
    type Value = u16;

    fn expects(&self) -> String {
        self.expects.into()
    }

    fn parse(&self, text: &str) -> Result<u16, String> {
        text.parse()
            .ok()
            .filter(|status| (self.allows)(*status))
            .ok_or_else(|| format!("{text:?} is not {}", self.expects))
    }

    fn schema(&self) -> Schema {
        let allowed = || (100..600).filter(|status| (self.allows)(*status));
        let mut schema = int_or_string(self.pattern);
        schema.insert("minimum".into(), allowed().next().into());
        schema.insert("maximum".into(), allowed().next_back().into());
        schema
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(Json::from)
    }
}

/// One of a few words.
pub struct Choice {
    words: &'static [&'static str],
    any_case: bool,
}

impl Choice {
    pub const fn exactly(words: &'static [&'static str]) -> Self {
        Self { words, any_case: false }
    }

    pub const fn any_case(words: &'static [&'static str]) -> Self {
        Self { words, any_case: true }
    }
}

impl Kind for Choice {
    type Value = &'static str;

    fn expects(&self) -> String {
        format!("one of {}", self.words.join(", "))
    }

    fn parse(&self, text: &str) -> Result<&'static str, String> {
        let is_it =
            |word: &&str| if self.any_case { word.eq_ignore_ascii_case(text.trim()) } else { *word == text.trim() };
        self.words.iter().copied().find(is_it).ok_or_else(|| format!("{text:?} is not {}", self.expects()))
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "string", "enum": self.words})
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(Json::from)
    }
}

/// Text, read by a function.
pub struct Text<T> {
    expects: &'static str,
    parse: fn(&str) -> Result<T, String>,
    longest: usize,
    takes_off: bool,
    pattern: Option<&'static str>,
}

impl<T> Text<T> {
    pub const fn new(expects: &'static str, parse: fn(&str) -> Result<T, String>) -> Self {
        Self { expects, parse, longest: LONGEST_TEXT, takes_off: false, pattern: None }
    }

    /// The text may be `off`, which kubectl sends as `false` unless it is quoted.
    pub const fn or_off(self) -> Self {
        Self { takes_off: true, ..self }
    }

    /// Lets the API server refuse what `parse` would.
    pub const fn matching(self, pattern: &'static str) -> Self {
        Self { pattern: Some(pattern), ..self }
    }
}

pub const TEXT: Text<String> = Text::new("text", |text| Ok(text.into()));
pub const INTEGER: Text<i64> =
    Text::new("a whole number", |text| text.parse().map_err(|_| format!("{text:?} is not a whole number")));
pub const TEMPLATE: Text<Template> = Text::new("text, in which $name is a variable", Template::parse);
/// It may use the variables of the global snippets, which is checked once the whole spec is read.
pub const OPEN_TEMPLATE: Text<Template> = Text::new(TEMPLATE.expects, |text| Template::parse_with(text, &|_| true));
pub const RANGE: Text<IpNet> = Text::new("an IP address or CIDR", parse_range).matching("^[0-9a-fA-F:.]+(/[0-9]+)?$");
pub const OBJECT: Text<Key> = Text::new("namespace/name", Key::parse).matching("^[a-z0-9.-]+/[a-z0-9.-]+$");
pub const HEADER_NAME: Text<HeaderName> = Text::new("a header name", parse_header_name).matching("^[A-Za-z0-9_-]+$");

pub fn parse_header_name(text: &str) -> Result<HeaderName, String> {
    let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
    HeaderName::try_from(text).ok().filter(|_| is_plain).ok_or_else(|| format!("{text:?} is not a header name"))
}

impl<T: Clone + Send + Sync + 'static> Kind for Text<T> {
    type Value = T;

    fn expects(&self) -> String {
        self.expects.into()
    }

    fn parse(&self, text: &str) -> Result<T, String> {
        if text.len() > self.longest {
            return Err(format!("it has {} bytes, and the limit is {}", text.len(), self.longest));
        }
        (self.parse)(text.trim())
    }

    fn schema(&self) -> Schema {
        let mut schema = json_schema!({"type": "string", "maxLength": self.longest});
        if self.takes_off {
            // Only a string can fail to match a pattern, so the `not` refuses every other type.
            let text = serde_json::json!({"pattern": self.pattern.unwrap_or(""), "not": {"pattern": "^$x"}});
            schema.remove("type");
            schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
            schema.insert("anyOf".into(), serde_json::json!([{"enum": [false]}, text]));
        } else if let Some(pattern) = self.pattern {
            schema.insert("pattern".into(), pattern.into());
        }
        schema
    }

    fn parse_field(&self, json: &Json) -> Result<T, String> {
        if self.takes_off && *json == false { self.parse("off") } else { self.parse(&scalar_text(json)?) }
    }
}

/// Text in the language that is named. It keeps its white space, so that an error can give the line and column.
pub struct Snippet(pub &'static str);
pub const DIRECTIVES: Snippet = Snippet("nginx directives");

impl Kind for Snippet {
    type Value = String;

    fn expects(&self) -> String {
        self.0.into()
    }

    fn parse(&self, text: &str) -> Result<String, String> {
        Ok(text.into())
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "string", "maxLength": 256 * 1024})
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        Ok(text.into())
    }
}

/// Separated by commas in ingress-nginx, and a list in a `ProxyConfig`.
pub struct List<K>(pub K);

impl<K: Kind> List<K> {
    fn each<I, T>(items: impl Iterator<Item = I>, read: impl Fn(I) -> Result<T, String>) -> Result<Vec<T>, String> {
        let all = items.take(LONGEST_LIST + 1).map(read).collect::<Result<Vec<_>, _>>()?;
        if all.len() > LONGEST_LIST { Err(format!("it has more than {LONGEST_LIST} entries")) } else { Ok(all) }
    }
}

impl<K: Kind> Kind for List<K> {
    type Value = Vec<K::Value>;

    fn expects(&self) -> String {
        format!("a list, each entry {}", self.0.expects())
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        Self::each(text.split(','), |item| self.0.parse(item.trim()))
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "array", "maxItems": LONGEST_LIST, "items": self.0.schema(), "x-kubernetes-list-type": "atomic"})
    }

    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        Self::each(json.as_array().ok_or_else(|| format!("{json} is not a list"))?.iter(), |item| {
            self.0.parse_field(item)
        })
    }

    /// The ConfigMap, unlike an annotation, overlooks empty entries.
    fn to_field(&self, text: &str) -> Result<Json, String> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        Self::each(items, |item| self.0.to_field(item)).map(Json::Array)
    }
}

/// Header names with their values. ingress-nginx names a ConfigMap that holds them.
pub struct HeaderMap;

impl Kind for HeaderMap {
    type Value = Vec<(HeaderName, Template)>;

    fn expects(&self) -> String {
        "a map from header names to values, in which $name is a variable".into()
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        Err(format!("the headers are in the ConfigMap {text:?}"))
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "object", "nullable": true, "maxProperties": MOST_HEADERS, "additionalProperties": TEMPLATE.schema()})
    }

    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        let map = json.as_object().filter(|map| map.len() <= MOST_HEADERS);
        let map = map.ok_or_else(|| format!("it is not a map of {MOST_HEADERS} headers at most"))?;
        let header = |(name, value): (&String, _)| {
            Ok((
                parse_header_name(name)?,
                OPEN_TEMPLATE.parse_field(value).map_err(|cause| format!("{name}: {cause}"))?,
            ))
        };
        map.iter().map(header).collect()
    }
}
