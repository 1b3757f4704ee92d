//! Routes rank as the specification says, and the result depends on the objects alone.

use fastrand::Rng;

use super::order::{Cluster, assert_same_as_fresh_start, change};
use super::*;

const GROUP: &str = "gateway.networking.k8s.io";
const HOSTNAMES: [&str; 5] = [
    "a.example.com",
    "b.a.example.com",
    "*.example.com",
    "*.a.example.com",
    "other.test",
];

fn body(key: &str, age: u32, spec: Json) -> Json {
    let (namespace, name) = key.split_once('/').unwrap();
    let metadata = json!({"namespace": namespace, "name": name, "uid": key, "creationTimestamp": format!("2026-01-01T00:00:{age:02}Z")});
    json!({"metadata": metadata, "spec": spec})
}

fn some<T>(random: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..random.usize(..=most)).map(|_| make(random)).collect()
}

fn any_match(random: &mut Rng) -> Json {
    let values = |random: &mut Rng| {
        let names = ["a", "b"].into_iter().filter(|_| random.u8(..4) == 0);
        Vec::from_iter(names.map(|name| json!({"name": name, "value": "1"})))
    };
    let path = json!({"type": pick(random, &["PathPrefix", "PathPrefix", "Exact"]), "value": pick(random, &["/", "/x", "/x/y", "/xy", "/X"])});
    json!({"path": path, "method": pick(random, &[None, None, Some("GET"), Some("POST")]), "headers": values(random), "queryParams": values(random)})
}

struct Asked {
    host: &'static str,
    path: &'static str,
    method: &'static str,
    headers: Vec<&'static str>,
    query: Vec<&'static str>,
}

/// How specific a hostname is for a name that it covers. The empty one covers all.
fn coverage(hostname: &str, name: &str) -> Option<(usize, usize)> {
    match hostname.strip_prefix('*') {
        _ if hostname.is_empty() => Some((0, 0)),
        Some(suffix) => name.ends_with(suffix).then_some((0, hostname.len())),
        None => (hostname == name).then_some((hostname.len(), hostname.len())),
    }
}

/// The specification, read naively: every match of every route on the request's listener is tried, and all that hold
/// are sorted.
fn naive_winner(listeners: &[&str], routes: &[Json], asked: &Asked) -> Option<String> {
    let covering = listeners
        .iter()
        .enumerate()
        .filter_map(|(index, hostname)| Some((coverage(hostname, asked.host)?, index)));
    let listener = format!("l{}", covering.max()?.1);
    let mut found = Vec::new();
    for route in routes {
        let (spec, list) = (&route["spec"], |json: &Json| json.as_array().unwrap().clone());
        if spec["parentRefs"][0]["sectionName"]
            .as_str()
            .is_some_and(|name| name != listener)
        {
            continue;
        }
        let hostnames = list(&spec["hostnames"]);
        let of_host = hostnames
            .iter()
            .filter_map(|each| coverage(each.as_str().unwrap(), asked.host))
            .max();
        let Some(of_host) = of_host.or(hostnames.is_empty().then_some((0, 0))) else {
            continue;
        };
        for (index, rule) in list(&spec["rules"]).iter().enumerate() {
            for each in list(&rule["matches"]) {
                let (value, is_exact) = (each["path"]["value"].as_str().unwrap(), each["path"]["type"] == "Exact");
                let has_all = |field: &str, sent: &[&str]| {
                    list(&each[field])
                        .iter()
                        .all(|test| sent.contains(&test["name"].as_str().unwrap()))
                };
                let has_path = asked.path == value
                    || (!is_exact && (value == "/" || asked.path.starts_with(&format!("{value}/"))));
                if has_path
                    && each["method"].as_str().is_none_or(|method| method == asked.method)
                    && has_all("headers", &asked.headers)
                    && has_all("queryParams", &asked.query)
                {
                    let rank = (
                        of_host,
                        is_exact,
                        value.len(),
                        each["method"].is_string(),
                        list(&each["headers"]).len(),
                        list(&each["queryParams"]).len(),
                    );
                    let text = |field: &str| route["metadata"][field].as_str().unwrap().to_owned();
                    found.push((std::cmp::Reverse(rank), text("creationTimestamp"), text("uid"), index));
                }
            }
        }
    }
    found
        .into_iter()
        .min()
        .map(|(_, _, key, index)| format!("{key} {index}"))
}

