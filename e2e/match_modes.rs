//! The match modes of Huawei CCE's manifests.

use serde_json::{Value, json};

use crate::support::*;

fn cce(property: &str) -> Value {
    let paths = ["/start", "/equal", "/re/[0-9]+$", "/plain"].map(|path| (path, "ImplementationSpecific", "cce"));
    let mut ingress = Value::from(Ingress::new("cce").host("app.example.com").paths(&paths));
    ingress["metadata"]["annotations"]["kubernetes.io/ingress.property"] = property.into();
    ingress
}

const PROPERTY: &str = r#"[
    {"host": "App.example.com", "path": "/start", "matchmode": "STARTS_WITH"},
    {"Path": "/equal", "MatchMode": "EQUAL_TO", "weight": 1},
    {"HOST": "", "PATH": "/re/[0-9]+$", "MATCHMODE": "REGEX"},
    {"host": "other.example.com", "path": "/plain", "matchmode": "EQUAL_TO"}]"#;

fn taken<'a>(site: &Site, paths: &'a str) -> Vec<&'a str> {
    paths
        .split(' ')
        .filter(|path| site.get(&format!("http://app.example.com{path}")).text() == "from cce")
        .collect()
}

#[test]
fn the_modes_hold_only_behind_their_field() {
    let (web, pod) = (Backend::named("web"), Backend::named("cce"));
    let mut site = Site::serving(&[&web])
        .service("cce", &[&pod])
        .with(cce(PROPERTY))
        .start();
    let paths = "/start/a /startle /START /equal /equal/a /re/12 /re/12a /RE/12 /a/re/12 /plain/a /plainer";
    assert_eq!(taken(&site, paths), ["/start/a", "/equal", "/equal/a", "/plain/a"]);
    site.wait_for_log(&["app/cce", "ingress.property", "enableCCEMatchModes"]);

    site.configure(json!({"enableCCEMatchModes": true}));
    assert_eq!(
        taken(&site, paths),
        ["/start/a", "/startle", "/equal", "/re/12", "/plain/a"]
    );
    site.wait_for_log(&["app/cce", "no ImplementationSpecific path", "other.example.com"]);

    site.annotate(&[("use-regex", "true")]);
    assert_eq!(
        taken(&site, "/startle /START /equal /equal/a /re/12 /RE/12"),
        ["/startle", "/equal", "/re/12"]
    );
}

#[test]
fn a_regex_does_not_take_a_longer_path_and_a_bad_list_is_refused() {
    let (web, pod) = (Backend::named("web"), Backend::named("cce"));
    let admin = Ingress::new("app").paths(&[("/start-admin", "Prefix", "web")]);
    let site = Site::serving(&[&web])
        .with(admin)
        .service("cce", &[&pod])
        .spec(json!({"enableCCEMatchModes": true}));
    let mut site = site.with(cce(r#"[{"path": "/start", "matchmode": "REGEX"}]"#)).start();
    for (property, cause) in [
        ("{", "expected a sequence"),
        (r#"[{"path": "/start", "matchmode": "ENDS"}]"#, "entry 1"),
    ] {
        site.apply(cce(property));
        site.wait_for_log(&["app/cce", "refused", cause]);
        assert_eq!(taken(&site, "/startle /start-admin /start-admin/a"), ["/startle"]);
    }
}
