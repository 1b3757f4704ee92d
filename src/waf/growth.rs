//! How far an Ingress's rules can multiply a request's data.
//!
//! A phase cannot be stopped once it runs, and a trial does not reach every rule. So rules that feed a variable back
//! into itself to double it are refused from their text, and room for the copies that others make is set aside first.

use foldhash::HashMap;
use regex::Regex;

use super::syntax::{self, Directive};

/// How many times over one variable may hold what was stored in another.
const MAX_FACTOR: u64 = 16;
/// Sizes that still change after this many passes over the rules count as unbounded.
const MAX_PASSES: usize = 64;
/// The engine has this many phases, which run in another order than the text's.
const PHASES: usize = 5;
/// The variables that rules can write.
const STORED: [&str; 6] = ["tx", "ip", "global", "session", "user", "resource"];

/// What the variables and messages of some rules may come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Growth {
    copies: u64,
    /// The longest text of the rules' own that may be copied.
    literal: u64,
}

impl Growth {
    /// The memory that one phase may take, when the engine has been shown `shown` bytes.
    pub fn room_for(&self, shown: u64) -> u64 {
        self.copies.saturating_mul(shown + self.literal)
    }
}

/// What matters here of one directive.
struct Rule<'a> {
    directive: &'a Directive,
    /// The variables that it matches. `None` is any stored one.
    targets: Vec<Option<String>>,
    /// By how much its transformations enlarge a value. Zero is for a hash.
    factor: u64,
    captures: bool,
    assignments: Vec<Assignment>,
}

/// One `setvar` that is not arithmetic.
struct Assignment {
    /// `None` if a macro decides it.
    name: Option<String>,
    macros: Vec<String>,
}

/// How many times over each variable may hold what rules have stored.
#[derive(Default, PartialEq, Clone)]
struct Sizes {
    named: HashMap<String, u64>,
    /// Of a variable whose name a macro decides, which may be any.
    unnamed: u64,
    largest: u64,
}

/// Refuses rules whose variables can grow without bound within one request.
pub fn assess(text: &str) -> Result<Growth, String> {
    let directives = syntax::parse(text)?;
    let patterns = Patterns::new().map_err(|error| error.to_string())?;
    let mut rules: Vec<_> = directives.iter().map(|each| patterns.rule(each)).collect();
    // Default actions and updates add their transformations to other rules.
    let adders = rules.iter().filter(|rule| !rule.directive.is("SecRule"));
    let added = adders.fold(1, |product, rule| rule.factor.max(1).saturating_mul(product));
    for rule in &mut rules {
        rule.factor = rule.factor.saturating_mul(added);
    }
    let largest = largest_size(&rules)?;

    // Variables stay until the request ends. The other macros of a rule are in its message.
    let assignments = rules.iter().flat_map(|rule| &rule.assignments);
    let in_variables: usize = assignments.map(|assignment| assignment.macros.len()).sum();
    let with_macros = directives
        .iter()
        .map(Directive::text)
        .filter(|text| text.contains("%{"));
    let (in_message, literal) = with_macros.fold((0, 0), |(macros, length), text| {
        (text.matches("%{").count().max(macros), text.len().max(length))
    });
    Ok(Growth {
        copies: (in_variables + in_message) as u64 * largest,
        literal: literal as u64,
    })
}

/// Runs the rules on sizes in place of values until those settle, since a rule runs once for each value that it matches.
fn largest_size(rules: &[Rule]) -> Result<u64, String> {
    let mut sizes = Sizes {
        largest: 1,
        ..Sizes::default()
    };
    for pass in 0..MAX_PASSES {
        let before = sizes.clone();
        for rule in rules {
            if pass < PHASES || !rule.directive.is("SecAction") {
                sizes.run(rule);
            }
            if sizes.largest > MAX_FACTOR {
                let cause = format!("it can make a value grow more than {MAX_FACTOR} times over");
                return Err(rule.directive.fault(cause));
            }
        }
        if sizes == before {
            return Ok(sizes.largest);
        }
    }
    Err("its variables can grow without end".into())
}

