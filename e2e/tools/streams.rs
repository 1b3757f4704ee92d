//! What `migrate`, `check` and `explain` make of passthrough, and of TCP and UDP services.

use serde_json::{Value, json};

use super::migrate_nginx::deployment;
use super::{entry, finding, run, yaml};
use crate::support::*;

fn tcp() -> Value {
    json!({
        "5432": "db/postgres:5432", "22": "git/ssh:ssh:PROXY", "25": "mail/smtp:25::proxy", "993": "mail/imap:993:PROXY:PROXY",
        "443": "app/web:80", "9000": "web:80", "9001": "app/web",
    })
}

#[test]
fn the_two_config_maps_become_fields() {
    let udp = json!({"53": "kube-system/kube-dns:53:PROXY"});
    let flags = [
        "--tcp-services-configmap=$(POD_NAMESPACE)/one",
        "--udp-services-configmap",
        "edge/two",
    ];
    let workload = deployment(
        "edge/controller",
        &[&["/nginx-ingress-controller"], &flags[..]].concat(),
    );
    for text in [
        yaml([
            workload.clone(),
            objects::config_map("edge/one", tcp()),
            objects::config_map("edge/two", udp.clone()),
        ]),
        yaml([
            objects::config_map("tcp-services", tcp()),
            objects::config_map("ingress-nginx-udp", udp.clone()),
        ]),
        yaml([json!({"tcp": tcp(), "udp": udp})]).replace("\"53\":", "53:"),
    ] {
        let ran = run(
            &["migrate", "in.yaml", "--", "--enable-ssl-passthrough"],
            &[("in.yaml", text)],
        );
        let spec = &ran.parsed()["spec"];
        let expected = json!([
            {"port": 22, "service": "git/ssh", "servicePort": "ssh", "acceptProxyProtocol": true},
            {"port": 25, "service": "mail/smtp", "servicePort": 25, "sendProxyProtocol": true},
            {"port": 993, "service": "mail/imap", "servicePort": 993, "acceptProxyProtocol": true, "sendProxyProtocol": true},
            {"port": 5432, "service": "db/postgres", "servicePort": 5432},
        ]);
        assert_eq!(
            (ran.code, &spec["tcpServices"], &spec["enableSSLPassthrough"]),
            (0, &expected, &json!(true))
        );
        assert_eq!(
            spec["udpServices"],
            json!([{"port": 53, "service": "kube-system/kube-dns", "servicePort": 53}])
        );
        ran.says(&["tcpPorts={22,25,993,5432}"]);
        for port in ["port 443", "port 9000", "port 9001"] {
            ran.says(&["not carried over", port]);
        }
        assert_eq!(ran.stderr.matches("not carried over").count(), 3, "{}", ran.stderr);
    }
    let settings = objects::config_map(
        "settings",
        json!({"stream-snippet": "server {}", "proxy-stream-timeout": "1h"}),
    );
    let ran = run(
        &["migrate", "-"],
        &[("-", yaml([workload, settings, objects::config_map("ports", tcp())]))],
    );
    assert_eq!(ran.parsed()["spec"]["proxyStreamTimeout"], "1h");
    for left in ["edge/one was not found", "app/ports", "stream-snippet"] {
        ran.says(&["not carried over", left]);
    }
}

fn manifests() -> String {
    let spec = json!({
        "enableSSLPassthrough": true, "allowSnippetAnnotations": true,
        "tcpServices": [{"port": 443, "service": "app/web", "servicePort": 80, "sendProxyProtocol": true}],
        "udpServices": [{"port": 53, "service": "app/web", "servicePort": 80}, {"port": 54, "service": "app/dns", "servicePort": 53}],
    });
    let passing = |name| Ingress::new(name).annotation("ssl-passthrough", "true");
    let ingresses = [
        passing("open").annotation("denylist-source-range", "192.0.2.0/24"),
        passing("limited").annotation("limit-rps", "1"),
        Ingress::new("snippet").annotation("stream-snippet", "server { listen 8000; }"),
    ];
    let others = objects::service("web", &[])
        .into_iter()
        .chain([objects::proxy_config("default", spec)]);
    yaml(ingresses.map(Value::from).into_iter().chain(others))
}

#[test]
fn check_says_what_does_not_hold() {
    let report = run(&["check", "-ojson", "-"], &[("-", manifests())]).parsed();
    assert_eq!(entry(&report, "open")["verdict"], "served");
    finding(entry(&report, "open"), "differs", "cluster IP");
    finding(entry(&report, "limited"), "closes", "the limit on requests");
    finding(entry(&report, "snippet"), "warning", "stream directives are not run");
    let config = &report["configs"][0];
    assert_eq!(
        finding(config, "warning", "has no UDP port 80")["subject"],
        "spec.udpServices[0]"
    );
    finding(config, "not-checked", "Service app/dns");
    finding(config, "note", "TCP port 443");
}

#[test]
fn explain_follows_a_connection() {
    let explain = |arguments: &[&str]| run(&[&["explain"], arguments, &["-"]].concat(), &[("-", manifests())]);
    let ran = explain(&["https://open.example.com/a"]);
    ran.says(&["tls", "passed through", "app/open"]);
    ran.says(&["upstream", "app/web:80"]);
    explain(&["https://open.example.com/", "--from=192.0.2.1"]).says(&["guard", "refuse this client"]);
    explain(&["https://limited.example.com/"]).says(&["guard", "the connection is closed"]);
    explain(&["tcp://edge:443"]).says(&["TCP, after a PROXY header"]);
    explain(&["udp://edge:54"]).says(&["upstream", "app/dns:53"]);
    explain(&["udp://edge:55"]).says(&["udpServices does not have UDP port 55"]);
    explain(&["tcp://edge"]).says(&["with a port"]);
}

#[test]
fn the_tools_know_the_port_that_redirects() {
    let with = |spec| {
        [(
            "-",
            yaml([objects::proxy_config("default", spec), Ingress::new("app").into()]),
        )]
    };
    let explained = run(
        &["explain", "http://app.example.com:2443/a", "-"],
        &with(json!({"httpsRedirectPort": 2443})),
    );
    explained.says(&["location: https://app.example.com/a"]);
    let service = json!({"port": 2443, "service": "app/web", "servicePort": 80});
    let ran = run(
        &["check", "-"],
        &with(json!({"httpsRedirectPort": 2443, "tcpServices": [service]})),
    );
    assert_eq!(ran.code, 1);
    ran.says(&["spec.tcpServices[0] has TCP port 2443 too"]);
}
