//! Tries an Ingress's rules in a process of their own. The engine crashes on some faulty rules, such as a regex that does
//! not compile, and since the Ingress stays, that would end every replica again and again.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use http::{HeaderMap, HeaderValue, Method, header};
use regex::Regex;
use rlimit::Resource;

use super::engine::RuleSet;
use super::message::{RequestHead, Step};
use super::syntax::{self, Directive};

/// The hidden command that calls [`attempt`].
pub const COMMAND: &str = "try-waf-rules";
const CPU_SECONDS: u64 = 5;
const MEMORY: u64 = 512 << 20;
/// Some operators pass over a short value without using their regex.
const SAMPLE: &str = "a=some+words+and+0123456789012345";

pub(super) fn survive(rules: &str) -> Result<(), String> {
    let run = || {
        let (input, mut feed) = io::pipe()?;
        let mut command = Command::new("/proc/self/exe");
        let child = command.arg(COMMAND).stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        drop(command);
        let mut child = child?;
        let fed = feed.write_all(rules.as_bytes());
        drop(feed);
        child.wait().and_then(|status| fed.map(|()| status))
    };
    match run() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => {
            Err(format!("the engine did not survive a trial of these rules ({status}), as happens with a bad regex"))
        }
        Err(error) => Err(format!("the rules cannot be tried: {error}")),
    }
}

/// Rules that merely do not load pass, since loading them for good gives the cause.
pub fn attempt(rules: &str) -> anyhow::Result<()> {
    for (resource, limit) in [(Resource::CPU, CPU_SECONDS), (Resource::DATA, MEMORY), (Resource::CORE, 0)] {
        let limit = limit.min(resource.get_hard()?);
        resource.set(limit, limit)?;
    }
    let mut directives = syntax::parse(rules).map_err(anyhow::Error::msg)?;
    directives.retain(|directive| !directive.is("Include"));
    exercise(directives.iter().map(Directive::text).collect());
    let selector = Regex::new(r#"(^|[|,"!&])\w+([:.]'?/)"#)?;
    directives.iter().flat_map(|directive| probes(directive, &selector)).for_each(exercise);
    Ok(())
}

/// The sample request may not reach a rule, or lack what it looks at. These reach its regexes all the same.
fn probes(directive: &Directive, selector: &Regex) -> Vec<String> {
    let (variables, operator) = match &directive.args[..] {
        [variables, operator, ..] if directive.is("SecRule") => (variables, Some(operator)),
        [_, variables, ..] if directive.name.to_ascii_lowercase().contains("target") => (variables, None),
        _ => return Vec::new(),
    };
    let variables = selector.replace_all(variables.trim_matches('"'), "${1}ARGS$2");
    let of_variables = format!("SecRule ARGS|{variables} \"@eq 0\" \"id:1,phase:2\"\n");
    let of_operator = operator.map(|operator| format!("SecRule ARGS {operator} \"id:1,phase:2\"\n"));
    of_operator.into_iter().chain([of_variables]).collect()
}

fn exercise(rules: String) {
    let Ok(rules) = RuleSet::load(&["SecRuleEngine DetectionOnly\nSecRequestBodyAccess On\n".into(), rules]) else {
        return;
    };
    let Ok(mut transaction) = rules.begin(None, |_| {}) else { return };
    let address = ([127, 0, 0, 1], 80).into();
    let headers = HeaderMap::from_iter([(header::COOKIE, HeaderValue::from_static(SAMPLE))]);
    let (method, target) = (Method::GET, format!("/?{SAMPLE}"));
    let head =
        RequestHead { client: address, server: address, method, target, version: "1.1", headers: headers.clone() };
    let response = Step::ResponseHead(200, headers);
    for step in [Step::RequestHead(head.into()), Step::EndOfRequest, response, Step::EndOfResponse, Step::Logging] {
        drop(transaction.take(&step));
    }
}
