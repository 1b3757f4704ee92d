//! `tidegate migrate`, from an ingress-nginx ConfigMap.

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::*;

struct Migrated {
    code: Option<i32>,
    config: Value,
    notes: String,
}

fn migrate_text(text: &str) -> Migrated {
    let file = NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, text).unwrap();
    let output = tidegate().arg("migrate").arg(file.path()).output().unwrap();
    let notes = String::from_utf8(output.stderr)
        .unwrap()
        .replace(file.path().to_str().unwrap(), "FILE");
    Migrated {
        code: output.status.code(),
        config: serde_saphyr::from_slice(&output.stdout).unwrap_or_default(),
        notes,
    }
}

fn controller(data: Value) -> Value {
    objects::config_map("ingress-nginx/ingress-nginx-controller", data)
}

fn migrate(data: Value) -> Migrated {
    migrate_text(&controller(data).to_string())
}

#[test]
fn the_result_configures_a_proxy() {
    let headers = objects::config_map("ingress-nginx/headers", json!({"X-Edge": "yes"}));
    let data = json!({"proxy-body-size": "1k", "block-cidrs": "127.0.1.1, 127.0.2.0/24", "add-headers": "ingress-nginx/headers"});
    let migrated = migrate_text(&format!("{}\n---\n{headers}", controller(data)));
    assert_eq!(migrated.code, Some(0), "{}", migrated.notes);
    assert_eq!(
        [&migrated.config["kind"], &migrated.config["metadata"]["name"]],
        ["ProxyConfig", "default"]
    );

    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).with(migrated.config).start();
    assert_eq!(site.get(APP).header("x-edge"), Some("yes"));
    assert_eq!(site.request(APP).post([0; 1025]).status(), 413);
    assert_eq!(site.request(APP).from("127.0.2.9").status(), 403);
}

#[test]
fn the_defaults_that_differ_are_written_out() {
    let spec = &migrate(json!({})).config["spec"];
    let written = |field: &str| spec[field].to_string().replace('"', "");
    assert_eq!(written("proxyConnectTimeout"), "5");
    assert!(["true", "on"].contains(&&*written("proxyRequestBuffering")));
    assert!(["8k", "8192"].contains(&&*written("clientBodyBufferSize")));
    assert!(["4k", "4096"].contains(&&*written("proxyBufferSize")));
}

#[test]
fn each_key_left_behind_is_named() {
    let data =
        json!({"worker-processes": "4", "no-such-key": "1", "proxy-read-timeout": "90s", "bind-address": "10.0.0.1"});
    let migrated = migrate(data.clone());
    assert_eq!(migrated.code, Some(0));
    assert_eq!(migrated.config, migrate(json!({})).config);
    for key in data.as_object().unwrap().keys() {
        assert!(migrated.notes.contains(key), "{key} is not in: {}", migrated.notes);
    }
}

#[test]
fn faults_of_the_fields_together_are_named() {
    let migrated = migrate(json!({"log-format-upstream": "$staus", "server-snippet": "return 200 $stats;"}));
    let spec = &migrated.config["spec"];
    assert!(
        spec["logFormatUpstream"].is_null() && spec["serverSnippet"].is_string(),
        "{spec}"
    );
    for words in [
        "not carried over: log-format-upstream: $staus",
        "differs: spec.serverSnippet",
    ] {
        assert!(migrated.notes.contains(words), "{}", migrated.notes);
    }
}

#[test]
fn a_guard_left_behind_fails_the_command() {
    let migrated = migrate(json!({"whitelist-source-range": "office", "hsts": "false"}));
    assert_eq!(migrated.code, Some(1));
    assert!(migrated.notes.contains("whitelist-source-range"));
    assert_eq!(migrated.config["spec"]["hsts"], false);
}

#[test]
fn other_input_is_an_error() {
    for text in ["data: [unclosed", "", &Value::from(Ingress::new("app")).to_string()] {
        let migrated = migrate_text(text);
        assert!(migrated.code != Some(0) && migrated.config.is_null(), "{text}");
        assert!(
            migrated.notes.contains("FILE") || migrated.notes.contains("ConfigMap"),
            "{}",
            migrated.notes
        );
    }
}

#[test]
fn what_ingress_nginx_left_open_is_written_out_and_named() {
    let plain = migrate(json!({}));
    assert_eq!(
        plain.config["spec"]["hostOwners"],
        json!([{"hosts": ["*"], "namespaces": ["*"]}])
    );
    assert!(
        plain.notes.contains("kept open: hostOwners") && plain.notes.contains("cookies"),
        "{}",
        plain.notes
    );
    assert_eq!(plain.config["spec"]["proxyRealIPCIDR"], Value::Null);
    for key in ["use-forwarded-headers", "enable-real-ip", "use-proxy-protocol"] {
        let open = migrate(json!({key: "true"}));
        assert_eq!(
            (open.code, &open.config["spec"]["proxyRealIPCIDR"]),
            (Some(0), &json!(["0.0.0.0/0"])),
            "{key}"
        );
        assert!(open.notes.contains("kept open: proxyRealIPCIDR"), "{}", open.notes);
        assert_eq!(
            migrate(json!({key: "false"})).config["spec"]["proxyRealIPCIDR"],
            Value::Null
        );
    }
    for (list, expected) in [("192.0.2.0/24", json!(["192.0.2.0/24"])), ("192.0.2.0/99", Value::Null)] {
        let given = migrate(json!({"use-forwarded-headers": "true", "proxy-real-ip-cidr": list}));
        assert_eq!(given.config["spec"]["proxyRealIPCIDR"], expected);
        assert!(!given.notes.contains("kept open: proxyRealIPCIDR"), "{}", given.notes);
    }
}