fn winner(snapshot: &Arc<Snapshot>, asked: &Asked) -> Option<String> {
    let listener = *snapshot
        .listeners
        .keys()
        .find(|id| matches!(id, ListenerId::Port(_)))
        .unwrap();
    let connection = Connection::new(
        1,
        listener,
        "203.0.113.1:4711".parse().unwrap(),
        "192.0.2.200:80".parse().unwrap(),
    );
    let mut headers = HeaderMap::from_iter([(header::HOST, asked.host.parse().unwrap())]);
    headers.extend(
        asked
            .headers
            .iter()
            .map(|name| (name.parse::<http::HeaderName>().unwrap(), 1.into())),
    );
    let target = format!(
        "{}?{}",
        asked.path,
        Vec::from_iter(asked.query.iter().map(|name| format!("{name}=1"))).join("&")
    );
    let mut exchange = Exchange::new(
        snapshot.clone().into(),
        Rc::new(connection),
        asked.method.parse().unwrap(),
        Version::HTTP_11,
        target.parse().unwrap(),
        headers,
    );
    exchange.trail = Some(Vec::new());
    // These rules have no backends, so even a request that matches fails.
    let _ = exchange.route_request(None);
    exchange.trail.unwrap().into_iter().find_map(|decision| match decision {
        crate::engine::trail::Decision::Matched(found) => {
            Some(format!("{} {}", found.rule.owner.key, found.rule.index))
        }
        _ => None,
    })
}

#[test]
fn the_rule_that_takes_a_request_is_the_one_that_the_specification_ranks_first() {
    let mut matched = 0;
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let mut listeners = Vec::from_iter(HOSTNAMES.into_iter().chain([""]));
        random.shuffle(&mut listeners);
        listeners.truncate(random.usize(1..5));
        let listener = |(index, hostname)| json!({"name": format!("l{index}"), "hostname": hostname, "port": 80, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "All"}}});
        let gateway = body(
            "a/edge",
            0,
            json!({"gatewayClassName": "tidegate", "listeners": Vec::from_iter(listeners.iter().enumerate().map(listener))}),
        );
        let route = |key| {
            let section = random.bool().then(|| format!("l{}", random.usize(..listeners.len())));
            let rules = some(
                random,
                3,
                |random| json!({"matches": ([vec![any_match(random)], some(random, 1, any_match)].concat())}),
            );
            let hostnames = some(random, 2, |random| pick(random, &HOSTNAMES));
            body(
                key,
                random.u32(..2),
                json!({"parentRefs": [{"namespace": "a", "name": "edge", "sectionName": section}], "hostnames": hostnames, "rules": rules}),
            )
        };
        let routes = ["a/r", "a/s", "a-b/r", "b/r", "b/s", "c/r"].map(route);
        let mut compiler = compiled(&[], json!({}));
        let objects = routes.iter().map(|route| Object::HTTPRoute(typed(route.clone())));
        apply(
            &mut compiler,
            objects.chain([Object::Gateway(typed(gateway))]).map(Event::Applied),
        );
        let snapshot = snapshot(&compiler);
        for _ in 0..60 {
            let asked = Asked {
                host: pick(
                    random,
                    &[
                        "a.example.com",
                        "b.a.example.com",
                        "c.a.example.com",
                        "x.y.example.com",
                        "example.com",
                        "other.test",
                    ],
                ),
                path: pick(random, &["/", "/x", "/x/", "/x/y", "/x/y/z", "/xy", "/X/y"]),
                method: pick(random, &["GET", "POST"]),
                headers: some(random, 1, |_| ["a", "b"]).concat(),
                query: some(random, 2, |random| pick(random, &["a", "b"])),
            };
            let expected = naive_winner(&listeners, &routes, &asked);
            assert_eq!(
                winner(&snapshot, &asked),
                expected,
                "seed {seed}: {} {}{}",
                asked.method,
                asked.host,
                asked.path
            );
            matched += usize::from(expected.is_some());
        }
    }
    assert!(matched > 2000, "only {matched} requests matched a rule");
}

