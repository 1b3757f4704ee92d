//! ingress-nginx's recipe for TLS that ends on a load balancer: a `server` in `http-snippet` that only redirects.

use serde_json::Value as Json;

use crate::migrate::{Loss, Migration};
use crate::settings::table::responses::{HTTPS_REDIRECT_PORT, HTTPS_REDIRECT_PORT_CODE};
use crate::snippet::syntax::{self, Directive, Position};

const FIELD: &str = "httpSnippet";
const TARGETS: [&str; 3] = [
    "https://$host$request_uri",
    "https://${host}${request_uri}",
    "https://$http_host$request_uri",
];

struct Recipe {
    port: u16,
    status: u16,
    expects_proxy_header: bool,
}

/// Makes fields of the first such block, and leaves the rest of the snippet as it is written.
pub fn carry(migration: &mut Migration) {
    let Some(text) = migration.spec.get(FIELD).and_then(Json::as_str) else {
        return;
    };
    let Ok(directives) = syntax::parse(text) else { return };
    // On a port that serves Ingresses, such a block is one more host.
    let own_ports =
        [("http-port", "80"), ("https-port", "443")].map(|(flag, usual)| migration.flag_value(flag).unwrap_or(usual));
    let mut recipes = directives
        .iter()
        .enumerate()
        .filter_map(|(index, each)| Some((index, recipe(each)?)));
    let Some((index, recipe)) = recipes.find(|(_, recipe)| !own_ports.contains(&&*recipe.port.to_string())) else {
        return;
    };
    let end = directives
        .get(index + 1)
        .map_or(text.len(), |next| offset(text, next.position));
    let rest = [&text[..offset(text, directives[index].position)], &text[end..]].concat();
    if directives.len() == 1 {
        migration.spec.remove(FIELD);
    } else {
        migration.spec.insert(FIELD.into(), rest.into());
    }
    migration.set("http-snippet", &HTTPS_REDIRECT_PORT, Ok(recipe.port.into()));
    if recipe.status != 308 {
        migration.set("http-snippet", &HTTPS_REDIRECT_PORT_CODE, Ok(recipe.status.into()));
    }
    if recipe.expects_proxy_header != (migration.spec.get("useProxyProtocol") == Some(&true.into())) {
        let reason =
            "it expects a PROXY header exactly when useProxyProtocol is on, and its listen directive said otherwise";
        migration.note(Loss::Nuance, "httpsRedirectPort", reason);
    }
}

fn recipe(server: &Directive) -> Option<Recipe> {
    let (mut ports, mut status, mut expects_proxy_header) = (Vec::new(), None, false);
    for directive in server.block.as_ref().filter(|_| server.name == "server")? {
        let args: Vec<_> = directive.args.iter().map(String::as_str).collect();
        match (directive.name.as_str(), &args[..]) {
            ("listen", [address, options @ ..]) if !options.contains(&"ssl") => {
                // A port on one address only would be opened to all.
                let (host, port) = address.rsplit_once(':').unwrap_or(("*", address));
                ports.push(
                    port.parse::<u16>()
                        .ok()
                        .filter(|_| ["*", "0.0.0.0", "[::]"].contains(&host))?,
                );
                expects_proxy_header |= options.contains(&"proxy_protocol");
            }
            ("return", [code @ ("301" | "302" | "307" | "308"), target]) if TARGETS.contains(target) => {
                status = code.parse().ok()
            }
            ("server_name", _) | ("server_tokens", ["off"]) => {}
            _ => return None,
        }
    }
    ports.dedup();
    let [port] = ports[..] else { return None };
    Some(Recipe {
        port,
        status: status?,
        expects_proxy_header,
    })
}

/// The index of the byte at a position.
fn offset(text: &str, position: Position) -> usize {
    let lines = text.split_inclusive('\n').take(position.line as usize - 1);
    let start: usize = lines.map(str::len).sum();
    let before = text[start..].chars().take(position.column as usize - 1);
    start + before.map(char::len_utf8).sum::<usize>()
}
