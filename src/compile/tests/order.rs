//! The result depends on the objects alone.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::base::object::Kind;
use crate::references::Reference;

const HOSTS: [&str; 5] = [
    "a.example.com",
    "b.example.com",
    "www.a.example.com",
    "*.example.com",
    "",
];
const ANNOTATIONS: [(&str, &str); 14] = [
    ("use-regex", "true"),
    ("rewrite-target", "/$1"),
    ("canary", "true"),
    ("canary-weight", "50"),
    ("affinity", "cookie"),
    ("server-alias", "b.example.com,c.example.com"),
    ("from-to-www-redirect", "true"),
    ("service-upstream", "true"),
    ("whitelist-source-range", "10.0.0.0/8"),
    ("denylist-source-range", "junk"),
    ("custom-headers", "a/headers"),
    ("auth-tls-secret", "a/missing"),
    ("default-backend", "admin"),
    ("load-balance", "ewma"),
];

fn any_ingress(random: &mut Rng) -> Object {
    let (namespace, number) = (pick(random, &["a", "b"]), random.u32(..4));
    let path = |random: &mut Rng| {
        [
            pick(random, &HOSTS),
            pick(random, &["/", "/x", "/x/", "/x/y"]),
            pick(random, &["Prefix", "Exact"]),
            pick(random, &["web", "admin"]),
        ]
    };
    let paths: Vec<_> = (0..random.usize(1..4)).map(|_| path(random)).collect();
    let mut annotations: Vec<_> = (0..random.usize(..3)).map(|_| pick(random, &ANNOTATIONS)).collect();
    // An Ingress is refused in every version or in none, since the compiler remembers its last good version.
    annotations.extend((number == 3).then_some(("limit-rps", "many")));
    let mut object = ingress(&format!("{namespace}/i{number}"), random.u32(..3), &paths, &annotations);
    object["spec"]["ingressClassName"] = pick(random, &["nginx", "nginx", "other"]).into();
    Object::Ingress(typed(object))
}

fn any_object(random: &mut Rng) -> Object {
    let [service, slice] = service(
        pick(random, &["a", "b"]),
        pick(random, &["web", "admin"]),
        &[1, 2, 3][..random.usize(..4)],
    );
    match random.u8(..13) {
        0 => service,
        1 | 2 => slice,
        3 => config(json!({
            "globalAllowedResponseHeaders": ["X-A"], "hsts": random.bool(), "defaultBackendService": pick(random, &["a/web", "b/web"]),
            "hostOwners": [{"hosts": [pick(random, &["*", "*.example.com", "_"])], "namespaces": [pick(random, &["*", "*", "a"])]}],
        })),
        4 => {
            let controller = pick(
                random,
                &["k8s.io/ingress-nginx", "k8s.io/ingress-nginx", "example.com/other"],
            );
            Object::IngressClass(typed(
                json!({"metadata": {"name": pick(random, &["nginx", "other"])}, "spec": {"controller": controller}}),
            ))
        }
        5 => Object::ConfigMap(typed(
            json!({"metadata": {"namespace": "a", "name": "headers"}, "data": {pick(random, &["X-A", "X-B"]): "1"}}),
        )),
        6 => namespace(pick(random, &["a", "b"]), random.bool()),
        _ => any_ingress(random),
    }
}

pub type Cluster = BTreeMap<(Kind, Key), Object>;

/// Compiles, and answers for references as the sources do.
fn settle(compiler: &mut Compiler, cluster: &Cluster) {
    for reference in compiler.compile().fetch {
        let kind = if matches!(reference, Reference::Secret(_)) {
            Kind::Secret
        } else {
            Kind::ConfigMap
        };
        let found = cluster.get(&(kind, reference.key().clone())).cloned();
        compiler.apply(found.map_or_else(|| Event::Deleted(kind, reference.key().clone()), Event::Applied));
    }
    assert!(compiler.compile().fetch.is_empty());
}

fn everything(compiler: &Compiler) -> String {
    let reports = compiler.ingresses().filter_map(|key| {
        compiler
            .ingress(key)
            .map(|report| (key, report.verdict, report.diagnostics))
    });
    let of_gateways = compiler.gateway_objects().filter_map(|object| {
        let report = compiler.gateway_report(&object)?;
        Some((object, report.status, report.diagnostics))
    });
    format!(
        "{:?}\n{:?}\n{:?}\n{:?}\n{:?}",
        Vec::from_iter(of_gateways),
        Vec::from_iter(compiler.gateway_verdicts()),
        compiler.draft,
        reports.collect::<Vec<_>>(),
        (compiler.verdict_counts(), compiler.config("default"))
    )
}

/// Applies the object, or now and then deletes the one of its name. Half of the changes are compiled at once.
pub fn change(running: &mut Compiler, cluster: &mut Cluster, object: Object, random: &mut Rng) {
    let id = (object.kind(), object.key());
    // A running replica keeps the spec of a deleted ProxyConfig, on purpose.
    if random.u8(..4) == 0 && id.0 != Kind::ProxyConfig {
        cluster.remove(&id);
        running.apply(Event::Deleted(id.0, id.1));
    } else {
        cluster.insert(id, object.clone());
        running.apply(Event::Applied(object));
    }
    if random.bool() {
        settle(running, cluster);
    }
}

pub fn assert_same_as_fresh_start(running: &mut Compiler, cluster: &Cluster, random: &mut Rng, seed: u64) {
    settle(running, cluster);

    let mut fresh = Compiler::new(Options::default());
    let mut objects: Vec<_> = cluster.values().cloned().collect();
    random.shuffle(&mut objects);
    for object in objects {
        fresh.apply(Event::Applied(object));
    }
    settle(&mut fresh, cluster);

    let (running, fresh) = (everything(running), everything(&fresh));
    let at = running
        .bytes()
        .zip(fresh.bytes())
        .position(|(a, b)| a != b)
        .unwrap_or(running.len().min(fresh.len()));
    let near = |text: &str| text.chars().skip(at.saturating_sub(300)).take(600).collect::<String>();
    assert!(running == fresh, "seed {seed}:\n{}\n\n{}", near(&running), near(&fresh));
}

#[test]
fn any_order_of_events_compiles_to_the_same_result_as_a_fresh_start() {
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let (mut running, mut cluster) = (Compiler::new(Options::default()), Cluster::new());
        for _ in 0..random.usize(5..60) {
            change(&mut running, &mut cluster, any_object(&mut random), &mut random);
        }
        assert_same_as_fresh_start(&mut running, &cluster, &mut random, seed);
    }
}

#[test]
fn pod_churn_recompiles_no_host() {
    let mut compiler = compiled(
        &[ingress("a/web", 0, &[["a.example.com", "/", "Prefix", "web"]], &[])],
        json!({}),
    );
    let before = compiler.publish().snapshot.unwrap();
    let [_, slice] = service("a", "web", &[7, 8]);
    compiler.apply(Event::Applied(slice));
    compiler.compile();
    let publication = compiler.publish();
    assert_eq!(
        (publication.changed_hosts, publication.changed_backends),
        (vec![], vec!["a/web:80".to_owned()])
    );
    assert!(Arc::ptr_eq(
        before.hosts(ListenerId::Http).host("a.example.com"),
        publication
            .snapshot
            .unwrap()
            .hosts(ListenerId::Http)
            .host("a.example.com")
    ));
}
