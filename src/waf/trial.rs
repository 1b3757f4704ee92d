//! Tries an Ingress's rules in a process of their own. The engine crashes on some faulty rules, such as a regex that does
//! not compile, and since the Ingress stays, that would end every replica again and again.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};

use http::{HeaderMap, HeaderValue, Method, header};
use regex::Regex;
use rlimit::Resource;
use rustix::process::Signal;

use super::engine::{Instance, RuleSet};
use super::message::{RequestHead, Step};
use super::syntax::{self, Directive};

/// The hidden command that calls [`attempt`].
pub const COMMAND: &str = "try-waf-rules";
const CPU_SECONDS: u64 = 5;
/// The part of that in which the rules must load. The replica has one parser, for which all namespaces wait.
const LOADING_SECONDS: u64 = 1;
/// What a trial may allocate. It counts against the limit of the replica's container.
const MEMORY: u64 = 48 << 20;
/// The query and cookie of the sample request. Some operators pass over a short value without using their regex.
const SAMPLE: &str = "a=some+words+and+0123456789012345";

/// Tries `rules` in a child process, and refuses them unless that exits cleanly. The outer error says that there was no
/// trial.
pub(super) fn run_in_child(rules: &str) -> io::Result<Result<(), String>> {
    let status = child_status(rules)?;
    if status.success() {
        return Ok(Ok(()));
    }
    let cause = match status.signal().and_then(Signal::from_named_raw) {
        Some(Signal::XCPU) => format!("they may take {LOADING_SECONDS} s of CPU to load, and {CPU_SECONDS} s in all"),
        _ => format!(
            "that happens with a bad regex, and with rules that need over {} MiB",
            MEMORY >> 20
        ),
    };
    Ok(Err(format!(
        "the engine did not survive a trial of these rules ({status}); {cause}"
    )))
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
    // A child that has died cannot have read everything, and its status says more.
    if status.success() {
        written?;
    }
    Ok(status)
}

/// Runs the trial in the child process, under limits on CPU and memory. Rules that merely do not load pass, since the
/// real load reports the cause.
pub fn attempt(rules: &str) -> anyhow::Result<()> {
    limit(Resource::CORE, 0)?;
    limit(Resource::DATA, data_size()? + MEMORY)?;
    limit(Resource::CPU, LOADING_SECONDS)?;
    let mut directives = syntax::parse(rules).map_err(anyhow::Error::msg)?;
    directives.retain(|directive| !directive.is("Include"));
    let instance = Instance::new();
    let whole = load(directives.iter().map(Directive::text).collect());
    limit(Resource::CPU, CPU_SECONDS)?;
    exercise(&instance, whole);
    let selector = Regex::new(r#"(^|[|,"!&])\w+([:.]'?/)"#)?;
    for directive in &directives {
        for probe in probes(directive, &selector) {
            exercise(&instance, load(probe));
        }
    }
    Ok(())
}

fn limit(resource: Resource, most: u64) -> io::Result<()> {
    let hard = resource.get_hard()?;
    resource.set(most.min(hard), hard)
}

/// What already counts against the limit on data. Most of it is stacks and address space that are never touched.
fn data_size() -> io::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmData:"));
    let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
    Ok(kibibytes.unwrap_or_default() << 10)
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

fn load(rules: String) -> Option<RuleSet> {
    RuleSet::load(&["SecRuleEngine DetectionOnly\nSecRequestBodyAccess On\n".into(), rules]).ok()
}

/// Runs the sample request through `rules`. Only a crash matters, so errors are ignored.
fn exercise(instance: &Instance, rules: Option<RuleSet>) {
    let Some(rules) = rules else { return };
    let mut transaction = rules.begin(instance, None, |_| {});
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
