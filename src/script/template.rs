//! Text with variables in it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::missing;
use super::variable::{Builtin, Variable};

/// A sequence of literal text and variables, which `engine` renders for each request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(Vec<Part>);

/// One piece of a template.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Variable(Variable),
}

impl Template {
    pub fn literal(text: impl Into<String>) -> Self {
        Self::default().then(Part::Text(text.into()))
    }

    /// Parses text that may name only the built-in variables.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_with(text, &|_| false)
    }

    /// Parses text that may also name the variables that `declared` accepts. An unknown name is an error, never literal
    /// text.
    pub fn parse_with(text: &str, declared: &dyn Fn(&str) -> bool) -> Result<Self, String> {
        let mut template = Self::default();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, after) = split_name(after).ok_or_else(|| format!("{text:?} has a $ without a variable name"))?;
            let variable = match (name.parse(), Variable::named(name)) {
                (Ok(group @ 1..=9), _) => Variable::Capture(group),
                (_, Variable::Custom(name)) if !declared(&name) => return Err(unknown_variable(&name)),
                (_, variable) => variable,
            };
            template = template.then(Part::Text(before.into())).then(Part::Variable(variable));
            rest = after;
        }
        Ok(template.then(Part::Text(rest.into())))
    }

    /// Appends a part. Empty text is left out.
    pub fn then(mut self, part: impl Into<Part>) -> Self {
        let part = part.into();
        if !matches!(&part, Part::Text(text) if text.is_empty()) {
            self.0.reserve_exact(1);
            self.0.push(part);
        }
        self
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable(variable) => Some(variable),
            Part::Text(_) => None,
        })
    }
}

/// The error message for a variable that is neither built in nor declared.
pub fn unknown_variable(name: &str) -> String {
    if let Some(missing) = missing::find(name) {
        let advice = missing.alternative.unwrap_or(missing::DO_WITHOUT);
        return format!("${name} is not available, since {}; {advice}", missing.cause);
    }
    let hint = if name.starts_with("geoip2_") {
        ", unless useGeoIP2 is set and its database is in --maxmind-edition-ids"
    } else {
        ""
    };
    format!("${name} is not a known variable{hint}")
}

/// The variables that snippets have declared, by their names in lower case.
#[derive(Clone, Debug, Default)]
pub struct Declared(Arc<BTreeSet<String>>);

impl Declared {
    /// Parses text that may name these variables and the built-in ones.
    pub fn template(&self, text: &str) -> Result<Template, String> {
        Template::parse_with(text, &|name| self.has(name))
    }

    /// Those that ingress-nginx's template sets for `auth-response-headers`, from `$authHeader0` on, always count.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains(name)
            || name
                .strip_prefix("authheader")
                .is_some_and(|number| number.parse::<u8>().is_ok())
    }

    pub fn add(&mut self, name: &str) {
        if !self.has(name) {
            Arc::make_mut(&mut self.0).insert(name.to_ascii_lowercase());
        }
    }
}

/// Splits the text after a `$` into the variable's name and the rest. The name of a capture is one digit.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (name, rest) = match text.as_bytes().first()? {
        b'{' => text[1..].split_once('}')?,
        b'1'..=b'9' => text.split_at(1),
        _ => text.split_at(text.find(|c| !in_name(c)).unwrap_or(text.len())),
    };
    if name.is_empty() || !name.chars().all(in_name) {
        return None;
    }
    Some((name, rest))
}

impl From<Builtin> for Part {
    fn from(builtin: Builtin) -> Self {
        Self::Variable(Variable::Builtin(builtin))
    }
}

impl From<Variable> for Part {
    fn from(variable: Variable) -> Self {
        Self::Variable(variable)
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Variable> for Template {
    fn from(variable: Variable) -> Self {
        Self(vec![Part::Variable(variable)])
    }
}

impl From<Builtin> for Template {
    fn from(builtin: Builtin) -> Self {
        Variable::Builtin(builtin).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_text_from_variables() {
        let expected = Template::literal("a")
            .then(Builtin::Host)
            .then("b")
            .then(Part::Variable(Variable::Capture(1)));
        assert_eq!(Template::parse("a${HOST}b$12"), Ok(expected.then("2")));
    }

    #[test]
    fn an_unknown_or_unfinished_variable_is_an_error() {
        for text in ["$nope", "a$", "${host", "${}", "$-"] {
            assert!(Template::parse(text).is_err(), "{text}");
        }
    }
}
