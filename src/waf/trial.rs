//! Tries an Ingress's rules in a process of their own. The engine crashes on some faulty rules, such as a regex that does
//! not compile, and since the Ingress stays, that would end every replica again and again.

use std::io::{self, Write};
use std::process::{Command, ExitStatus, Stdio};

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
/// The query and cookie of the sample request. Some operators pass over a short value without using their regex.
const SAMPLE: &str = "a=some+words+and+0123456789012345";

/// Tries `rules` in a child process, and fails unless that exits cleanly.
pub(super) fn run_in_child(rules: &str) -> Result<(), String> {
    match child_status(rules) {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!(
            "the engine did not survive a trial of these rules ({status}), as happens with a bad regex"
        )),
        Err(error) => Err(format!("the rules cannot be tried: {error}")),
    }
}

/// Starts the child, writes `rules` to its standard input, and waits for it to end.
fn child_status(rules: &str) -> io::Result<ExitStatus> {
    let (reader, mut writer) = io::pipe()?;
    let mut command = Command::new("/proc/self/exe");
    command
        .arg(COMMAND)
        .stdin(reader)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = command.spawn()?;
    // The command holds the pipe's reading end, which would let the write block for ever if the child died.
    drop(command);
    let written = writer.write_all(rules.as_bytes());
    drop(writer);
    let status = child.wait()?;
    written?;
    Ok(status)
}

/// Runs the trial in the child process, under limits on CPU and memory. Rules that merely do not load pass, since the
/// real load reports the cause.
pub fn attempt(rules: &str) -> anyhow::Result<()> {
    for (resource, limit) in [
        (Resource::CPU, CPU_SECONDS),
        (Resource::DATA, MEMORY),
        (Resource::CORE, 0),
    ] {
        let limit = limit.min(resource.get_hard()?);
        resource.set(limit, limit)?;
    }
    let mut directives = syntax::parse(rules).map_err(anyhow::Error::msg)?;
    directives.retain(|directive| !directive.is("Include"));
    exercise(directives.iter().map(Directive::text).collect());
    let selector = Regex::new(r#"(^|[|,"!&])\w+([:.]'?/)"#)?;
    for directive in &directives {
        for probe in probes(directive, &selector) {
            exercise(probe);
        }
    }
    Ok(())
}

/// Makes small rules that run the regexes in a directive's variables and operator. They are needed since the sample
/// request may not reach the rule itself, or may lack what it looks at.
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

/// Loads `rules` and runs the sample request through them. Only a crash matters, so errors are ignored.
fn exercise(rules: String) {
    let Ok(rules) = RuleSet::load(&["SecRuleEngine DetectionOnly\nSecRequestBodyAccess On\n".into(), rules]) else {
        return;
    };
    let Ok(mut transaction) = rules.begin(None, |_| {}) else {
        return;
    };
    let address = ([127, 0, 0, 1], 80).into();
    let headers = HeaderMap::from_iter([(header::COOKIE, HeaderValue::from_static(SAMPLE))]);
    let head = RequestHead {
        client: address,
        server: address,
        method: Method::GET,
        target: format!("/?{SAMPLE}"),
        version: "1.1",
        headers: headers.clone(),
    };
    let response = Step::ResponseHead(200, headers);
    for step in [
        Step::RequestHead(head.into()),
        Step::EndOfRequest,
        response,
        Step::EndOfResponse,
        Step::Logging,
    ] {
        let _ = transaction.take(&step);
    }
}
