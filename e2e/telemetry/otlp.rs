//! The ways to a collector: HTTP, and client certificates.

use std::fs;
use std::path::Path;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message as _;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::collector::Collector;
use crate::support::*;

fn start(endpoint: &str, protocol: &str, folder: Option<&Path>) -> Site {
    let mut site = Site::serving(&[])
        .spec(json!({"enableOpentelemetry": true, "otelScheduleDelayMillis": 20}))
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=open");
    for name in ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"] {
        if let Some(folder) = folder {
            site = site.env(&format!("OTEL_EXPORTER_OTLP_{name}"), folder.join(name));
        }
    }
    site.start()
}

fn write_certificates(folder: &Path, authority: &str) {
    let client = pki::Order {
        name: "tidegate",
        authority,
        ..Default::default()
    }
    .issue();
    fs::write(folder.join("CERTIFICATE"), pki::authority_pem("ca")).unwrap();
    fs::write(folder.join("CLIENT_CERTIFICATE"), client.certificate).unwrap();
    fs::write(folder.join("CLIENT_KEY"), client.key).unwrap();
}

fn export_to(receiver: &Backend, site: &Site) -> Message {
    site.get(APP);
    wait_until("the spans are exported", || receiver.requests() > 0);
    receiver.last()
}

#[test]
fn spans_go_over_http_as_protobuf_or_json() {
    let receiver = Backend::always(Reply::ok(""));
    let export = export_to(
        &receiver,
        &start(&format!("http://{}", receiver.address), "http/protobuf", None),
    );
    assert_eq!(
        (export.target(), export.header("authorization")),
        ("/v1/traces", Some("open"))
    );
    let spans = &ExportTraceServiceRequest::decode(&*export.body).unwrap().resource_spans[0];
    assert_eq!(spans.scope_spans[0].spans[0].name, "GET /");
    assert!(
        spans
            .resource
            .as_ref()
            .unwrap()
            .attributes
            .iter()
            .any(|each| each.key == "service.name")
    );

    let receiver = Backend::always(Reply::ok("{}"));
    let export = export_to(
        &receiver,
        &start(&format!("http://{}/otlp", receiver.address), "HTTP/JSON", None),
    );
    let json: Value = serde_json::from_slice(&export.body).unwrap();
    assert_eq!(export.target(), "/otlp/v1/traces");
    assert_eq!(json["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["name"], "GET /");
}

#[test]
fn a_client_certificate_is_presented_over_http() {
    in_private_network(|| {
        let (receiver, folder) = (Backend::always(Reply::ok("")), TempDir::new().unwrap());
        write_certificates(folder.path(), "ca");
        let hosts = folder.path().join("hosts");
        fs::write(&hosts, format!("{} backend.example.com\n", receiver.address.ip())).unwrap();
        network::mount(&["--bind", hosts.to_str().unwrap(), "/etc/hosts"]);
        let endpoint = format!("https://backend.example.com:{}", receiver.address.port());
        let export = export_to(&receiver, &start(&endpoint, "http/protobuf", Some(folder.path())));
        assert_eq!(export.certificate(), Some("tidegate"));
    });
}

#[test]
fn a_failure_over_http_says_its_cause() {
    let dead = Backend::dead();
    let site = start(&format!("http://{}", dead.address), "http/protobuf", None);
    site.get(APP);
    site.wait_for_log(&["cannot reach the collector", "refused"]);
}

#[test]
fn a_renewed_client_certificate_is_taken_up_over_grpc() {
    let collector = Collector::with_mutual_tls(&pki::issue("collector", &["127.0.0.1"]));
    let folder = TempDir::new().unwrap();
    write_certificates(folder.path(), "other");
    let site = start(&format!("https://{}", collector.address), "grpc", Some(folder.path()));
    site.get(APP);
    site.wait_for_log(&["cannot export spans"]);
    assert!(collector.received().is_empty());
    write_certificates(folder.path(), "ca");
    wait_until("spans arrive", || {
        site.status(APP) == 503 && !collector.received().is_empty()
    });
}
