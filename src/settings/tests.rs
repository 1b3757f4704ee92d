use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::{crd, policy, spec, table};

#[test]
fn every_key_of_ingress_nginx_is_honoured_or_has_a_reason() {
    for name in include_str!("testdata/annotations.txt").lines() {
        assert!(table::annotation(name).is_some(), "annotation {name}");
    }
    for key in include_str!("testdata/configmap.txt").lines() {
        assert!(table::config_map_key(key).is_some(), "ConfigMap key {key}");
    }
    assert!(table::unsupported().all(|each| each.unsupported.is_some_and(|reason| !reason.is_empty())));
}

#[test]
fn nothing_is_declared_twice() {
    let mut seen = BTreeSet::new();
    for each in table::rows().map(table::Row::declaration) {
        let surfaces = [
            each.annotation.map(|_| "annotation"),
            each.in_config_map.then_some("ConfigMap key"),
        ];
        for surface in surfaces.into_iter().flatten() {
            assert!(seen.insert((surface, each.key)), "{surface} {}", each.key);
        }
        assert!(
            each.field.is_none_or(|field| seen.insert(("field", field))),
            "{}",
            each.key
        );
    }
}

#[test]
fn defaults_parse_and_survive_migration() {
    for entry in table::settings() {
        let each = entry.declaration();
        for text in each.default.into_iter().chain(each.nginx_default) {
            assert!(entry.parse(text).is_ok(), "{}", each.key);
            assert!(
                entry.parse_field(&entry.to_field(text).unwrap()).is_ok(),
                "{}",
                each.key
            );
            assert_ne!(entry.passes_check(text), Some(false), "{}", each.key);
        }
        let check = each.annotation.and_then(|annotation| annotation.check);
        assert!(
            check.is_none_or(|check| regex::Regex::new(&format!("(?-u){check}")).is_ok()),
            "{}",
            each.key
        );
    }
}

#[test]
fn a_field_is_the_camel_case_of_its_key() {
    for each in table::settings().map(|entry| entry.declaration()) {
        assert!(
            each.field
                .is_none_or(|field| field.to_lowercase() == each.key.replace('-', "")),
            "{}",
            each.key
        );
    }
}

fn type_of(schema: &Json) -> String {
    match schema["type"].as_str() {
        Some("array") => format!("[{}]", type_of(&schema["items"])),
        Some(name) => name.into(),
        None if schema["x-kubernetes-int-or-string"] == true => "integer-or-string".into(),
        None => "boolean-or-string".into(),
    }
}

/// A stored `ProxyConfig` must open in every later release, so a line of this list is never changed or removed.
#[test]
fn the_list_of_fields_only_grows() {
    let released: BTreeSet<String> = include_str!("testdata/fields.txt").lines().map(Into::into).collect();
    let line = |entry: &dyn super::Entry| {
        Some(format!(
            "{} {}",
            entry.declaration().field?,
            type_of(entry.schema().as_value())
        ))
    };
    let present: BTreeSet<String> = table::settings().filter_map(line).collect();
    assert_eq!(
        released.difference(&present).collect::<Vec<_>>(),
        Vec::<&String>::new(),
        "gone or changed"
    );
    let new: Vec<&str> = present.difference(&released).map(String::as_str).collect();
    assert!(
        new.is_empty(),
        "add to src/settings/testdata/fields.txt:\n{}\n",
        new.join("\n")
    );
}

#[test]
fn the_crd_has_no_defaults_and_fits_a_plain_apply() {
    let text = crd::definition().to_string();
    assert!(!text.contains("\"default\":"));
    assert!(text.len() < 200 * 1024, "{} bytes", text.len());
}

#[test]
fn a_spec_with_an_unknown_or_bad_field_is_not_accepted() {
    let spec = json!({"proxyReadTimeuot": 5, "blockCIDRs": ["10.0.0.0/33"], "hsts": false});
    let problems: Vec<String> = spec::parse(&spec)
        .err()
        .unwrap()
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(problems.len(), 2);
    assert!(
        problems
            .iter()
            .any(|each| each.starts_with("spec.blockCIDRs: \"10.0.0.0/33\" is not an IP address"))
    );
    assert!(
        problems
            .iter()
            .any(|each| each.ends_with("did you mean proxyReadTimeout?"))
    );
}

#[test]
fn each_field_of_a_policy_has_one_name_and_a_description() {
    let mut names = BTreeSet::from(["targetRefs"]);
    for field in policy::fields() {
        assert!(names.insert(&field.name) && !field.doc().is_empty(), "{}", field.name);
        assert_eq!(field.name.to_lowercase(), field.key().replace('-', ""));
    }
    assert!(!policy::definition().to_string().contains("\"default\":"));
}
