//! The two ConfigMaps of TCP and UDP services, read as `getStreamServices` reads them.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::config_map::find_by_argument;
use crate::base::key::Key;
use crate::migrate::input::{Input, parse_flags};
use crate::migrate::{Loss, Migration, Note, nginx_flags};
use crate::model::streams::Transport;
use crate::settings::Entry;
use crate::settings::declaration::scalar_text;
use crate::settings::table::streams::services;
use crate::sources::manifest::{Document, entries};

/// The flags for ingress-nginx's own ports, with their defaults. It skips an entry for any of them.
const RESERVED: [(&str, u16); 8] = [
    ("http-port", 80),
    ("https-port", 443),
    ("ssl-passthrough-proxy-port", 442),
    ("default-server-port", 8181),
    ("healthz-port", 10254),
    ("profiler-port", 10245),
    ("status-port", 10246),
    ("stream-port", 10247),
];

fn flag_of(transport: Transport) -> String {
    format!("{}-services-configmap", transport.in_lower_case())
}

pub fn is_their_flag(name: &str) -> bool {
    Transport::ALL.into_iter().any(|transport| flag_of(transport) == name)
}

pub fn named_by(arguments: &[String]) -> Vec<Key> {
    let flags = parse_flags(arguments, nginx_flags::is_switch).into_iter();
    flags
        .filter(|(name, _)| is_their_flag(name))
        .filter_map(|(_, value)| Key::parse(&value).ok())
        .collect()
}

pub fn lists_ports(map: &Document) -> bool {
    let mut keys = entries(&map.json["data"]).peekable();
    keys.peek().is_some() && keys.all(|(key, _)| key.parse::<u32>().is_ok())
}

/// Carries the TCP and UDP services over. Returns whether the input has any.
pub fn carry(migration: &mut Migration, input: &Input) -> bool {
    let extra = entries(&input.values["controller"]["extraArgs"]);
    let mut flags: Vec<_> = extra
        .filter_map(|(name, value)| Some((name.clone(), scalar_text(value).ok()?)))
        .collect();
    flags.extend(parse_flags(&input.arguments, nginx_flags::is_switch));
    let flag = |wanted: &str| {
        flags
            .iter()
            .rfind(|(name, value)| name == wanted && !value.is_empty())
            .map(|(_, value)| value)
    };
    let reserved = RESERVED.map(|(name, default)| flag(name).and_then(|port| port.parse().ok()).unwrap_or(default));

    let mut unused: Vec<&Document> = input
        .config_maps
        .iter()
        .copied()
        .filter(|map| lists_ports(map))
        .collect();
    let mut found = !unused.is_empty();
    for transport in Transport::ALL {
        let word = transport.in_lower_case();
        let map = match flag(&flag_of(transport)) {
            Some(named) => find_by_argument(&input.config_maps, named).or_else(|| {
                let reason = format!("the ConfigMap {named} was not found; if it exists, add it to the input");
                migration.leave(&format!("--{}", flag_of(transport)), reason);
                None
            }),
            // A workload's flags say all. Without one, the chart's names and the usual ones tell the two apart.
            None if input.workload.is_some() => None,
            None => unused
                .iter()
                .copied()
                .find(|map| map.key().name.split('-').any(|part| part == word)),
        };
        unused.retain(|other| map.is_none_or(|map| map.key() != other.key()));
        let (name, data) = match map {
            Some(map) => (format!("ConfigMap {}", map.key()), &map.json["data"]),
            None => (word.to_owned(), &input.values[word]),
        };
        found |= carry_entries(migration, &name, transport, data, &reserved);
    }
    for map in unused {
        let reason = "it lists ports, and neither --tcp-services-configmap nor --udp-services-configmap names it";
        migration.leave(&format!("ConfigMap {}", map.key()), reason);
    }
    found
}

fn carry_entries(migration: &mut Migration, name: &str, transport: Transport, data: &Json, reserved: &[u16]) -> bool {
    let setting = services(transport);
    let mut carried = BTreeMap::new();
    for (port, value) in entries(data).filter(|(_, value)| !value.is_null()) {
        let read = || {
            let number = port.parse::<u16>().map_err(|_| "it is not a port".to_owned())?;
            if reserved.contains(&number) {
                return Err("ingress-nginx keeps this port for itself, and skipped the entry".to_owned());
            }
            let entry = entry(number, scalar_text(value)?.trim(), transport)?;
            let checked = setting.parse_field(&json!([entry]));
            checked
                .map(|_| (number, entry))
                .map_err(|cause| cause.replacen("entry 0: ", "", 1))
        };
        match read() {
            Ok((number, entry)) => _ = carried.insert(number, entry),
            Err(cause) => migration.leave(&format!("{name}, port {port}"), cause),
        }
    }
    if carried.is_empty() {
        return false;
    }
    let ports = carried.keys().map(u16::to_string).collect::<Vec<_>>().join(",");
    let value = format!("{}Ports={{{ports}}}", transport.in_lower_case());
    let reason = format!("tidegate's Service must have these ports too; in its chart, {value}");
    migration
        .only_in_chart_values
        .push(Note::new(Loss::Nuance, name, reason));
    migration.set(name, setting, Ok(carried.into_values().collect()));
    true
}

/// Makes a `ProxyConfig`'s entry from `namespace/service:port[:PROXY[:PROXY]]`.
fn entry(port: u16, text: &str, transport: Transport) -> Result<Json, String> {
    let parts: Vec<&str> = text.split(':').collect();
    let [service, service_port, rest @ ..] = &parts[..] else {
        return Err(format!("{text:?} is not namespace/service:port"));
    };
    let service_port = service_port
        .parse::<u64>()
        .map_or_else(|_| json!(service_port), Json::from);
    let mut entry = json!({"port": port, "service": service, "servicePort": service_port});
    let is_proxy = |index: usize| {
        transport == Transport::Tcp && rest.get(index).is_some_and(|word| word.eq_ignore_ascii_case("PROXY"))
    };
    for (field, is_on) in [
        ("acceptProxyProtocol", is_proxy(0)),
        ("sendProxyProtocol", is_proxy(1) && rest.len() == 2),
    ] {
        if is_on {
            entry[field] = true.into();
        }
    }
    Ok(entry)
}