fn any_listeners(random: &mut Rng) -> Vec<Json> {
    let listener = |index| {
        let (protocol, port) = pick(
            random,
            &[
                ("HTTP", 80),
                ("HTTP", 80),
                ("HTTP", 80),
                ("HTTPS", 443),
                ("TLS", 443),
                ("TCP", 80),
                ("TCP", 81),
                ("UDP", 81),
            ],
        );
        let namespaces = json!({"from": pick(random, &["All", "All", "Same", "Selector"]), "selector": {"matchLabels": {"team": "yes"}}});
        let hostname = if port == 81 {
            ""
        } else {
            pick(random, &["", "", "a.example.com", "*.example.com"])
        };
        let tls = match protocol {
            "HTTPS" => json!({"certificateRefs": [{"namespace": "b", "name": "missing"}]}),
            "TLS" => json!({"mode": "Passthrough"}),
            _ => Json::Null,
        };
        json!({"name": format!("l{index}"), "protocol": protocol, "port": port, "hostname": hostname, "tls": tls, "allowedRoutes": {"namespaces": namespaces}})
    };
    (0..3).map(listener).collect()
}

fn any_route(random: &mut Rng, key: &str) -> Object {
    let parent = |random: &mut Rng| {
        let kind = pick(random, &["Gateway", "Gateway", "ListenerSet"]);
        json!({"kind": kind, "namespace": pick(random, &["a", "b"]), "name": "o0", "sectionName": pick(random, &[None, None, Some("l0")])})
    };
    let filters = some(
        random,
        1,
        |_| json!({"type": "ExtensionRef", "extensionRef": {"group": "tidegate.dev", "kind": "RoutePolicy", "name": "o0"}}),
    );
    let rules = json!([{"backendRefs": [{"namespace": pick(random, &["a", "b"]), "name": pick(random, &["web", "admin"]), "port": 80}], "filters": filters}]);
    let mut route = body(
        key,
        random.u32(..3),
        json!({"parentRefs": [parent(random), parent(random)], "rules": rules}),
    );
    let kind = random.u8(..8);
    if kind > 1 {
        route["spec"]["hostnames"] = json!(some(random, 2, |random| pick(
            random,
            &["a.example.com", "b.example.com", "*.example.com"]
        )));
    }
    match kind {
        0 => Object::TCPRoute(typed(route)),
        1 => Object::UDPRoute(typed(route)),
        2 => Object::TLSRoute(typed(route)),
        3 => Object::GRPCRoute(typed(route)),
        _ => Object::HTTPRoute(typed(route)),
    }
}

fn any_policy(random: &mut Rng, key: &str, age: u32) -> Object {
    let target = |random: &mut Rng| {
        let kind = pick(
            random,
            &[
                "Gateway",
                "Gateway",
                "ListenerSet",
                "HTTPRoute",
                "HTTPRoute",
                "TCPRoute",
            ],
        );
        json!({"group": GROUP, "kind": kind, "name": "o0", "sectionName": pick(random, &[None, None, Some("l0")])})
    };
    let mut spec = json!({"targetRefs": some(random, 2, target)});
    let settings = [
        ("allowlistSourceRange", json!(["10.0.0.0/8"])),
        ("proxyBodySize", json!(age)),
        ("limitRPS", json!(age)),
        ("affinity", json!("cookie")),
        ("upstreamHashBy", json!("$uri")),
        ("defaultBackend", json!("admin")),
        ("satisfy", json!("any")),
        ("unknown", json!(1)),
    ];
    for _ in 0..2 {
        let (name, value) = &settings[random.usize(..settings.len())];
        spec[name] = value.clone();
    }
    Object::RoutePolicy(typed(body(key, age, spec)))
}

