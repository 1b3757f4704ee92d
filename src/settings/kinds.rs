//! The types that settings have, besides sizes and times.

use http::HeaderName;
use ipnet::IpNet;
use schemars::{Schema, json_schema};
use serde_json::Value as Json;

use super::declaration::{Kind, scalar_text};
use super::units::int_or_string;
use crate::base::key::Key;
use crate::base::ranges::parse_range;
use crate::script::template::Template;

pub const MAX_TEXT_LENGTH: usize = 8192;
pub const MAX_LIST_LENGTH: usize = 20_000;
pub const MAX_HEADERS: usize = 256;

/// A boolean, in any spelling that ingress-nginx takes.
pub struct Bool;

impl Kind for Bool {
    type Value = bool;

    fn expects(&self) -> String {
        "true or false".into()
    }

    /// Takes the same spellings as Go's `ParseBool`.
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
        match json.as_bool() {
            Some(on) => Ok(on),
            None => self.parse(&scalar_text(json)?),
        }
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

/// A whole number, which may be negative.
pub struct Integer;

impl Kind for Integer {
    type Value = i64;

    fn expects(&self) -> String {
        "a whole number".into()
    }

    fn parse(&self, text: &str) -> Result<i64, String> {
        let text = TEXT.parse(text)?;
        text.parse().map_err(|_| format!("{text:?} is not a whole number"))
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "integer", "format": "int64"})
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(Json::from)
    }
}

/// An HTTP status out of a set. `allows` tests it when it is parsed, and `pattern` is the regex for the CRD's schema.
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
        let is_match = |word: &&str| {
            if self.any_case {
                word.eq_ignore_ascii_case(text.trim())
            } else {
                *word == text.trim()
            }
        };
        self.words
            .iter()
            .copied()
            .find(is_match)
            .ok_or_else(|| format!("{text:?} is not {}", self.expects()))
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "string", "enum": self.words})
    }

    fn to_field(&self, text: &str) -> Result<Json, String> {
        self.parse(text).map(Json::from)
    }
}

/// Text that a function parses into a `T`.
pub struct Text<T> {
    expects: &'static str,
    parse: fn(&str) -> Result<T, String>,
    max_length: usize,
    takes_off: bool,
    pattern: Option<&'static str>,
}

impl<T> Text<T> {
    pub const fn new(expects: &'static str, parse: fn(&str) -> Result<T, String>) -> Self {
        Self {
            expects,
            parse,
            max_length: MAX_TEXT_LENGTH,
            takes_off: false,
            pattern: None,
        }
    }

    /// Lets the text be `off`, which kubectl sends as `false` unless it is quoted.
    pub const fn or_off(self) -> Self {
        Self {
            takes_off: true,
            ..self
        }
    }

    /// Puts a regex in the schema, so that the API server refuses what `parse` would.
    pub const fn matching(self, pattern: &'static str) -> Self {
        Self {
            pattern: Some(pattern),
            ..self
        }
    }
}

pub const TEXT: Text<String> = Text::new("text", |text| Ok(text.into()));
pub const TEMPLATE: Text<Template> = Text::new("text, in which $name is a variable", Template::parse);
/// A template that takes any variable, since it may use those of the global snippets. Its variables are checked once
/// the whole spec is read.
pub const OPEN_TEMPLATE: Text<Template> = Text::new(TEMPLATE.expects, |text| Template::parse_with(text, &|_| true));
pub const RANGE: Text<IpNet> = Text::new("an IP address or CIDR", parse_range).matching("^[0-9a-fA-F:.]+(/[0-9]+)?$");
pub const OBJECT: Text<Key> = Text::new("namespace/name", Key::parse).matching("^[a-z0-9.-]+/[a-z0-9.-]+$");
pub const HEADER_NAME: Text<HeaderName> = Text::new("a header name", parse_header_name).matching("^[A-Za-z0-9_-]+$");

