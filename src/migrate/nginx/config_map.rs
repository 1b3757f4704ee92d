//! ingress-nginx's ConfigMap, read through the settings table.

use serde_json::{Map, Value as Json};

use crate::base::key::Key;
use crate::migrate::{Loss, Migration};
use crate::settings::Entry;
use crate::settings::declaration::scalar_text;
use crate::settings::table::{self, Row};
use crate::sources::manifest::{Document, entries};

pub const LUA_PLUGINS: &str = "no Lua runs, and a plugin, such as a bouncer, may be all that keeps someone out; \
                               put it behind globalAuthURL, or in front of the proxy";

/// What to say of a key that only versions before 1.15 had.
fn why_removed(key: &str) -> Option<&'static str> {
    if key.starts_with("global-rate-limit-memcached-") {
        Some(
            "memcached is not used; each replica enforces its share, unless rateLimitStore names a Valkey or Redis server",
        )
    } else if key == "use-geoip" {
        Some("the old GeoIP databases are not read; useGeoIP2 reads their successors")
    } else {
        None
    }
}

/// Finds a ConfigMap by its key, or by its name if it has no namespace. `helm template` and kustomize bases often leave
/// that out.
pub fn find<'a>(maps: &[&'a Document], key: &Key) -> Option<&'a Document> {
    let lacks_namespace = |map: &&&Document| map.key().name == key.name && map.json["metadata"]["namespace"].is_null();
    maps.iter()
        .find(|map| map.key() == *key)
        .or_else(|| maps.iter().find(lacks_namespace))
        .copied()
}

/// Finds the ConfigMap that a flag names. The value may hold a variable, or come from a workload whose namespace is not
/// written.
pub fn find_by_argument<'a>(maps: &[&'a Document], value: &str) -> Option<&'a Document> {
    let (namespace, name) = value.rsplit_once('/')?;
    let is_vague = namespace.starts_with('$') || namespace == "default";
    find(maps, &Key::new(namespace, name))
        .or_else(|| maps.iter().find(|map| is_vague && map.key().name == name).copied())
}

/// Finds the controller's ConfigMap where nothing names it.
pub fn guess<'a>(maps: &[&'a Document], is_optional: bool) -> Result<Option<&'a Document>, String> {
    let looks_like_it = |map: &&Document| {
        map.key().name.ends_with("nginx-controller")
            || entries(&map.json["data"]).any(|(key, _)| table::config_map_key(key).is_some())
    };
    match (
        maps,
        &maps.iter().copied().filter(looks_like_it).collect::<Vec<_>>()[..],
    ) {
        (_, []) if is_optional || maps.is_empty() => Ok(None),
        (_, [only]) | ([only], _) => Ok(Some(only)),
        _ => Err("the input has several ConfigMaps; name the controller's with --configmap NAMESPACE/NAME".into()),
    }
}

/// The ConfigMaps of headers that the controller's names.
pub fn named_config_maps(controller: &Document) -> Vec<Key> {
    let naming = entries(&controller.json["data"]).filter(|(key, _)| header_setting(key).is_some());
    naming
        .filter_map(|(_, value)| Key::parse(value.as_str()?.trim()).ok())
        .collect()
}

fn header_setting(key: &str) -> Option<&'static dyn Entry> {
    match table::config_map_key(key)? {
        Row::Honoured(entry) if entry.schema().get("additionalProperties").is_some() => Some(entry),
        _ => None,
    }
}

/// Carries each key of a ConfigMap over. Notes name a key after `prefix`.
pub fn carry(migration: &mut Migration, data: &Json, prefix: &str, maps: &[&Document]) {
    for (key, value) in entries(data) {
        let name = format!("{prefix}{key}");
        match (
            table::config_map_key(key),
            header_setting(key),
            value.as_str().map(str::trim),
        ) {
            (_, Some(entry), Some(named)) if !named.is_empty() => match find_by_argument(maps, named) {
                Some(map) => carry_headers(migration, &name, entry, &map.json["data"]),
                None => migration.leave(
                    &name,
                    format!("its headers are in the ConfigMap {named}, which is not in the input"),
                ),
            },
            (Some(row), ..) => migration.carry(&name, row, value),
            (None, _, text) if key == "plugins" => {
                let has_any = text.is_some_and(|names| !names.is_empty());
                migration.note(Loss::of(has_any), &name, LUA_PLUGINS);
            }
            (None, ..) if let Some(reason) = why_removed(key) => migration.leave(&name, reason),
            (None, ..) => {
                let known = table::rows()
                    .map(Row::declaration)
                    .filter(|each| each.in_config_map)
                    .map(|each| each.key);
                let hint = table::nearest(key, known)
                    .map(|near| format!("; did you mean {near}?"))
                    .unwrap_or_default();
                migration.leave(&name, format!("ingress-nginx v1.15 has no such key either{hint}"));
            }
        }
    }
}

pub fn carry_headers(migration: &mut Migration, name: &str, entry: &dyn Entry, data: &Json) {
    let mut headers = Map::new();
    for (header, value) in entries(data) {
        let one = Map::from_iter([(header.clone(), scalar_text(value).map_or(value.clone(), Json::from))]);
        match entry.parse_field(&one.clone().into()) {
            Ok(_) => headers.extend(one),
            Err(cause) => migration.leave(name, format!("one header: {cause}")),
        }
    }
    migration.set(name, entry, Ok(headers.into()));
}
