//! Spans, as a collector and a backend see them.

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use serde_json::{Value, json};

use super::collector::Collector;
use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CLIENT_SPAN: &str = "00f067aa0ba902b7";

fn traceparent(sampled: bool) -> String {
    format!("00-{TRACE}-{CLIENT_SPAN}-0{}", u8::from(sampled))
}

fn send(proxy: &Proxy, url: &str, parent: Option<bool>) {
    let request = proxy.request(&format!("http://{url}"));
    let with_parent = |sampled| {
        request
            .clone()
            .header("traceparent", traceparent(sampled))
            .header("tracestate", "a=b")
    };
    assert_eq!(parent.map_or(request.clone(), with_parent).status(), 200);
}

#[test]
fn one_trace_runs_from_the_client_to_the_backend() {
    let (collector, pod) = (Collector::start(), Backend::named("web"));
    let format = "$opentelemetry_trace_id $opentelemetry_span_id $opentelemetry_context_traceparent";
    let spec = json!({"enableOpentelemetry": true, "otelServiceName": "edge", "logFormatUpstream": format});
    let site = Site::serving(&[&pod]).spec(collector.spec(spec)).start();
    send(&site, "app.example.com/shop?token=hidden", Some(true));

    let server = collector.request("/shop");
    let client = collector.wait_for("the upstream span", |each| each.span.kind() == SpanKind::Client);
    assert_eq!((server.span.kind(), &*server.span.name), (SpanKind::Server, "GET /"));
    assert_eq!(
        [&server, &client].map(|each| hex::encode(&each.span.trace_id)),
        [TRACE; 2]
    );
    assert_eq!(hex::encode(&server.span.parent_span_id), CLIENT_SPAN);
    assert_eq!(client.span.parent_span_id, server.span.span_id);
    let [server_id, client_id] = [&server, &client].map(|each| hex::encode(&each.span.span_id));
    assert_eq!(
        pod.last().header_values("traceparent"),
        [format!("00-{TRACE}-{client_id}-01")]
    );
    assert_eq!(pod.last().header_values("tracestate"), ["a=b"]);

    let keys = [
        "service.name",
        "server.address",
        "tidegate.ingress",
        "http.response.status_code",
    ];
    assert_eq!(
        keys.map(|key| server.attribute(key).unwrap()),
        ["edge", "app.example.com", "app", "200"]
    );
    assert_eq!(client.attribute("server.port"), Some(pod.address.port().to_string()));
    assert!(!format!("{server:?}").contains("hidden"));
    let line = format!("{TRACE} {server_id} 00-{TRACE}-{server_id}-01");
    assert_eq!(site.next_stdout_line(), line);
}

#[test]
fn each_try_has_a_span_and_so_has_an_answer_of_the_proxy() {
    let (collector, dead) = (Collector::start(), [Backend::dead(), Backend::dead()]);
    let redirected = Ingress::new("secure").annotation("force-ssl-redirect", "true");
    let spec = collector.spec(json!({"enableOpentracing": true}));
    let mut site = Site::serving(&[&dead[0], &dead[1]]).with(redirected).spec(spec).start();
    assert_eq!(
        [site.status(APP), site.status("http://secure.example.com/moved")],
        [502, 308]
    );
    site.stop();
    let (failed, spans) = (collector.request("/"), collector.received());
    let tries: Vec<_> = spans
        .iter()
        .filter(|each| each.span.parent_span_id == failed.span.span_id)
        .collect();
    assert_eq!((tries.len(), spans.len()), (2, 4));
    assert_ne!(tries[0].attribute("server.port"), tries[1].attribute("server.port"));
    assert!(
        tries
            .into_iter()
            .chain([&failed])
            .all(|each| each.span.status.as_ref().unwrap().code() == StatusCode::Error)
    );
    assert_eq!(failed.attribute("service.name").unwrap(), "nginx");
    assert_eq!(
        collector
            .request("/moved")
            .attribute("http.response.status_code")
            .unwrap(),
        "308"
    );
}

#[test]
fn annotations_and_fields_say_what_is_traced_and_whom_to_trust() {
    let (collector, pod) = (Collector::start(), Backend::named("web"));
    let ingresses = [
        Ingress::new("on")
            .annotation("enable-opentelemetry", "true")
            .annotation("opentelemetry-operation-name", "shop"),
        Ingress::new("old").annotation("enable-opentracing", "true"),
        Ingress::new("off").annotation("enable-opentelemetry", "false"),
        (Ingress::new("wary").annotation("enable-opentelemetry", "true"))
            .annotation("opentelemetry-trust-incoming-span", "false"),
    ];
    let mut site = ingresses
        .into_iter()
        .fold(Site::serving(&[&pod]), SiteBuilder::with)
        .spec(collector.spec(json!({})))
        .start();
    for name in ["on", "old", "app"] {
        send(&site, &format!("{name}.example.com/{name}"), Some(true));
    }
    assert_eq!(pod.last().header("traceparent"), Some(&*traceparent(true)));
    send(&site, "wary.example.com/wary", Some(true));
    assert!(!pod.last().header("traceparent").unwrap().contains(TRACE) && pod.last().header("tracestate").is_none());

    site.configure(collector.spec(json!({
        "enableOpentelemetry": true,
        "opentelemetryOperationName": "$request_method $ingress_name",
        "opentelemetryTrustIncomingSpan": false,
    })));
    send(&site, "off.example.com/off", Some(true));
    send(&site, "app.example.com/all", Some(true));
    site.stop();
    assert_eq!(collector.paths(), ["/all", "/old", "/on", "/wary"]);
    assert_eq!(
        ["/on", "/all"].map(|path| collector.request(path).span.name),
        ["shop", "GET app"]
    );
    let is_root = |path| collector.request(path).span.parent_span_id.is_empty();
    assert_eq!(["/on", "/wary", "/all"].map(is_root), [false, true, true]);
}

