//! The two entry points that the provider uses: their addresses, and whom they trust.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{Setting, Settings, list};
use crate::migrate::{Loss, Migration};
use crate::settings::table::clients;

/// Each scheme, with the usual name and port of its entry point.
const USUAL: [(&str, &str, &str); 2] = [("http", "web", ":80"), ("https", "websecure", ":443")];
const EVERYONE: &str = "0.0.0.0/0,::/0";

type Ranges = BTreeSet<String>;

pub fn carry(migration: &mut Migration, settings: &mut Settings, named: [Option<Setting>; 2]) {
    let (mut forwarded, mut proxied) = (Vec::new(), Vec::new());
    for ((scheme, usual_name, usual_port), named) in USUAL.into_iter().zip(named) {
        let name = named.as_ref().map(|named| named.value.to_lowercase());
        let name = name
            .or_else(|| listening_on(settings, usual_port))
            .unwrap_or_else(|| usual_name.into());
        // The chart calls entry points ports.
        let mut options = settings.take_under(&format!("ports.{name}"));
        options.extend(settings.take_under(&format!("entrypoints.{name}")));
        if options.is_empty() {
            if let Some(named) = named {
                migration.leave(&named.name, format!("the input has no entry point {name}"));
            }
            continue;
        }
        let port = options.remove("port").map(|port| format!(":{}", port.value));
        if let Some(address) = options.remove("address").map(|address| address.value).or(port) {
            migration.flag(&format!("{scheme}-listen"), address.trim_end_matches("/tcp"));
        }
        forwarded.push(trusted(&mut options, "forwardedheaders"));
        proxied.push(trusted(&mut options, "proxyprotocol"));
        leave_rest(migration, options);
    }
    carry_trust(migration, &forwarded, &proxied);
}

fn listening_on(settings: &Settings, port: &str) -> Option<String> {
    let addresses = settings
        .0
        .iter()
        .filter(|(_, setting)| setting.value.trim_end_matches("/tcp").ends_with(port));
    addresses
        .map(|(key, _)| key)
        .find_map(|key| Some(key.strip_prefix("entrypoints.")?.strip_suffix(".address")?.into()))
}

fn trusted(options: &mut BTreeMap<String, Setting>, feature: &str) -> Ranges {
    let mut take = |option| {
        options
            .remove(&format!("{feature}.{option}"))
            .map(|setting| setting.value)
            .unwrap_or_default()
    };
    let (ranges, is_insecure) = (take("trustedips"), take("insecure") == "true");
    list(if is_insecure { EVERYONE } else { &ranges })
        .map(Into::into)
        .collect()
}

fn leave_rest(migration: &mut Migration, options: BTreeMap<String, Setting>) {
    for (option, Setting { name, .. }) in options {
        match option.as_str() {
            "http.tls" | "tls.enabled" | "http.tls.enabled" => {}
            "http.middlewares" | "middlewares" | "http.tls.options" | "tls.options" => {
                migration.note(
                    Loss::Guard,
                    &name,
                    "Traefik's middlewares and TLS options are not read, and may guard every route",
                );
            }
            _ if option.contains("redirect") => {
                migration.leave(&name, "forceSSLRedirect redirects every route to HTTPS")
            }
            _ => migration.leave(
                &name,
                "of an entry point, only the address and the trusted ranges are read",
            ),
        }
    }
}

/// Merges the trusted ranges. Traefik has a list for each feature of each entry point, and tidegate has one.
fn carry_trust(migration: &mut Migration, forwarded: &[Ranges], proxied: &[Ranges]) {
    let is_used = |lists: &[Ranges]| lists.iter().any(|ranges| !ranges.is_empty());
    let lists: BTreeSet<_> = [forwarded, proxied]
        .into_iter()
        .filter(|lists| is_used(lists))
        .flatten()
        .collect();
    if lists.is_empty() {
        return;
    }
    let all: BTreeSet<_> = lists.iter().copied().flatten().collect();
    migration.set("trustedIPs", &clients::PROXY_REAL_IP_CIDR, Ok(json!(all)));
    // Without the list, these would trust every peer.
    if !migration.spec.contains_key("proxyRealIPCIDR") {
        return;
    }
    if lists.len() > 1 {
        let reason = "the lists differ, and proxyRealIPCIDR trusts all of them for both listeners and both purposes";
        migration.note(Loss::Guard, "trustedIPs", reason);
    }
    if is_used(forwarded) {
        migration.set("forwardedHeaders", &clients::USE_FORWARDED_HEADERS, Ok(true.into()));
        // Unless a strategy says otherwise, Traefik's allow lists test the connection's address.
        migration.spec.entry("ipAllowListStrategy").or_insert(json!({}));
    }
    if is_used(proxied) {
        migration.set("proxyProtocol", &clients::USE_PROXY_PROTOCOL, Ok(true.into()));
        migration.note(
            Loss::Nuance,
            "proxyProtocol",
            "every connection must now begin with a PROXY header",
        );
    }
}