/// Parses a header name that has only letters, digits, `-` and `_`.
pub fn parse_header_name(text: &str) -> Result<HeaderName, String> {
    let is_plain = text
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
    match HeaderName::try_from(text) {
        Ok(name) if is_plain => Ok(name),
        _ => Err(format!("{text:?} is not a header name")),
    }
}

impl<T: Clone + Send + Sync + 'static> Kind for Text<T> {
    type Value = T;

    fn expects(&self) -> String {
        self.expects.into()
    }

    fn parse(&self, text: &str) -> Result<T, String> {
        if text.len() > self.max_length {
            return Err(format!(
                "it has {} bytes, and the limit is {}",
                text.len(),
                self.max_length
            ));
        }
        (self.parse)(text.trim())
    }

    fn schema(&self) -> Schema {
        let mut schema = json_schema!({"type": "string", "maxLength": self.max_length});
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
        if self.takes_off && *json == false {
            self.parse("off")
        } else {
            self.parse(&scalar_text(json)?)
        }
    }
}

/// Source text in the language that the field names. It keeps its white space, so that an error can give the line and
/// column.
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

/// A list of values of one kind. It is separated by commas in ingress-nginx, and is an array in a `ProxyConfig`.
pub struct List<K>(pub K);

impl<K: Kind> List<K> {
    /// Reads each item, and refuses a list that is too long.
    fn read_items<I, T>(
        items: impl Iterator<Item = I>,
        read: impl Fn(I) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let all = items
            .take(MAX_LIST_LENGTH + 1)
            .map(read)
            .collect::<Result<Vec<_>, _>>()?;
        if all.len() > MAX_LIST_LENGTH {
            Err(format!("it has more than {MAX_LIST_LENGTH} entries"))
        } else {
            Ok(all)
        }
    }
}

impl<K: Kind> Kind for List<K> {
    type Value = Vec<K::Value>;

    fn expects(&self) -> String {
        format!("a list, each entry {}", self.0.expects())
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        Self::read_items(text.split(','), |item| self.0.parse(item.trim()))
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "array", "maxItems": MAX_LIST_LENGTH, "items": self.0.schema(), "x-kubernetes-list-type": "atomic"})
    }

    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        let items = json.as_array().ok_or_else(|| format!("{json} is not a list"))?;
        Self::read_items(items.iter(), |item| self.0.parse_field(item))
    }

    /// Drops empty entries, as ingress-nginx does for the ConfigMap, though not for an annotation.
    fn to_field(&self, text: &str) -> Result<Json, String> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        Self::read_items(items, |item| self.0.to_field(item)).map(Json::Array)
    }
}

/// A list that is kept as one text with commas, since that is how a header has it. A field has it as an array.
pub struct CommaList;

impl Kind for CommaList {
    type Value = String;

    fn expects(&self) -> String {
        TEXT.expects()
    }

    fn field_expects(&self) -> String {
        List(TEXT).expects()
    }

    fn parse(&self, text: &str) -> Result<String, String> {
        TEXT.parse(text)
    }

    fn schema(&self) -> Schema {
        List(TEXT).schema()
    }

    fn parse_field(&self, json: &Json) -> Result<String, String> {
        TEXT.parse(&List(TEXT).parse_field(json)?.join(", "))
    }

    /// The text may go into a header as it is, so it is split only where the entries are joined again.
    fn to_field(&self, text: &str) -> Result<Json, String> {
        Ok(self
            .parse(text)?
            .split(", ")
            .filter(|entry| !entry.is_empty())
            .collect())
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
        json_schema!({"type": "object", "nullable": true, "maxProperties": MAX_HEADERS, "additionalProperties": TEMPLATE.schema()})
    }

    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        let map = json.as_object().filter(|map| map.len() <= MAX_HEADERS);
        let map = map.ok_or_else(|| format!("it is not a map of {MAX_HEADERS} headers at most"))?;
        let mut headers = Vec::new();
        for (name, value) in map {
            let header = parse_header_name(name)?;
            let template = OPEN_TEMPLATE
                .parse_field(value)
                .map_err(|cause| format!("{name}: {cause}"))?;
            headers.push((header, template));
        }
        Ok(headers)
    }
}
