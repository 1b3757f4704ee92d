//! `tidegate compare`

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Error, ensure};
use clap::{Args, ValueEnum, value_parser};
use encoding_rs_io::DecodeReaderBytes;
use http::{HeaderMap, HeaderName};

use super::flags::input::InputFlags;
use super::{explain, progress};
use crate::compare::{Address, Client, Comparison, Totals};
use crate::proxy::upstream::any_certificate;
use crate::report::{Target, Targets};

const EXAMPLES: &str = "\
The exit status is 1 when answers differ, and 2 when half of the requests could not be compared.

Examples:
  tidegate compare 192.0.2.1 192.0.2.2                     every path of the current cluster's Ingresses
  tidegate compare 192.0.2.1 192.0.2.2 --watch-namespace shop
  tidegate compare 192.0.2.1 192.0.2.2 --log access.log    the GET and HEAD requests of an access log
  tidegate compare http://localhost:8080 http://localhost:9080 manifests/";

/// A longer line of a log is read in pieces, none of which is a request.
const MAX_LINE_LENGTH: u64 = 1 << 20;

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Flags {
    /// The proxy that serves now: a host with the ports 80 and 443, or URLs such as http://HOST:8080,https://HOST:8443.
    old: Address,
    /// The proxy that is to take over.
    new: Address,
    /// Take the requests from this access log; `-` is standard input.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The most calls a second, to both proxies together. A request takes three, and up to nine if it differs.
    #[arg(long, value_name = "NUMBER", default_value_t = 20, value_parser = value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// The most requests to compare.
    #[arg(long, value_name = "NUMBER", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    max_requests: u32,
    /// How long one call may take.
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// A header for every request, such as a credential. It may be given several times.
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = explain::header)]
    headers: Vec<HeaderMap>,
    /// Response headers that are not compared.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    ignore_header: Vec<HeaderName>,
    /// The form of the report, which goes to stdout.
    #[arg(short, long, value_name = "FORM", default_value = "text", ignore_case = true)]
    output: Output,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let world = progress::show(|stage| flags.input.world(stage))?;
    explain::say_what_is_left_out(&world);
    let sources = Targets::new(&world).map_err(Error::msg)?;
    let runtime = super::runtime()?;
    let _inside = runtime.enter();
    let comparison = Comparison {
        old: flags.old.clone(),
        new: flags.new.clone(),
        client: Client::new(
            any_certificate(),
            explain::merged(&flags.headers),
            flags.rate,
            flags.timeout,
        )?,
        ignored: flags.ignore_header.iter().map(ToString::to_string).collect(),
    };
    let mut chosen = Chosen {
        comparison: &comparison,
        limit: flags.max_requests as usize,
        targets: Vec::new(),
        seen: HashSet::new(),
        left_out: BTreeMap::new(),
    };
    match &flags.log {
        Some(path) => chosen
            .read_log(path, &sources)
            .with_context(|| format!("--log: {}", path.display()))?,
        None => {
            for target in sources.of_ingresses() {
                chosen.offer(Ok(target));
            }
        }
    }
    for (why, count) in &chosen.left_out {
        super::say(format_args!("left out: {count} that {why}"));
    }
    ensure!(!chosen.targets.is_empty(), "there is no request to send");

    let report = progress::show(|stage| runtime.block_on(comparison.run(chosen.targets, stage)))?;
    super::print(&match flags.output {
        Output::Text => report.to_string(),
        Output::Json => serde_json::to_string_pretty(&report)? + "\n",
    })?;
    let Totals {
        requests,
        different,
        unsteady,
        failing,
        ..
    } = report.totals;
    if failing > 0 {
        super::say(format_args!(
            "{failing} of the same got 429 or 5xx from both proxies; if a rate limit is the cause, lower --rate"
        ));
    }
    ensure!(
        different > 0 || 2 * unsteady < requests,
        "too few requests could be compared"
    );
    Ok(ExitCode::from(u8::from(different > 0)))
}

/// The distinct requests that will be sent, and a count of the others by why they are not.
struct Chosen<'a> {
    comparison: &'a Comparison,
    limit: usize,
    targets: Vec<Target>,
    seen: HashSet<String>,
    left_out: BTreeMap<&'static str, usize>,
}

impl Chosen<'_> {
    fn offer(&mut self, target: Result<Target, &'static str>) {
        let why = match target {
            Err(why) => why,
            Ok(target) if !self.comparison.can_send(&target) => "have a scheme for which an address has no port",
            Ok(target) => {
                let name = format!("{} {}", target.method, target.url);
                if self.seen.contains(&name) {
                    return;
                }
                if self.targets.len() < self.limit {
                    self.seen.insert(name);
                    return self.targets.push(target);
                }
                "are past --max-requests"
            }
        };
        *self.left_out.entry(why).or_default() += 1;
    }

    fn read_log(&mut self, path: &Path, sources: &Targets) -> io::Result<()> {
        let bytes: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let (mut reader, mut line) = (BufReader::new(DecodeReaderBytes::new(bytes)), Vec::new());
        while reader.by_ref().take(MAX_LINE_LENGTH).read_until(b'\n', &mut line)? > 0 {
            if !line.trim_ascii().is_empty() {
                match sources.of_line(&String::from_utf8_lossy(&line)) {
                    Ok(targets) => targets.into_iter().for_each(|target| self.offer(Ok(target))),
                    Err(why) => self.offer(Err(why)),
                }
            }
            line.clear();
        }
        Ok(())
    }
}
