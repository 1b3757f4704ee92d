//! How far an Ingress's rules can multiply a request's data.
//!
//! A phase cannot be stopped once it runs, and a trial does not reach every rule. So rules that feed a variable back
//! into itself to double it are refused from their text, and room for the copies that others make is set aside first.

use foldhash::HashMap;
use regex::Regex;

use super::syntax::{self, Directive};

/// How many times over one variable may hold what was stored in another.
const MAX_FACTOR: u64 = 16;
/// Sizes that still change after this many runs of a rule count as unbounded.
const MAX_RUNS: usize = 64;
/// The engine has this many phases, which run in another order than the text's.
const PHASES: u8 = 5;
/// How much of a body can reach rules that read only its arguments. It is twice the usual `SecRequestBodyNoFilesLimit`.
const MAX_ARGUMENTS: u64 = 256 << 10;
/// The words with which rules can reach more.
const WHOLE_BODY: [&str; 6] = [
    "request_body",
    "full_request",
    "response_body",
    "files_tmp",
    "xml",
    "nofileslimit",
];
/// The variables that rules can write.
const STORED: [&str; 6] = ["tx", "ip", "global", "session", "user", "resource"];

/// What the variables and messages of some rules may come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Growth {
    copies: u64,
    /// The longest text of the rules' own that may be copied.
    literal: u64,
    reads_whole_bodies: bool,
}

impl Growth {
    /// The memory that one phase may take, when the engine has been shown `shown` bytes.
    pub fn room_for(&self, shown: u64) -> u64 {
        let read = if self.reads_whole_bodies {
            shown
        } else {
            shown.min(MAX_ARGUMENTS)
        };
        self.copies.saturating_mul(read + self.literal)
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
    /// `None` if the text does not tell.
    phase: Option<u8>,
    /// It has one value to match at most. Any other rule runs once for each.
    runs_once: bool,
    assignments: Vec<Assignment>,
}

/// One `setvar` that is not arithmetic.
struct Assignment {
    /// `None` if a macro decides it.
    name: Option<String>,
    /// The macros in its name, and those in its value.
    in_name: Vec<String>,
    in_value: Vec<String>,
}

/// How many times over each variable may hold what rules have stored.
#[derive(Default)]
struct Sizes {
    named: HashMap<String, u64>,
    /// Of a variable whose name a macro decides, which may be any.
    unnamed: u64,
    /// Of the longest name.
    name: u64,
    largest: u64,
    /// How often any of these has grown.
    raises: u64,
}

/// Refuses rules whose variables can grow without bound within one request.
pub fn assess(text: &str) -> Result<Growth, String> {
    let directives = syntax::parse(text)?;
    let patterns = Patterns::new().map_err(|error| error.to_string())?;
    let mut rules: Vec<_> = directives.iter().map(|each| patterns.rule(each)).collect();
    for at in 1..rules.len() {
        if patterns
            .chain
            .is_match(&rules[at - 1].directive.text().to_ascii_lowercase())
        {
            rules[at].phase = rules[at - 1]
                .phase
                .filter(|phase| rules[at].phase.is_none_or(|own| own == *phase));
        }
    }
    // Default actions and updates add their transformations to other rules.
    let adds = |rule: &&Rule| !rule.directive.is("SecRule") && !rule.directive.is("SecAction");
    let adders = rules.iter().filter(adds);
    let added = adders.fold(1, |product, rule| rule.factor.max(1).saturating_mul(product));
    for rule in &mut rules {
        rule.factor = rule.factor.saturating_mul(added);
    }
    let largest = largest_size(&rules)?;

    // Variables stay until the request ends. The other macros of a rule are in its message.
    let assignments = rules.iter().flat_map(|rule| &rule.assignments);
    let macros = assignments.flat_map(|assignment| assignment.in_name.iter().chain(&assignment.in_value));
    let in_variables = macros.filter(|source| !source.starts_with("rule.")).count();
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
        reads_whole_bodies: WHOLE_BODY.iter().any(|word| text.to_ascii_lowercase().contains(word)),
    })
}

/// Runs the rules on sizes in place of values, in the order of their phases.
fn largest_size(rules: &[Rule]) -> Result<u64, String> {
    let mut sizes = Sizes {
        largest: 1,
        ..Sizes::default()
    };
    for phase in 1..=PHASES {
        for rule in rules.iter().filter(|rule| rule.phase.is_none_or(|own| own == phase)) {
            if !sizes.settle(rule) {
                let cause = format!("it can make a value grow more than {MAX_FACTOR} times over");
                return Err(rule.directive.fault(cause));
            }
        }
    }
    Ok(sizes.largest)
}

impl Sizes {
    fn of(&self, name: Option<&str>) -> u64 {
        match name {
            Some(name) => self.named.get(name).copied().unwrap_or(1).max(self.unnamed),
            None => self.largest.max(self.name),
        }
    }

    fn raise(&mut self, name: Option<&str>, size: u64) {
        let held = match name {
            Some(name) => self.named.entry(name.into()).or_insert(1),
            None => &mut self.unnamed,
        };
        self.raises += u64::from(size > *held);
        *held = size.max(*held);
        self.largest = self.largest.max(size);
    }