impl Sizes {
    fn of(&self, name: Option<&str>) -> u64 {
        match name {
            Some(name) => self.named.get(name).copied().unwrap_or(1).max(self.unnamed),
            None => self.largest,
        }
    }

    fn raise(&mut self, name: Option<&str>, size: u64) {
        let held = match name {
            Some(name) => self.named.entry(name.into()).or_insert(1),
            None => &mut self.unnamed,
        };
        *held = size.max(*held);
        self.largest = self.largest.max(size);
    }

    fn run(&mut self, rule: &Rule) {
        // A piece of the request counts for nothing here, unless a transformation enlarges it.
        let targets = rule.targets.iter().map(|name| self.of(name.as_deref()));
        let matched = targets.max().unwrap_or(u64::from(rule.factor > 1));
        let matched = matched.saturating_mul(rule.factor);
        self.largest = self.largest.max(matched);
        if rule.captures {
            self.raise(Some("tx.0"), matched);
        }
        for Assignment { name, macros } in &rule.assignments {
            let sizes = macros.iter().map(|source| match source.split_once('.') {
                Some(("tx", key)) if key.parse::<u8>().is_ok() && rule.captures => matched,
                Some(("tx", key)) if key.parse::<u8>().is_ok() => self.of(Some("tx.0")),
                Some((collection, _)) if STORED.contains(&collection) => self.of(Some(source)),
                _ if source.starts_with("matched_vars") || STORED.contains(&source.as_str()) => self.largest,
                _ if source.starts_with("matched_var") => matched,
                _ => 0,
            });
            self.raise(name.as_deref(), sizes.fold(0, u64::saturating_add));
        }
    }
}

/// They are matched against text in lower case.
struct Patterns {
    /// Captures the argument of a `setvar`, up to a comma outside quotes.
    setvar: Regex,
    macros: Regex,
    /// Captures the name of a transformation.
    transformation: Regex,
    /// Finds a stored or matched variable among a rule's targets, and captures its key if that is a plain one.
    target: Regex,
}

impl Patterns {
    fn new() -> Result<Self, regex::Error> {
        let stored = STORED.join("|");
        Ok(Self {
            setvar: Regex::new(r"(?s)setvar\s*:((?:\\.|'(?:\\.|[^'\\])*'|[^,])*)")?,
            macros: Regex::new(r"%\{([^}]*)\}")?,
            transformation: Regex::new(r"t:\W*(none|hexencode|base64encode|urlencode|sha1|md5|length)")?,
            target: Regex::new(&format!(
                r#"(?:^|[|,"\s])({stored}|matched_var\w*)(?:[:.]([a-z_][\w.-]*)(?:$|[|"]))?"#
            ))?,
        })
    }

