//! Where the logs go, and what happens when nobody reads them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{Child, Stdio};

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

#[test]
fn logs_go_to_files_that_can_be_rotated() {
    let (folder, dead) = (TempDir::new().unwrap(), Backend::dead());
    let path = |name: &str| folder.path().join(name);
    let has = |name: &str, text: &str| {
        wait_until(&format!("{name} has {text}"), || {
            fs::read_to_string(path(name)).is_ok_and(|log| log.contains(text))
        });
    };
    let spec = json!({"accessLogPath": path("access"), "errorLogPath": path("error")});
    let mut site = Site::serving(&[&dead]).spec(spec).start();
    site.get("http://app.example.com/first");
    has("access", "/first");
    has("error", &dead.address.to_string());
    fs::rename(path("access"), path("rotated")).unwrap();
    site.get("http://app.example.com/second");
    has("access", "/second");

    site.configure(json!({
        "accessLogPath": path("access"), "errorLogPath": path("error"), "httpAccessLogPath": path("missing/http"),
    }));
    assert_eq!(site.status(APP), 502);
    site.wait_for_log(&["cannot write a log", "missing/http"]);
    site.wait_for_metric("tidegate_log_lines_dropped_total", &[r#"log="access""#], 1);
    let exit = site.stop();
    assert!(exit.stdout.is_empty() && !exit.stderr.contains(&dead.address.to_string()));
}

#[test]
fn syslog_takes_the_access_log_and_the_error_log() {
    let (server, dead) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Backend::dead());
    server.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut site = Site::serving(&[&dead]).spec(json!({"enableSyslog": true})).start();
    site.wait_for_log(&["enableSyslog", "syslogHost"]);
    let port = server.local_addr().unwrap().port();
    site.configure(json!({
        "enableSyslog": true, "syslogHost": "127.0.0.1", "syslogPort": port, "logFormatUpstream": "$status",
    }));
    site.get(APP);
    let access = Regex::new(r"^<190>[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \S+ nginx: 502$").unwrap();
    let error = Regex::new(&format!("^<18[78]>.* nginx: .*{}", dead.address)).unwrap();
    let mut awaited = vec![access, error];
    while !awaited.is_empty() {
        let mut datagram = [0; 2048];
        let length = server
            .recv(&mut datagram)
            .unwrap_or_else(|_| panic!("nothing matched {awaited:?}"));
        awaited.retain(|pattern| !pattern.is_match(&String::from_utf8_lossy(&datagram[..length])));
    }
    assert_eq!(site.stop().stdout, "");
}

#[test]
fn the_error_log_has_a_level_and_does_not_repeat_itself_without_end() {
    let dead = Backend::dead();
    let mut site = Site::serving(&[&dead]).spec(json!({"errorLogLevel": "crit"})).start();
    site.get("http://app.example.com/unmentioned");
    site.configure(json!({"errorLogLevel": "warn"}));
    let mut wire = site.request(APP).connect().unwrap();
    let mut sent = 0;
    wait_until("a repeated warning is dropped", || {
        for _ in 0..50 {
            assert_eq!(site.request(APP).send_on(&mut wire).unwrap().status(), 502);
        }
        sent += 50;
        site.metric("tidegate_log_lines_dropped_total", &[r#"log="error""#]) > 0.0
    });
    let dropped = site.metric("tidegate_log_lines_dropped_total", &[r#"log="error""#]) as usize;
    drop(wire);
    assert_eq!(site.stop().lines_with(&dead.address.to_string()) + dropped, sent);
}

#[test]
fn a_clients_text_stays_inside_its_message() {
    for format in ["text", "json"] {
        let site = Site::serving(&[]).spec(json!({"errorLogLevel": "debug"}));
        let mut site = site.flag(format!("--log-format={format}")).start();
        site.get("http://app.example.com/%22%0D%0Aforged%1B");
        let line = site.wait_for_log(&["DEBUG", "a request finished"]);
        assert!(
            line.contains(r#""/\"\r\nforged\u"#) && !site.stop().stderr.contains(['\r', '\u{1b}']),
            "{line}"
        );
        assert_eq!(serde_json::from_str::<Value>(&line).is_ok(), format == "json");
    }
}

#[test]
fn rewrites_are_logged_for_the_ingress_that_asks() {
    let pod = Backend::named("web");
    let rewriting = |name| Ingress::new(name).annotation("rewrite-target", "/new");
    let site = Site::serving(&[&pod]).with(rewriting("quiet"));
    let mut site = site
        .with(rewriting("app").annotation("enable-rewrite-log", "true"))
        .start();
    site.get("http://quiet.example.com/unmentioned");
    site.get("http://app.example.com/old");
    site.wait_for_log(&["rewritten", "/old", "/new"]);
    assert!(!site.stop().stderr.contains("unmentioned"));
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn an_unread_stdout_costs_lines_and_no_request() {
    let (folder, pod) = (TempDir::new().unwrap(), Backend::named("web"));
    let spec = objects::proxy_config("default", json!({"logFormatUpstream": "$http_user_agent".repeat(20)}));
    let documents = objects::service("web", &[&pod])
        .into_iter()
        .chain([Ingress::new("app").into(), spec]);
    let file = folder.path().join("objects.yaml");
    fs::write(
        &file,
        documents.map(|each| format!("---\n{each}\n")).collect::<String>(),
    )
    .unwrap();

    let mut command = tidegate();
    command
        .args(["run", "--log-format=json", "--workers=2", "--files"])
        .arg(file);
    command.args(["http", "https", "admin"].map(|name| format!("--{name}-listen=127.0.0.1:0")));
    let mut process = Killed(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let messages = BufReader::new(process.0.stderr.as_mut().unwrap()).lines();
    let messages = messages.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let listeners: Vec<Value> = messages.filter(|line| line["message"] == "listening").take(3).collect();
    let request = |listener: &str, url| {
        let line = listeners.iter().find(|line| line["listener"] == listener).unwrap();
        Request::new(line["address"].as_str().unwrap().parse().unwrap(), url)
    };
    wait_until("the proxy is ready", || {
        request("admin", "http://localhost/readyz").status() == 200
    });

    let long = request("http", APP).header("User-Agent", "x".repeat(7000));
    for _ in 0..100 {
        assert_eq!(long.status(), 200);
    }
    let page = request("admin", "http://localhost/metrics").send().text();
    assert!(
        Regex::new(r#"log_lines_dropped_total\{.*log="access"\} [1-9]"#)
            .unwrap()
            .is_match(&page)
    );
}