fn any_object(random: &mut Rng) -> Object {
    let (namespace, name) = (pick(random, &["a", "b"]), pick(random, &["web", "admin"]));
    let (only, key, age) = (
        format!("{namespace}/o0"),
        format!("{namespace}/o{}", random.u8(..2)),
        random.u32(..3),
    );
    let [service, slice] = service(namespace, name, &[1, 2][..random.usize(..3)]);
    match random.u8(..28) {
        0 | 1 => service,
        2 => slice,
        3 => {
            let spec = json!({
                "gatewayAddress": pick(random, &["Own", "Shared"]), "loadBalance": pick(random, &["ewma", "round_robin"]),
                "hostOwners": [{"hosts": [pick(random, &["*", "b.example.com"])], "namespaces": [pick(random, &["*", "a"])]}],
            });
            Object::ProxyConfig(typed(
                json!({"metadata": {"name": pick(random, &["default", "own"])}, "spec": spec}),
            ))
        }
        4..=6 => {
            let parameters =
                (random.u8(..4) == 0).then(|| json!({"group": "tidegate.dev", "kind": "ProxyConfig", "name": "own"}));
            let controller = if random.u8(..8) == 0 {
                "example.com/other"
            } else {
                "tidegate.dev/gateway"
            };
            Object::GatewayClass(typed(
                json!({"metadata": {"name": "ours"}, "spec": {"controllerName": controller, "parametersRef": parameters}}),
            ))
        }
        7..=10 => {
            let allowed = json!({"namespaces": {"from": pick(random, &["All", "Same"])}});
            Object::Gateway(typed(body(
                &only,
                age,
                json!({"gatewayClassName": "ours", "listeners": any_listeners(random), "allowedListeners": allowed}),
            )))
        }
        11 => Object::ListenerSet(typed(body(
            &key,
            age,
            json!({"parentRef": {"namespace": pick(random, &["a", "b"]), "name": "o0"}, "listeners": any_listeners(random)}),
        ))),
        12 => {
            let from = ["HTTPRoute", "Gateway", "TCPRoute"]
                .map(|kind| json!({"group": GROUP, "kind": kind, "namespace": pick(random, &["a", "b"])}));
            Object::ReferenceGrant(typed(body(
                &only,
                age,
                json!({"from": from, "to": [{"group": "", "kind": pick(random, &["Service", "Secret"])}]}),
            )))
        }
        13 => {
            let validation =
                json!({"hostname": "a.test", "caCertificateRefs": [{"kind": "ConfigMap", "name": "missing"}]});
            Object::BackendTLSPolicy(typed(body(
                &key,
                age,
                json!({"targetRefs": [{"kind": "Service", "name": name}], "validation": validation}),
            )))
        }
        14 => Object::Namespace(typed(
            json!({"metadata": {"name": namespace, "labels": {"team": pick(random, &["yes", "no"])}}}),
        )),
        15 | 16 => {
            let host = pick(random, &["a.example.com", "c.example.com", "*.example.com", ""]);
            let annotations = some(random, 1, |_| ("server-alias", "b.example.com"));
            Object::Ingress(typed(ingress(&key, age, &[[host, "/", "Prefix", "web"]], &annotations)))
        }
        17..=20 => any_policy(random, &key, age),
        _ => any_route(random, &key),
    }
}

#[test]
fn any_order_of_events_of_gateway_api_compiles_to_the_same_result_as_a_fresh_start() {
    let mut hosts = 0;
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (mut running, mut cluster) = (Compiler::new(Options::default()), Cluster::new());
        let class = Object::IngressClass(typed(
            json!({"metadata": {"name": "nginx"}, "spec": {"controller": "k8s.io/ingress-nginx"}}),
        ));
        cluster.insert((class.kind(), class.key()), class.clone());
        running.apply(Event::Applied(class));
        for _ in 0..random.usize(30..120) {
            change(&mut running, &mut cluster, any_object(&mut random), &mut random);
        }
        assert_same_as_fresh_start(&mut running, &cluster, &mut random, seed);
        hosts += snapshot(&running).gateway_hosts().count();
    }
    assert!(hosts > 300, "only {hosts} hosts were served");
}