    /// Runs a rule as often as it can, or until that changes nothing. Returns whether all sizes are still in bounds.
    fn settle(&mut self, rule: &Rule) -> bool {
        for _ in 0..MAX_RUNS {
            let before = (self.raises, self.name);
            self.run(rule);
            if self.largest.max(self.name) > MAX_FACTOR {
                return false;
            }
            if rule.runs_once || (self.raises, self.name) == before {
                return true;
            }
        }
        false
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
        for assignment in &rule.assignments {
            self.name = self.name.max(self.of_macros(&assignment.in_name, rule, matched));
            self.raise(
                assignment.name.as_deref(),
                self.of_macros(&assignment.in_value, rule, matched),
            );
        }
    }

    /// The size of a text with these macros, in a rule that has matched a value of the size `matched`.
    fn of_macros(&self, macros: &[String], rule: &Rule, matched: u64) -> u64 {
        let sizes = macros.iter().map(|source| match source.split_once('.') {
            Some(("tx", key)) if key.parse::<u8>().is_ok() && rule.captures => matched,
            Some(("tx", key)) if key.parse::<u8>().is_ok() => self.of(Some("tx.0")),
            Some((collection, _)) if STORED.contains(&collection) => self.of(Some(source)),
            _ if source.starts_with("matched_vars") || STORED.contains(&source.as_str()) => self.largest.max(self.name),
            _ if source == "matched_var_name" && rule.targets.contains(&None) => self.name.max(1),
            _ if source == "matched_var_name" => 0,
            _ if source.starts_with("matched_var") => matched,
            _ => 0,
        });
        sizes.fold(0, u64::saturating_add)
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
    /// Matches targets that are one value.
    single_target: Regex,
    /// Captures the name or number of a phase.
    phase: Regex,
    chain: Regex,
}

impl Patterns {
    fn new() -> Result<Self, regex::Error> {
        let stored = STORED.join("|");
        Ok(Self {
            setvar: Regex::new(r"(?s)setvar\s*:((?:\\.|'(?:\\.|[^'\\])*'|[^,])*)")?,
            macros: Regex::new(r"%\{([^}]*)\}")?,
            transformation: Regex::new(r"t:\W*(none|hexencode|base64encode|urlencode|sha1|md5|length)")?,
            single_target: Regex::new(&format!(r#"^"?(?:matched_var|(?:{stored})[:.][\w.-]+)"?$"#))?,
            phase: Regex::new(r"phase\s*:\W*(\w+)")?,
            chain: Regex::new(r#"[,"\s]chain\s*[,"]"#)?,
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
        let phase = match Vec::from_iter(self.phase.captures_iter(&text)).as_slice() {
            [only] => only[1].parse().ok().filter(|phase| (1..=PHASES).contains(phase)),
            _ => None,
        };
        let has_one_target = |variables: &String| self.single_target.is_match(&variables.to_ascii_lowercase());
        let runs_once = directive.is("SecAction")
            || (directive.is("SecRule") && directive.args.first().is_some_and(has_one_target));
        // An action has no value to transform.
        if directive.is("SecAction") {
            (factor, is_hashed) = (1, false);
        }
        let assignments = self.setvar.captures_iter(&text);
        Rule {
            directive,
            targets,
            factor: if is_hashed && factor <= MAX_FACTOR { 0 } else { factor },
            captures: text.contains("capture"),
            phase,
            runs_once: runs_once && !text.contains("multimatch"),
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
        let macros = |text| {
            Vec::from_iter(
                self.macros
                    .captures_iter(text)
                    .map(|found| found[1].replacen(':', ".", 1)),
            )
        };
        let (in_name, in_value) = (macros(name), macros(value));
        let name = name.trim_matches(['\'', ' ']).replacen(':', ".", 1);
        let is_plain = is_single
            && name.contains('.')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
            && !name.split('.').any(|part| part.parse::<u8>().is_ok());
        Some(Assignment {
            name: is_plain.then_some(name),
            in_name,
            in_value,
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
    fn so_do_the_idioms_of_the_core_rule_set() {
        let rules = r#"
        SecRule IP:count "@gt 9" "id:1,phase:1,deny,setvar:'tx.%{rule.id}-DOS-%{matched_var_name}=%{matched_var}'"
        SecRule REQUEST_HEADERS_NAMES "@rx ^.*$" "id:2,phase:1,capture,setvar:'tx.header_name_%{tx.0}=/%{tx.0}/',chain"
        SecRule TX:/^header_name_/ "@within /proxy/" "setvar:'tx.%{rule.id}-X-%{matched_var_name}=%{matched_var}'"
        SecRule REQUEST_HEADERS:X-Key "@rx ^(.*)$" "id:3,phase:1,capture,chain"
        SecRule TX:1 "@rx (.*)" "t:urlEncode,capture,setvar:tx.key=%{TX.1}"
        SecRule TX:sample "@rx ([0-9])([0-9])" "id:4,phase:1,capture,setvar:tx.sample=%{TX.1}%{TX.2}"
        SecAction "id:5,phase:1,t:urlEncode,setvar:tx.a=1"
        SecAction "id:6,phase:1,t:urlEncode,setvar:tx.b=1"
        SecAction "id:7,phase:1,t:urlEncode,setvar:tx.c=1"
    "#;
        // They read no file of an upload, so its size does not count.
        assert!(assess(rules).unwrap().room_for(50 << 20) < 50 << 20);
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
            r#"SecRule TX:/a/ "@rx ." "id:1,phase:1,setvar:tx.%{matched_var_name}%{matched_var_name}=1""#.into(),
            String::from_iter(
                (1..=5)
                    .rev()
                    .map(|phase| format!("SecAction \"id:{phase},phase:{phase},setvar:tx.a=%{{tx.a}}%{{tx.a}}\"\n")),
            ),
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