#[test]
fn a_span_name_is_validated_only_where_it_is_read() {
    let pod = Backend::named("web");
    let named = |name| Ingress::new(name).annotation("opentelemetry-operation-name", "HTTP $request_method");
    let site = Site::serving(&[&pod]).with(named("unread"));
    let site = site
        .with(named("read").annotation("enable-opentelemetry", "true"))
        .start();
    assert_eq!(
        ["unread", "read"].map(|name| site.status(&format!("http://{name}.example.com/"))),
        [200, 404]
    );
    site.wait_for_log(&[
        "app/unread",
        "opentelemetry-operation-name",
        "only beside enable-opentelemetry",
    ]);
    site.wait_for_log(&["app/read", "opentelemetry-operation-name", "refused"]);
}

#[test]
fn the_auth_server_is_part_of_the_trace() {
    let (collector, pod, auth) = (
        Collector::start(),
        Backend::named("web"),
        Backend::always(Reply::status(204)),
    );
    let guarded = Ingress::new("app").annotation("auth-url", &format!("http://{}/check", auth.address));
    let site = Site::serving(&[&pod])
        .with(guarded)
        .spec(collector.spec(json!({"enableOpentelemetry": true})))
        .start();
    send(&site, "app.example.com/shop", Some(true));
    let check = collector.wait_for("the auth span", |each| each.span.name == "auth");
    assert_eq!(check.span.parent_span_id, collector.request("/shop").span.span_id);
    let attempt = collector.wait_for("its try", |each| each.span.parent_span_id == check.span.span_id);
    assert_eq!(attempt.attribute("http.response.status_code").unwrap(), "204");
    assert_eq!(
        auth.last().header_values("traceparent"),
        [format!("00-{TRACE}-{}-01", hex::encode(attempt.span.span_id))]
    );
}

#[test]
fn samplers_choose_the_traces() {
    let pod = Backend::named("web");
    let kept = |mut spec: Value| {
        spec["enableOpentelemetry"] = json!(true);
        let collector = Collector::start();
        let mut site = Site::serving(&[&pod]).spec(collector.spec(spec)).start();
        for (path, parent) in [("new", None), ("sampled", Some(true)), ("unsampled", Some(false))] {
            send(&site, &format!("app.example.com/{path}"), parent);
        }
        site.stop();
        collector.paths()
    };
    assert_eq!(kept(json!({})), ["/new", "/sampled"]);
    assert!(
        pod.last()
            .header("traceparent")
            .is_some_and(|parent| parent.contains(TRACE) && parent.ends_with("-00"))
    );
    assert_eq!(kept(json!({"otelSampler": "AlwaysOff"})), ["/sampled"]);
    let by_ratio =
        |ratio| json!({"otelSampler": "TraceIdRatioBased", "otelSamplerRatio": ratio, "otelSamplerParentBased": false});
    assert_eq!(kept(by_ratio(1.0)), ["/new", "/sampled", "/unsampled"]);
    assert_eq!(kept(by_ratio(0.0)), [""; 0]);
}

#[test]
fn spans_go_compressed_over_tls() {
    let order = pki::Order {
        name: "otel",
        hosts: &["localhost"],
        authority: "otel-ca",
        ..pki::Order::default()
    };
    let (collector, authority) = (
        Collector::with_tls(&order.issue()),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&authority, pki::authority_pem("otel-ca")).unwrap();
    for (scheme, trust) in [("https://", "OTEL_EXPORTER_OTLP_CERTIFICATE"), ("", "SSL_CERT_FILE")] {
        let site = Site::serving(&[])
            .env(
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                format!("{scheme}localhost:{}", collector.address.port()),
            )
            .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
            .env(trust, authority.path());
        let site = site
            .spec(json!({"enableOpentelemetry": true, "otelScheduleDelayMillis": 20}))
            .start();
        site.get(&format!("{APP}{trust}"));
        assert_eq!(
            collector
                .request(&format!("/{trust}"))
                .attribute("service.name")
                .unwrap(),
            "nginx"
        );
    }
}

