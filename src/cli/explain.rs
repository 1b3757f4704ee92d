//! `tidegate explain`

use std::net::IpAddr;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};

use super::flags::input::InputFlags;
use super::progress;
use crate::base::header_lines;

use crate::report::explain::{self, Request};
use crate::report::{World, printable};

const EXAMPLES: &str = "\
Examples:
  tidegate explain https://shop.example.com/cart             in the current cluster
  tidegate explain http://hello.example.com/ examples/
  tidegate explain tcp://edge.example.com:5432
  tidegate explain https://shop.example.com/admin -X POST -H 'Cookie: beta=always' --from 10.1.2.3";

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Flags {
    /// The URL that is asked for. Without a scheme, it is http.
    #[arg(value_parser = explain::parse_url)]
    url: Uri,
    /// The request's method.
    #[arg(short = 'X', long, visible_alias = "request", default_value = "GET")]
    method: Method,
    /// A header of the request. It may be given several times.
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<HeaderMap>,
    /// The address that the connection comes from.
    #[arg(long, value_name = "IP", default_value_t = Request::USUAL_CLIENT)]
    from: IpAddr,
    /// The Gateway at whose address it arrives. By default, it goes where its host has routes.
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    gateway: Option<String>,
    /// Also show the settings that are at their defaults. The JSON always has them.
    #[arg(long)]
    defaults: bool,
    /// The form of the answer.
    #[arg(short, long, value_name = "FORM", default_value = "text", ignore_case = true)]
    output: Output,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let mut world = progress::show(|stage| flags.input.world(stage))?;
    say_what_is_left_out(&world);
    let request = Request {
        method: flags.method.clone(),
        url: flags.url.clone(),
        headers: merged(&flags.headers),
        from: flags.from,
        gateway: flags.gateway.clone(),
    };
    let explanation = explain::explain(&mut world, request).map_err(anyhow::Error::msg)?;
    super::print(&match flags.output {
        Output::Text => explanation.as_text(flags.defaults),
        Output::Json => serde_json::to_string_pretty(&explanation)? + "\n",
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn say_what_is_left_out(world: &World) {
    for problem in world
        .left_out()
        .map(|problem| problem.to_string())
        .chain(world.unseen_ingresses())
    {
        super::say(printable(&format!("left out: {problem}")));
    }
}

pub(super) fn merged(headers: &[HeaderMap]) -> HeaderMap {
    headers
        .iter()
        .flatten()
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Reads a header as the proxy does, which leaves out one with an odd name.
pub(super) fn header(text: &str) -> Result<HeaderMap, String> {
    if !text.contains(':') {
        return Err("write NAME: VALUE".into());
    }
    let mut line = Vec::new();
    header_lines::mend(text.as_bytes(), &mut line);
    if line.is_empty() {
        return Ok(HeaderMap::new());
    }
    let (name, value) = header_lines::split(&line);
    let name = HeaderName::from_bytes(name).map_err(|_| format!("\"{}\" is not a header name", name.escape_ascii()))?;
    let value = HeaderValue::from_bytes(value.trim_ascii()).map_err(|_| "the value has a line break")?;
    Ok(HeaderMap::from_iter([(name, value)]))
}
