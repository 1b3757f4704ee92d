//! Adding a refused Ingress closes its own guarded paths, and changes no other answer.

use fastrand::Rng;

use super::*;
use crate::model::reason::Reason;

const HOSTS: [&str; 4] = ["a.example.com", "b.example.com", "*.example.com", ""];
const ASKED: [&str; 5] = [
    "a.example.com",
    "b.example.com",
    "www.a.example.com",
    "c.example.com",
    "example.org",
];
const PATHS: [&str; 5] = ["/", "/x", "/x/", "/x/y", "/z"];
const TARGETS: [&str; 12] = [
    "/",
    "/x",
    "/X",
    "/x/",
    "/xx",
    "/x/a.php",
    "/x/y",
    "/x/y/a.php",
    "/z/a",
    "/old/a",
    "/go/x/y",
    "/a.php",
];
const PASS: &str = "proxy_pass http://upstream_balancer;";
const GUARD: (&str, &str) = ("allowlist-source-range", "10.0.0.0/8");
const FAULT: (&str, &str) = ("client-body-buffer-size", "bogus");

fn neighbour(random: &mut Rng, number: usize) -> Json {
    let nested = format!(r"location ~ \.php$ {{ {PASS} location ~ /y/ {{ {PASS} }} }}");
    let habits = [
        ("configuration-snippet", nested.as_str()),
        ("configuration-snippet", "return 301 https://new.example.com/$1;"),
        ("configuration-snippet", "rewrite ^/go(/.*) $1 last;"),
        ("configuration-snippet", "error_page 503 = /a.php;"),
        ("server-snippet", r"location ~ \.php$ { proxy_pass http://192.0.2.7; }"),
        ("server-snippet", "location /x { return 200 $server_name; }"),
        ("use-regex", "true"),
        ("rewrite-target", "/new/$1"),
        ("server-alias", r"~^c\."),
        ("server-alias", "b.example.com"),
        ("from-to-www-redirect", "true"),
    ];
    let annotations: Vec<_> = (0..random.usize(..3)).map(|_| pick(random, &habits)).collect();
    let path = match random.u8(..4) {
        0 => [pick(random, &HOSTS), "/old/(.*)", "ImplementationSpecific", "web"],
        _ => [
            pick(random, &HOSTS),
            pick(random, &PATHS),
            pick(random, &["Prefix", "Prefix", "Exact"]),
            "web",
        ],
    };
    ingress(&format!("a/neighbour-{number}"), random.u32(..9), &[path], &annotations)
}

/// All that a client or a backend can tell of how a request was routed.
#[derive(Debug, PartialEq)]
struct Answer {
    host: String,
    outcome: Result<String, LocalReply>,
}

/// Also returns the path that the request had at its end, and the Ingress and path of its route.
fn answer(snapshot: &Arc<Snapshot>, host: &str, target: &str) -> (Answer, String, Option<[String; 2]>) {
    let mut exchange = exchange(snapshot, host, target).unwrap();
    let mut routed = exchange.route_request(None);
    if let Some(of_page) = routed.as_ref().err().and_then(|reply| exchange.enter_error_page(reply)) {
        routed = of_page;
    }
    let outcome = routed.and_then(|()| match exchange.route.proxies_to() {
        None | Some(Destination::DefaultBackend(_)) => Err(Reason::NoDefaultBackend.into()),
        Some(destination) => Ok(format!("{destination:?} {:?}", exchange.upstream_target())),
    });
    let origin = exchange
        .origin
        .as_ref()
        .map(|origin| [origin.name().to_owned(), origin.path.clone()]);
    let path = String::from_utf8(exchange.path().to_vec()).unwrap();
    (
        Answer {
            host: exchange.host.name.to_string(),
            outcome,
        },
        path,
        origin,
    )
}

/// Whether a rule stands for this request, as Kubernetes defines it.
fn covers([host, path, kind, _]: [&str; 4], name: &str, asked: &str) -> bool {
    let is_host = host.is_empty() || host == name || wildcard_above(name).is_some_and(|above| above == host);
    let below = asked.strip_prefix(path.trim_end_matches('/'));
    is_host
        && if kind == "Exact" {
            asked == path
        } else {
            below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        }
}

#[test]
fn a_refused_ingress_closes_its_own_guarded_paths_and_changes_no_other_answer() {
    let spec = json!({"allowSnippetAnnotations": true});
    let (mut closed, mut kept) = (0, 0);
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let neighbours: Vec<_> = (0..random.usize(1..5))
            .map(|number| neighbour(&mut random, number))
            .collect();
        let rule = [
            pick(&mut random, &HOSTS),
            pick(&mut random, &PATHS),
            pick(&mut random, &["Prefix", "Exact"]),
            "admin",
        ];
        let age = random.u32(..9);
        let with = |annotations: &[(&str, &str)]| {
            let added = ingress("a/added", age, &[rule], annotations);
            snapshot(&compiled(&[&neighbours[..], &[added]].concat(), spec.clone()))
        };
        let without = snapshot(&compiled(&neighbours, spec.clone()));
        let (guarded, unguarded, accepted) = (with(&[GUARD, FAULT]), with(&[FAULT]), with(&[GUARD]));

        for (host, target) in ASKED.into_iter().flat_map(|host| TARGETS.map(|target| (host, target))) {
            let case = format!("seed {seed}: {host}{target} with {rule:?}");
            let (before, ..) = answer(&without, host, target);
            assert_eq!(answer(&unguarded, host, target).0, before, "{case}");

            let (after, last_path, _) = answer(&guarded, host, target);
            if after != before {
                assert_eq!(
                    after,
                    Answer {
                        outcome: Err(Reason::PathFenced.into()),
                        ..before
                    },
                    "{case}"
                );
                // An alias has the paths of its host.
                let is_own = [host, &after.host]
                    .iter()
                    .any(|name| covers(rule, name, &last_path.to_lowercase()));
                assert!(is_own, "{case} is not its path");
            }
            let (_, _, winner) = answer(&accepted, host, target);
            if covers(rule, host, target) && winner.is_some_and(|winner| winner == ["added", rule[1]]) {
                assert!(after.outcome.is_err(), "{case} is served without its guard: {after:?}");
            }
            let is_fenced = after.outcome == Err(Reason::PathFenced.into());
            (closed, kept) = (
                closed + usize::from(is_fenced),
                kept + usize::from(after.outcome.is_ok()),
            );
        }
    }
    assert!(closed > 150 && kept > 500, "{closed} closed and {kept} served");
}

#[test]
fn a_server_snippet_keeps_only_the_locations_that_are_more_specific() {
    let host = "a.example.com";
    let snippet =
        r"location ~ \.php$ { return 200; } location /admin/open { return 200; } location /adm { return 200; }";
    let open = ingress(
        "a/open",
        0,
        &[[host, "/", "Prefix", "web"]],
        &[("server-snippet", snippet)],
    );
    let refused = ingress("a/admin", 1, &[[host, "/admin", "Prefix", "admin"]], &[GUARD, FAULT]);
    let snapshot = snapshot(&compiled(&[open, refused], json!({"allowSnippetAnnotations": true})));
    for (target, status) in [
        ("/a.php", 200),
        ("/admin/a.php", 503),
        ("/admin/open", 200),
        ("/admin/a", 503),
        ("/admit", 200),
    ] {
        assert_eq!(outcome(&snapshot, host, target), Err(status), "{target}");
    }
}
