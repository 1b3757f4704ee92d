//! `tidegate migrate`, from Traefik's provider.

use serde_json::json;

use super::migrate_nginx::deployment;
use super::{run, yaml};
use crate::support::*;

const YAML: &str = r#"
entryPoints:
  plain: {address: ":8000", forwardedHeaders: {trustedIPs: [10.0.0.0/8]}}
  secure: {address: ":8443/tcp", forwardedHeaders: {trustedIPs: [10.0.0.0/8]}}
providers:
  providersThrottleDuration: 3s
  kubernetesIngressNGINX:
    httpEntryPoint: plain
    httpsEntryPoint: secure
    watchNamespace: shop
    proxyBodySize: "8388608"
    proxyBuffering: true
    proxyNextUpstream: error http_502
    customHTTPErrors: ["404", 503]
    ipAllowListStrategy: {depth: 2, excludedIPs: [192.0.2.1]}
"#;

const TOML: &str = r#"
[entryPoints.plain]
address = ":8000"
forwardedHeaders.trustedIPs = ["10.0.0.0/8"]
[entryPoints.secure]
address = ":8443"
forwardedHeaders.trustedIPs = ["10.0.0.0/8"]
[providers.kubernetesIngressNGINX]
throttleDuration = "3s"
httpEntryPoint = "plain"
httpsEntryPoint = "secure"
watchNamespace = "shop"
proxyBodySize = 8388608
proxyBuffering = true
proxyNextUpstream = "error http_502"
customHTTPErrors = ["404", "503"]
ipAllowListStrategy = { depth = 2, excludedIPs = ["192.0.2.1"] }
"#;

const HELM: &str = r#"
ports:
  web: {port: 8000, forwardedHeaders: {trustedIPs: [10.0.0.0/8], insecure: false}}
  websecure: {port: 8443, forwardedHeaders: {trustedIPs: [10.0.0.0/8]}}
additionalArguments: [--providers.throttleDuration=3s]
providers:
  kubernetesIngressNginx:
    enabled: true
    namespaces: [shop]
    proxyBodySize: 8388608
    proxyBuffering: true
    proxyNextUpstream: error http_502
    customHTTPErrors: [404, 503]
    ipAllowListStrategy: {depth: 2, excludedIPs: [192.0.2.1]}
"#;

const FLAGS: [&str; 12] = [
    "--entrypoints.web.address=:8000",
    "--entryPoints.web.forwardedHeaders.trustedIPs=10.0.0.0/8",
    "--entrypoints.websecure.address=:8443",
    "--entrypoints.websecure.forwardedheaders.trustedips=10.0.0.0/8",
    "--providers.kubernetesingressnginx.throttleduration=3",
    "--providers.kubernetesIngressNGINX.watchNamespace=shop",
    "--providers.kubernetesingressnginx.proxybodysize=8388608",
    "--providers.kubernetesingressnginx.proxybuffering",
    "--providers.kubernetesingressnginx.proxynextupstream=error http_502",
    "--providers.kubernetesingressnginx.customhttperrors=404,503",
    "--providers.kubernetesingressnginx.ipallowliststrategy.depth=2",
    "--providers.kubernetesingressnginx.ipallowliststrategy.excludedips=192.0.2.1",
];

#[test]
fn every_form_gives_the_same() {
    let script = format!(
        "traefik \\\n{}",
        FLAGS.map(|flag| format!("  \"{flag}\"")).join(" \\\n")
    );
    let files = [
        ("traefik.yml", YAML.into()),
        ("traefik.toml", TOML.into()),
        ("values.yaml", HELM.into()),
        ("deployment.yaml", yaml([deployment("traefik", &FLAGS)])),
        ("start.sh", script),
    ];
    let ways = files
        .iter()
        .map(|(name, _)| vec!["migrate", name])
        .chain([[&["migrate", "--"][..], &FLAGS].concat()]);
    for arguments in ways {
        let ran = run(&arguments, &files);
        let expected = json!({
            "proxyBodySize": 8_388_608, "proxyBuffering": true, "proxyNextUpstream": "error http_502",
            "customHTTPErrors": [404, 503], "ipAllowListStrategy": {"depth": 2, "excludedIPs": ["192.0.2.1"]},
            "useForwardedHeaders": true, "proxyRealIPCIDR": ["10.0.0.0/8"], "hostOwners": objects::every_host_shared(),
        });
        assert_eq!((ran.code, &ran.parsed()["spec"]), (0, &expected), "{arguments:?}");
        let flags =
            "flags to use: --throttle-duration=3s --watch-namespace=shop --http-listen=:8000 --https-listen=:8443\n";
        let notes: Vec<_> = ran.stderr.strip_prefix(flags).expect(&ran.stderr).lines().collect();
        assert!(
            matches!(notes[..], [note] if note.starts_with("kept open: hostOwners")),
            "{arguments:?}: {notes:?}"
        );
    }
}

#[test]
fn allow_lists_go_on_testing_the_peer() {
    let text = "entryPoints: {web: {forwardedHeaders: {insecure: true}}}\nproviders:\n  kubernetesIngressNGINX: {}\n";
    let config = run(&["migrate", "-"], &[("-", text)]).parsed();
    let pod = Backend::named("web");
    let ingress = Ingress::new("app").annotation("allowlist-source-range", "127.0.1.1");
    let site = Site::serving(&[&pod]).with(config).with(ingress).start();
    assert_eq!(site.request(APP).header("X-Forwarded-For", "127.0.1.1").status(), 403);
    assert_eq!(
        site.request(APP)
            .header("X-Forwarded-For", "192.0.2.1")
            .from("127.0.1.1")
            .status(),
        200
    );
}

#[test]
fn what_is_left_behind_is_named() {
    let text = "
api: {dashboard: true}
entryPoints:
  web: {address: ':80', proxyProtocol: {trustedIPs: [10.0.0.1]}}
  websecure: {address: ':443', proxyProtocol: {trustedIPs: [10.0.0.2]}, http: {middlewares: [auth@file]}}
providers:
  kubernetesCRD: {}
  kubernetesIngressNGINX: {token: hunter2, proxyReadTimout: 5, ipAllowListStrategy: {depth: deep}}
";
    let ran = run(&["migrate", "-"], &[("-", text)]);
    assert!(ran.code == 1 && !ran.stderr.contains("hunter2"));
    for guard in ["middlewares", "trustedIPs", "ipAllowListStrategy"] {
        ran.says(&["GUARD", guard]);
    }
    for words in [
        "api, providers.kubernetesCRD",
        "--token",
        "did you mean proxyReadTimeout",
    ] {
        ran.says(&["not carried over", words]);
    }
}

#[test]
fn settings_without_the_provider_are_an_error() {
    for (name, text, words) in [
        (
            "a.yaml",
            "providers: {kubernetesIngressNginx: {enabled: false}}",
            "kubernetesIngressNGINX",
        ),
        ("a.toml", "[providers]\nkubernetesIngressNGINX = yes\n", "a.toml:2"),
    ] {
        let ran = run(&["migrate", name], &[(name, text)]);
        assert!(ran.code == 2 && ran.stdout.is_empty());
        ran.says(&[words]);
    }
}