    fn rule<'a>(&self, directive: &'a Directive) -> Rule<'a> {
        let text = directive.text().to_ascii_lowercase();
        let targets = match directive.args.first() {
            Some(variables) if directive.is("SecRule") => self.targets(&variables.to_ascii_lowercase()),
            _ => vec![None],
        };
        let mut factor: u64 = 1;
        let mut is_hashed = false;
        for found in self.transformation.captures_iter(&text) {
            match &found[1] {
                "none" => is_hashed = false,
                "sha1" | "md5" | "length" => is_hashed = true,
                "urlencode" => factor = factor.saturating_mul(3),
                _ => factor = factor.saturating_mul(2),
            }
        }
        let assignments = self.setvar.captures_iter(&text);
        Rule {
            directive,
            targets,
            factor: if is_hashed && factor <= MAX_FACTOR { 0 } else { factor },
            captures: text.contains("capture"),
            assignments: assignments.filter_map(|found| self.assignment(&found[1])).collect(),
        }
    }

    fn targets(&self, variables: &str) -> Vec<Option<String>> {
        // Each is searched by itself, since one match may swallow the start of the next.
        let found = variables.split('|').flat_map(|each| self.target.captures_iter(each));
        let name = |found: regex::Captures| {
            let key = found.get(2).filter(|_| STORED.contains(&&found[1]))?;
            Some(format!("{}.{}", &found[1], key.as_str()))
        };
        found.map(name).collect()
    }

    fn assignment(&self, argument: &str) -> Option<Assignment> {
        let (name, value) = argument.split_once('=').unwrap_or((argument, ""));
        // With a stray quote, the engine may see several actions here.
        let is_single = !argument.contains("setvar");
        if is_single && value.starts_with(['+', '-']) && name.matches("%{").count() <= 1 {
            return None;
        }
        let name = name.trim_matches(['\'', ' ']).replacen(':', ".", 1);
        let is_plain = is_single
            && name.contains('.')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
            && !name.split('.').any(|part| part.parse::<u8>().is_ok());
        let macros = self.macros.captures_iter(argument);
        Some(Assignment {
            name: is_plain.then_some(name),
            macros: macros.map(|found| found[1].replacen(':', ".", 1)).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_each_argument(actions: &str) -> String {
        format!("SecRule ARGS \"@rx .\" \"id:1,{actions}\"\n")
    }

    #[test]
    fn ordinary_rules_pass() {
        let rules = r#"
            SecAction "id:1,setvar:'tx.allowed_methods=%{tx.allowed_methods} PUT',setvar:tx.key=%{tx.a}_%{tx.b}"
            SecAction "id:2,setvar:'tx.types=%{tx.types} %{tx.more_types}',initcol:ip=%{REMOTE_ADDR}_%{tx.hash}"
            SecRule REQUEST_HEADERS:User-Agent "@rx ." "id:3,t:sha1,t:hexEncode,setvar:tx.hash=%{MATCHED_VAR}"
            SecRule TX:key "@rx ." "id:4,t:sha1,t:hexEncode,setvar:tx.key_hash=%{MATCHED_VAR}"
            SecRule ARGS "@rx (a)" "id:5,capture,setvar:'tx.%{rule.id}-%{MATCHED_VAR_NAME}=%{tx.0}'"
            SecRule ARGS "@rx b" "id:6,setvar:'tx.list=%{tx.list} %{MATCHED_VAR_NAME}',msg:'%{tx.list} %{tx.list}'"
            SecRule IP:count "@gt 9" "id:7,setvar:tx.score=+%{tx.critical},setvar:ip.count=+1,setvar:!ip.seen"
        "#;
        assess(rules).unwrap();
        assert_eq!(assess("SecRuleRemoveById 1").unwrap().room_for(1 << 20), 0);
    }

    #[test]
    fn doubling_is_refused_however_it_is_written() {
        let chain = (0..40).map(|n| format!("setvar:tx.v{}=%{{tx.v{n}}}%{{tx.v{n}}}", n + 1));
        for rules in [
            on_each_argument("setvar:tx.a=%{tx.a}%{tx.a}"),
            on_each_argument("SetVar:'TX.A=%{tx:a},%{Tx.A}'"),
            on_each_argument("setvar:tx.a='%{tx.b},%{tx.b}',setvar:tx.b=%{tx.a}"),
            on_each_argument("setvar:tx.%{ARGS.name}=%{tx.a}%{tx.a}"),
            on_each_argument("setvar:global.a=%{global.a}%{global.a}"),
            on_each_argument("setvar:tx.1=%{tx.1}%{tx.1}"),
            on_each_argument(&chain.rev().collect::<Vec<_>>().join(",")),
            on_each_argument(&"t:hexEncode,".repeat(30)),
            on_each_argument(&("t:hexEncode,".repeat(30) + "t:sha1")),
            r#"SecRule ARGS|TX:a "@rx ." "id:1,setvar:tx.a=%{MATCHED_VAR}%{MATCHED_VAR}""#.into(),
            r#"SecRule TX:/a/ "@rx (.*)" "id:1,capture,t:hexEncode,setvar:tx.a=%{tx.1}""#.into(),
        ] {
            assert!(assess(&rules).is_err(), "{rules}");
        }
    }

    #[test]
    fn room_is_set_aside_for_each_copy() {
        let copies = on_each_argument(&format!("setvar:tx.a={}", "%{REQUEST_BODY}".repeat(1000)));
        assert!(assess(&copies).unwrap().room_for(1 << 20) >= 1000 << 20);
    }
}
