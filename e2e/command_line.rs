//! Flags, file mode and the examples.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// The error of a `tidegate run` that must not start.
fn refusal(flags: &[&str]) -> String {
    let exit = flags.iter().fold(Launch::new(), Launch::flag).process().wait_for_exit();
    assert!(!exit.success(), "{flags:?}");
    exit.stderr
}

#[test]
fn bad_flags_are_refused_with_the_reason() {
    for (flags, words) in [
        (
            &["--watch-namespace=a", "--watch-namespace-selector=b=c"][..],
            "--watch-namespace-selector",
        ),
        (&["--configmap=ingress-nginx/controller"], "migrate"),
        (&["--files=/no/such/folder"], "/no/such/folder"),
        (&["--kubeconfig=/no/such/kubeconfig"], "/no/such/kubeconfig"),
        (&["--files=examples", "--throttle-duration=soon"], "--throttle-duration"),
        (&[], "--apiserver-host"),
    ] {
        let error = refusal(flags);
        assert!(
            error.contains(words) && !error.contains("panicked"),
            "{flags:?}: {error}"
        );
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = Backend::named("other");
    let error = refusal(&["--files=examples", &format!("--http-listen={}", taken.address)]);
    assert!(error.contains(&taken.address.to_string()), "{error}");
}

#[test]
fn flags_of_ingress_nginx_that_do_nothing_here_only_warn() {
    let site = Site::serving(&[])
        .flag("--sync-rate-limit=0.5")
        .flag("--update-status-on-shutdown=false")
        .start();
    site.wait_for_log(&["WARN", "--sync-rate-limit"]);
    site.wait_for_log(&["WARN", "--update-status-on-shutdown"]);
}

#[test]
fn flags_have_variables() {
    let pod = Backend::named("web");
    let classless = Ingress::new("app").spec("ingressClassName", Value::Null);
    let site = Site::serving(&[&pod])
        .with(classless)
        .env("TIDEGATE_WATCH_INGRESS_WITHOUT_CLASS", "true")
        .start();
    assert_eq!(site.status(APP), 200);
}

#[test]
fn an_ingress_with_a_default_backend_can_be_left_out() {
    let pod = Backend::named("web");
    let catch_all = Ingress::new("all")
        .spec("rules", Value::Null)
        .spec("defaultBackend", objects::ingress_backend("web"));
    for (flag, status) in [("--disable-catch-all=false", 200), ("--disable-catch-all", 404)] {
        let site = Site::serving(&[&pod]).with(catch_all.clone()).flag(flag).start();
        assert_eq!(site.status("http://unknown.example.com/"), status, "{flag}");
    }
}

#[test]
fn a_named_config_must_exist() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).flag("--config=edge").spawn();
    wait_until("/readyz names it", || {
        site.admin("/readyz").send().text().contains("edge")
    });
    assert!(!site.is_ready());
    site.apply(objects::proxy_config("edge", json!({"blockCIDRs": ["127.0.0.0/8"]})));
    assert_eq!(site.status(APP), 403);
}

#[test]
fn a_folder_is_followed_and_a_broken_file_loses_no_route() {
    let (folder, pod) = (TempDir::new().unwrap(), Backend::named("web"));
    let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    write(
        "web.yaml",
        objects::service("web", &[&pod])
            .iter()
            .map(|object| format!("---\n{object}\n"))
            .collect(),
    );
    let proxy = Launch::new()
        .flag(format!("--files={}", folder.path().display()))
        .start();
    write("app.yaml", Value::from(Ingress::new("app")).to_string());
    proxy.wait_for_status(APP, 200);

    fs::write(folder.path().join("draft"), "kind: [unclosed").unwrap();
    fs::rename(folder.path().join("draft"), folder.path().join("app.yaml")).unwrap();
    proxy.wait_for_log(&["app.yaml"]);
    assert_eq!(proxy.status(APP), 200);
    fs::remove_file(folder.path().join("app.yaml")).unwrap();
    proxy.wait_for_status(APP, 404);
}

#[test]
fn the_examples_are_served_as_make_run_serves_them() {
    in_private_network(|| {
        let recipe = stdout_of(std::process::Command::new("make").args(["--dry-run", "run"])).replace("\\\n", "");
        let (_, flags) = recipe
            .lines()
            .find_map(|line| line.split_once("tidegate run "))
            .unwrap();
        let mut proxy = flags.split_whitespace().fold(Launch::new(), Launch::flag).start();
        assert!(recipe.contains(&format!("curl -H 'Host: hello.example.com' http://{}/", proxy.http)));
        let response = proxy.get("http://hello.example.com/some-path");
        assert!(
            response.status() == 200 && response.text().contains("/some-path"),
            "{}",
            response.text()
        );
        let routed = proxy.get("http://routed.example.com/api/orders");
        assert!(routed.text().contains("/v2/orders"), "{}", routed.text());
        let exit = proxy.stop();
        assert!(
            exit.logs().iter().all(|line| line["level"] == "INFO"),
            "{}",
            exit.stderr
        );
    });
}
