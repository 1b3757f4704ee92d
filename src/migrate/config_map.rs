//! ingress-nginx's ConfigMap, read through the settings table.

use serde_json::{Map, Value as Json};

use super::Migration;
use crate::model::key::Key;
use crate::settings::Entry;
use crate::settings::declaration::scalar_text;
use crate::settings::table::{self, Row};
use crate::sources::manifest::Document;

/// `named` picks the controller's ConfigMap where there are several.
pub fn from_config_maps(documents: &[Document], named: Option<&Key>) -> Result<Migration, String> {
    let maps: Vec<_> = documents.iter().filter(|document| document.kind() == "ConfigMap").collect();
    let controller = match named {
        Some(key) => maps.iter().find(|map| map.key() == *key).ok_or(format!("the input has no ConfigMap {key}"))?,
        None => controller_among(&maps)?,
    };
    let mut migration = Migration::default();
    for entry in table::settings() {
        if let Some(default) = entry.declaration().nginx_default {
            migration.carry(entry, default, &maps);
        }
    }
    for (key, value) in data(controller) {
        match (table::config_map_key(key), scalar_text(value)) {
            (None, _) => migration.leave_unknown(key),
            (Some(row), Err(cause)) => migration.leave(key, cause, row.declaration().guard && !value.is_null()),
            (Some(Row::Honoured(entry)), Ok(text)) => migration.carry(entry, &text, &maps),
            (Some(Row::Unsupported(declaration)), Ok(text)) => {
                let is_off = matches!(text.trim(), "" | "false" | "0");
                migration.leave(key, declaration.unsupported.unwrap_or_default(), declaration.guard && !is_off);
            }
        }
    }
    Ok(migration)
}

fn data(config_map: &Document) -> impl Iterator<Item = (&String, &Json)> {
    config_map.json["data"].as_object().into_iter().flatten()
}

fn controller_among<'a>(maps: &[&'a Document]) -> Result<&'a Document, String> {
    let looks_like_it = |map: &&Document| {
        map.key().name.ends_with("nginx-controller") || data(map).any(|(key, _)| table::config_map_key(key).is_some())
    };
    match (maps, &maps.iter().copied().filter(looks_like_it).collect::<Vec<_>>()[..]) {
        ([only], _) | (_, [only]) => Ok(only),
        ([], _) => Err("the input has no ConfigMap".into()),
        _ => Err("the input has several ConfigMaps; name the controller's with --configmap NAMESPACE/NAME".into()),
    }
}

impl Migration {
    fn carry(&mut self, entry: &dyn Entry, text: &str, maps: &[&Document]) {
        let (declaration, schema) = (entry.declaration(), entry.schema());
        let value = if schema.get("additionalProperties").is_some() {
            self.inline_headers(entry, text.trim(), maps)
        } else if schema.get("items").is_some() && !declaration.guard {
            entry.to_field(text).or_else(|_| entry.to_field(&self.good_entries(entry, text)))
        } else {
            entry.to_field(text)
        };
        match (value, declaration.field) {
            (Ok(value), Some(field)) => drop(self.spec.insert(field.into(), value)),
            (Ok(_), None) => self.leave(declaration.key, "a ProxyConfig has no field for it", declaration.guard),
            (Err(_), _) if text.trim().is_empty() => self.leave(declaration.key, "it is empty", false),
            (Err(cause), _) => self.leave(declaration.key, cause, declaration.guard),
        }
    }

    fn good_entries(&mut self, entry: &dyn Entry, list: &str) -> String {
        let is_good = |item: &&str| {
            let skip = |cause: &String| self.leave(entry.declaration().key, format!("one entry: {cause}"), false);
            entry.to_field(item).inspect_err(skip).is_ok()
        };
        list.split(',').filter(is_good).collect::<Vec<_>>().join(",")
    }

    fn inline_headers(&mut self, entry: &dyn Entry, name: &str, maps: &[&Document]) -> Result<Json, String> {
        let key = Key::parse(name)?;
        // `helm template` and kustomize bases often leave the namespace out.
        let is_it = |map: &&&Document| {
            map.key() == key || (map.key().name == key.name && map.json["metadata"]["namespace"].is_null())
        };
        let map =
            maps.iter().find(is_it).ok_or(format!("its headers are in the ConfigMap {key}; add that to the input"))?;
        let mut headers = Map::new();
        for (name, value) in data(map) {
            let header = Map::from_iter([(name.clone(), scalar_text(value).map_or(value.clone(), Json::from))]);
            match entry.parse_field(&header.clone().into()) {
                Ok(_) => headers.extend(header),
                Err(cause) => self.leave(entry.declaration().key, format!("one header: {cause}"), false),
            }
        }
        let headers = headers.into();
        entry.parse_field(&headers).map(|_| headers)
    }

    fn leave_unknown(&mut self, key: &str) {
        let known = table::rows().map(Row::declaration).filter(|each| each.in_config_map).map(|each| each.key);
        let hint = table::nearest(key, known).map(|near| format!("; did you mean {near}?")).unwrap_or_default();
        self.leave(key, format!("ingress-nginx has no such key either{hint}"), false);
    }
}
