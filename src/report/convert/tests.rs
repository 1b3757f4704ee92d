//! Whatever is converted answers as before, for requests that the check has not tried and at every step of a hand-over.

use fastrand::Rng;
use serde_json::json;

use super::observation::Observer;
use super::*;
use crate::compile::Options;
use crate::report::explain::Request;

const HOSTS: [&str; 5] = ["a.example.com", "a.example.com", "b.example.com", "*.example.com", ""];
const PATHS: [&str; 9] = ["/", "/a", "/a/", "/a/b", "/ab", "/b", "/a.b", "/(a|b)/?(.*)", "/[ab]+$"];
const ANNOTATIONS: [(&str, &str); 10] = [
    ("use-regex", "true"),
    ("rewrite-target", "/x/$2"),
    ("rewrite-target", "/"),
    ("whitelist-source-range", "10.0.0.0/8"),
    ("auth-url", "http://auth.test/"),
    ("force-ssl-redirect", "true"),
    ("app-root", "/a"),
    ("server-alias", "b.example.com"),
    ("proxy-body-size", "2m"),
    ("from-to-www-redirect", "true"),
];

/// Seeds in which deleting one Ingress changes what the others mean.
const RARE_SEEDS: [u64; 8] = [192, 215, 260, 420, 541, 1243, 1842, 2388];

fn pick<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

fn any_ingress(random: &mut Rng, index: usize) -> Json {
    let backend =
        |random: &mut Rng| json!({"service": {"name": format!("s{}", random.u8(..9)), "port": {"number": 80}}});
    let path = |random: &mut Rng| {
        let path = pick(random, &PATHS);
        let kind = if path.contains(['(', '[']) || random.bool() {
            "ImplementationSpecific"
        } else {
            "Exact"
        };
        json!({"path": path, "pathType": kind, "backend": backend(random)})
    };
    let (host, paths) = (
        pick(random, &HOSTS),
        Vec::from_iter((0..random.usize(1..4)).map(|_| path(random))),
    );
    let mut ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"namespace": "app", "name": format!("i{index}"), "creationTimestamp": format!("2026-01-01T00:00:0{index}Z")},
        "spec": {"ingressClassName": "nginx", "rules": [{"host": host, "http": {"paths": paths}}]},
    });
    for (name, value) in ANNOTATIONS.into_iter().filter(|_| random.u8(..9) == 0) {
        ingress["metadata"]["annotations"][format!("nginx.ingress.kubernetes.io/{name}")] = value.into();
    }
    if random.u8(..3) == 0 && !host.is_empty() {
        let names = [host, "b.example.com", &format!("www.{}", host.trim_start_matches("*."))];
        ingress["spec"]["tls"] = json!([{"hosts": names, "secretName": host.replace("*", "wild")}]);
    }
    if random.u8(..5) == 0 {
        ingress["spec"]["defaultBackend"] = backend(random);
    }
    ingress
}

fn world_of(ingresses: &[Json]) -> World {
    let mut world = World::new(
        Options {
            from_files: true,
            ..Options::default()
        },
        Vec::new(),
    );
    for ingress in ingresses {
        world.add(Document::without_lines("", ingress.clone()));
    }
    compiled(&mut world).unwrap();
    world
}

fn any_request(random: &mut Rng) -> Request {
    let host = pick(
        random,
        &[
            "a.example.com",
            "a.example.com",
            "b.example.com",
            "c.example.com",
            "www.a.example.com",
            "other.test",
        ],
    );
    let path =
        String::from_iter((0..random.usize(..5)).map(|_| pick(random, &["a", "a", "b", "A", "/", "/", ".", "x"])));
    requests::request(
        &http::Method::GET,
        &format!("{}://{host}/{path}", pick(random, &["http", "https"])),
        &[],
    )
    .unwrap()
}

#[test]
fn each_step_of_a_hand_over_leaves_every_answer_as_it_was() {
    let (mut converted, mut staying) = (0, 0);
    for seed in (0..100).chain(RARE_SEEDS) {
        let random = &mut Rng::with_seed(seed);
        let ingresses = Vec::from_iter((0..random.usize(1..5)).map(|index| any_ingress(random, index)));
        let mut conversion = convert(&mut world_of(&ingresses), &Wanted::default(), &|_| {}).unwrap();
        converted += conversion.converted.len();
        staying += conversion.staying.len();

        let mut world = world_of(&ingresses);
        stand_ins::add(&mut world).unwrap();
        let before = assume::with_pods(&mut world, Assume::Everywhere).unwrap();
        for object in conversion.objects() {
            world.add(Document::without_lines("", object.clone()));
        }
        random.shuffle(&mut conversion.replaced);
        let mut observer = Observer::default();
        for gone in [None].into_iter().chain(conversion.replaced.iter().map(Some)) {
            if let Some(key) = gone {
                world.compiler.apply(Event::Deleted(Kind::Ingress, key.clone()));
            }
            let now = compiled(&mut world).unwrap();
            for request in (0..25).map(|_| any_request(random)) {
                let [was, is] = [&before, &now].map(|snapshot| observer.observe(snapshot, &request));
                let differing = Vec::from_iter(
                    was.iter()
                        .filter(|(aspect, seen)| is.get(*aspect) != Some(seen))
                        .map(|(aspect, _)| aspect),
                );
                assert!(
                    was == is,
                    "seed {seed}, without {gone:?}, {}: {differing:?}\n{}",
                    request.url,
                    json!(ingresses)
                );
            }
        }
    }
    assert!(
        converted > 9 * staying,
        "{converted} hosts were converted, and {staying} stayed"
    );
}