#[test]
fn every_line_of_tracestate_and_the_random_flag_are_passed_on() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod])
        .spec(json!({"enableOpentelemetry": true}))
        .start();
    for (sent, passed) in [("02", "02"), ("03", "03"), ("09", "01")] {
        let request = site
            .request(APP)
            .header("traceparent", format!("00-{TRACE}-{CLIENT_SPAN}-{sent}"));
        request
            .header("tracestate", "a=b")
            .header("tracestate", "c=d, e=f")
            .send();
        let seen = pod.last();
        let parts: Vec<_> = seen.header("traceparent").unwrap().split('-').collect();
        assert_eq!([parts[1], parts[3]], [TRACE, passed]);
        assert_eq!(seen.header_values("tracestate"), ["a=b,c=d,e=f"]);
    }
}

#[test]
fn otel_variables_are_read_in_any_case_and_with_escapes() {
    let (collector, pod) = (Collector::start(), Backend::named("web"));
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.address.to_string()),
        ("OTEL_EXPORTER_OTLP_INSECURE", "True"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "GRPC"),
        ("OTEL_TRACES_EXPORTER", "OTLP"),
        ("OTEL_TRACES_SAMPLER", "ALWAYS_ON"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=the%20edge, teams=a%2Cb"),
        ("OTEL_BSP_SCHEDULE_DELAY", "20"),
    ];
    let site = variables
        .iter()
        .fold(Site::serving(&[&pod]), |site, (name, value)| site.env(name, value));
    let site = site.spec(json!({"enableOpentelemetry": true})).start();
    send(&site, "app.example.com/unsampled", Some(false));
    let span = collector.request("/unsampled");
    assert_eq!(
        ["service.name", "teams"].map(|key| span.attribute(key).unwrap()),
        ["the edge", "a,b"]
    );
}

#[test]
fn otel_variables_fill_in_what_the_fields_leave_out() {
    let (first, second, pod) = (Collector::start(), Collector::start(), Backend::named("web"));
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("http://{}", first.address)),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=open"),
        ("OTEL_SERVICE_NAME", "named"),
        ("OTEL_RESOURCE_ATTRIBUTES", "region=north"),
        ("OTEL_TRACES_SAMPLER", "always_on"),
        ("OTEL_BSP_SCHEDULE_DELAY", "20"),
    ];
    let site = variables
        .iter()
        .fold(Site::serving(&[&pod]), |site, (name, value)| site.env(name, value));
    let mut site = site.spec(json!({"enableOpentelemetry": true})).start();
    send(&site, "app.example.com/first", Some(false));
    let span = first.request("/first");
    assert_eq!(
        ["service.name", "region"].map(|key| span.attribute(key).unwrap()),
        ["named", "north"]
    );
    assert_eq!(span.authorization.unwrap(), "open");

    site.configure(second.spec(json!({
        "enableOpentelemetry": true, "otelServiceName": "field",
        "otelMaxExportBatchSize": 1, "otelScheduleDelayMillis": 3_600_000,
    })));
    send(&site, "app.example.com/second", None);
    let span = second.request("/second");
    assert_eq!(
        (&*span.attribute("service.name").unwrap(), span.batch_size),
        ("field", 1)
    );
}

#[test]
fn a_dead_or_silent_collector_costs_no_request() {
    let (pod, dead, gate) = (Backend::named("web"), Backend::dead(), Gate::default());
    let held = gate.clone();
    let silent = Backend::scripted(move |_| {
        held.wait();
        Ok(())
    });
    let spec = |collector: &Backend| {
        json!({
            "enableOpentelemetry": true, "otelScheduleDelayMillis": 20, "otelMaxQueueSize": 4,
            "otlpCollectorHost": collector.address.ip(), "otlpCollectorPort": collector.address.port(),
        })
    };
    let mut site = Site::serving(&[&pod])
        .spec(json!({"enableOpentelemetry": true}))
        .start();
    let traffic = Traffic::start(&site.request(APP));
    site.wait_for_log(&["no spans are exported", "otlpCollectorHost"]);
    assert!(pod.last().header("traceparent").is_some());

    site.configure(spec(&dead));
    site.wait_for_log(&["cannot export spans"]);
    wait_until("the loss is counted", || {
        site.metric("tidegate_spans_lost_total", &[]) > 0.0
    });
    site.configure(spec(&silent));
    wait_until("an export is under way", || silent.connections() > 0);
    traffic.wait_for_more();
    site.configure(json!({}));
    traffic.assert_unharmed();
    assert!(pod.last().header("traceparent").is_none());
    gate.open();
}

#[test]
fn a_span_and_a_line_of_the_access_log_name_a_route_with_its_kind() {
    use gateways::*;
    let (collector, pod) = (Collector::start(), Backend::named("web"));
    let spec = json!({"enableOpentelemetry": true, "gatewayAddress": "Shared", "logFormatUpstream": "$namespace $ingress_name $service_name"});
    let site = Site::builder().spec(collector.spec(spec)).service("web", &[&pod]);
    let site = site
        .with(gateway("edge", [listener("HTTP", 80)]))
        .with(http_route("app", to("web")))
        .start();
    send(&site, "app.example.com/shop", Some(true));
    assert_eq!(
        collector.request("/shop").attribute("tidegate.ingress").unwrap(),
        "httproute/app"
    );
    site.wait_for_stdout(&["app httproute/app web"]);
}
