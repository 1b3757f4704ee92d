//! Compiles an Ingress beside a neighbour, and runs requests through the phases that need no I/O.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Version, header};
use serde_json::{Value, json};
use tidegate::fuzzing::{
    Compiler, Connection, DEFAULT_PREFIX, Event, Exchange, Key, Kind, ListenerId, Object, Options, Snapshot,
};

const ZONES_AND_MAPS: &str = "limit_req_zone $uri zone=r:1m rate=1r/s; limit_conn_zone $uri zone=c:1m; \
                              map $uri $m { default $arg_a; ~^/(a) $1; }";

thread_local! {
    static COMPILER: RefCell<Compiler> = RefCell::new(compiler("httpSnippet", ZONES_AND_MAPS));
}

fn compiler(field: &str, value: &str) -> Compiler {
    let mut compiler = Compiler::new(Options {
        from_files: true,
        ..Options::default()
    });
    let spec = json!({"allowSnippetAnnotations": true, field: value});
    let config = json!({"metadata": {"name": "default"}, "spec": spec});
    compiler.apply(Event::Applied(Object::ProxyConfig(
        serde_json::from_value(config).unwrap(),
    )));
    compiler.apply(ingress("neighbour", &[]));
    compiler
}

fn ingress(name: &str, annotations: &[(&str, &str)]) -> Event {
    let annotations: BTreeMap<_, _> = annotations
        .iter()
        .map(|(key, value)| (format!("{DEFAULT_PREFIX}/{key}"), value))
        .collect();
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let paths: Value = [json!({"path": "/", "pathType": "Prefix", "backend": backend})].into();
    let object = json!({
        "metadata": {"namespace": "app", "name": name, "annotations": annotations},
        "spec": {"ingressClassName": "nginx", "rules": [{"host": format!("{name}.test"), "http": {"paths": paths}}]},
    });
    Event::Applied(Object::Ingress(serde_json::from_value(object).unwrap()))
}

fn publish(compiler: &mut Compiler) -> Option<Arc<Snapshot>> {
    compiler.compile();
    compiler.publish().snapshot
}

pub fn serve(annotations: &[(&str, &str)]) {
    let snapshot = COMPILER.with_borrow_mut(|compiler| {
        // An earlier version would stay in force when this one is refused.
        compiler.apply(Event::Deleted(Kind::Ingress, Key::new("app", "app")));
        compiler.apply(ingress("app", annotations));
        publish(compiler)
    });
    let Some(snapshot) = snapshot else { return };
    for target in ["/", "/a/b%20c.js?a=1&b=%0a"] {
        drop(request(&snapshot, "app.test", target));
    }
    assert_eq!(
        request(&snapshot, "neighbour.test", "/"),
        Ok("neighbour".into()),
        "a neighbour is harmed"
    );
}

/// With a field of the `ProxyConfig` under test, and a snippet that reads the variable `$m`.
pub fn serve_under(field: &str, value: &str) {
    let mut compiler = compiler(field, value);
    compiler.apply(ingress("app", &[("configuration-snippet", "add_header A $m always;")]));
    if let Some(snapshot) = publish(&mut compiler) {
        drop(request(&snapshot, "app.test", "/a?a=1"));
    }
}

/// The Ingress that the request is proxied for, or the status that it gets instead.
fn request(snapshot: &Arc<Snapshot>, host: &'static str, target: &'static str) -> Result<String, u16> {
    let connection = Rc::new(Connection::new(
        1,
        ListenerId::Http,
        ([192, 0, 2, 1], 1).into(),
        ([192, 0, 2, 2], 80).into(),
    ));
    let headers = [
        (header::HOST, host),
        (header::COOKIE, "a=1"),
        (header::ORIGIN, "https://a.test"),
    ];
    let headers = headers
        .map(|(name, value)| (name, HeaderValue::from_static(value)))
        .into_iter()
        .collect();
    let target = PathAndQuery::from_static(target);
    let mut exchange = Exchange::new(
        snapshot.clone().into(),
        connection,
        Method::GET,
        Version::HTTP_11,
        target,
        headers,
    );
    let outcome = exchange.route_request(None);
    let route = exchange.route.clone();
    if let Some(proxying) = &route.proxying {
        drop(exchange.choose_backend(&route, |_| 0));
        proxying.headers.build(&exchange);
    }
    exchange.status = 200;
    route.response_headers.apply(None, &exchange, &mut HeaderMap::new());
    outcome.map_err(|reply| reply.status)?;
    let owner = exchange.origin.as_ref().and_then(|origin| origin.owner.as_ref());
    Ok(owner.map(|owner| owner.key.name.to_string()).unwrap_or_default())
}
