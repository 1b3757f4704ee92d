//! A host belongs to one namespace, unless `hostOwners` says otherwise.

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::base::diagnostic::Verdict;
use crate::base::object::Kind;
use crate::compile::state::records::RecordId;
use crate::ingress::classes::Selection;

const HOST: &str = "shop.example.com";
const A: Result<&str, u16> = Ok("a-web-80");
const B: Result<&str, u16> = Ok("b-web-80");

fn on(key: &str, age: u32, host: &str, annotations: &[(&str, &str)]) -> Json {
    ingress(key, age, &[[host, "/", "Prefix", "web"]], annotations)
}

#[track_caller]
fn assert_reaches(compiler: &Compiler, host: &str, expected: Result<&str, u16>) {
    assert_eq!(
        outcome(&snapshot(compiler), host, "/"),
        expected.map(String::from),
        "{host}"
    );
}

fn applied(ingress: Json) -> Event {
    Event::Applied(Object::Ingress(typed(ingress)))
}

fn namespace(name: &str, is_terminating: bool) -> Event {
    Event::Applied(super::namespace(name, is_terminating))
}

fn minute(minute: i64) -> Event {
    Event::Clock(Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute))
}

/// A replica in a cluster that has started with these Ingresses.
fn replica(ingresses: &[Json]) -> Compiler {
    let mut compiler = compiled(ingresses, json!({}));
    compiler.options.remembers_claims = true;
    apply(&mut compiler, [namespace("a", false), namespace("b", false)]);
    compiler
}

#[test]
fn another_namespace_adds_nothing_to_a_host_and_closes_nothing_there() {
    let spec = json!({"allowSnippetAnnotations": true, "enableSSLPassthrough": true});
    let owner = on("a/shop", 0, HOST, &[]);
    let alone = format!(
        "{:?}",
        compiled(std::slice::from_ref(&owner), spec.clone())
            .draft
            .table
            .hosts
            .get(HOST)
    );
    for annotations in [
        &[][..],
        &[("use-regex", "true")],
        &[("canary", "true"), ("canary-weight", "100")],
        &[("server-alias", "alias.example.com")],
        &[("server-snippet", "return 418;")],
        &[("auth-tls-secret", "b/missing")],
        &[("ssl-passthrough", "true")],
        &[("ssl-ciphers", "ECDHE-RSA-AES128-GCM-SHA256")],
        &[("app-root", "/login")],
        &[("from-to-www-redirect", "true")],
        &[("allowlist-source-range", "10.0.0.0/8"), ("limit-rps", "many")],
    ] {
        let paths = [[HOST, "/", "Prefix", "admin"], [HOST, "/login", "Prefix", "admin"]];
        let mut rival = ingress("b/rival", 1, &paths, annotations);
        rival["spec"]["tls"] = json!([{"hosts": [HOST]}]);
        let compiler = compiled(&[owner.clone(), rival], spec.clone());
        assert_eq!(
            format!("{:?}", compiler.draft.table.hosts.get(HOST)),
            alone,
            "{annotations:?}"
        );
        assert_reaches(&compiler, HOST, A);
        assert_reaches(&compiler, "alias.example.com", Err(404));
        assert!(
            compiler.draft.table.passthrough.is_empty() && compiler.draft.table.redirects.is_empty(),
            "{annotations:?}"
        );
        assert_eq!(compiler.verdict_counts(), [1, 0, 0, 1], "{annotations:?}");
    }
}

#[test]
fn the_rules_without_a_host_are_one_host_and_a_wildcard_covers_no_name() {
    let hostless = ingress(
        "b/hostless",
        2,
        &[["", "/b", "Prefix", "web"], [HOST, "/", "Prefix", "web"]],
        &[],
    );
    let compiler = compiled(
        &[on("a/all", 0, "", &[]), on("a/wild", 1, "*.example.com", &[]), hostless],
        json!({}),
    );
    assert_eq!(
        outcome(&snapshot(&compiler), "example.org", "/b"),
        Ok("a-web-80".into())
    );
    assert_reaches(&compiler, HOST, B);
    let report = compiler.ingress(&Key::new("b", "hostless")).unwrap();
    assert_eq!(report.verdict, Verdict::Closed);
    assert!(
        report.diagnostics[0]
            .fix
            .contains(r#"{hosts: ["_"], namespaces: ["a", "b"]}"#),
        "{report:?}"
    );
}

#[test]
fn no_alias_or_redirect_takes_a_name_of_another_namespace() {
    let spec = json!({"hostOwners": [{"hosts": ["*.example.net"], "namespaces": ["a"]}]});
    for alias in [
        "*.example.com,*.example.net",
        "*.com,*.net",
        "x.*",
        "~^x",
        "x.example.net",
    ] {
        let rival = on("b/rival", 0, "rival.example.org", &[("server-alias", alias)]);
        let compiler = compiled(&[rival, on("a/wild", 1, "*.example.com", &[])], spec.clone());
        assert_reaches(&compiler, "x.example.com", A);
        assert_reaches(&compiler, "x.example.net", Err(404));
    }
    let www = [("from-to-www-redirect", "true")];
    let compiler = compiled(
        &[
            on("a/shop", 0, HOST, &www),
            on("b/rival", 1, &format!("www.www.{HOST}"), &www),
        ],
        json!({}),
    );
    let redirect = format!("{:?}", compiler.draft.table.host(&format!("www.{HOST}")).base.script);
    let alone = compiled(&[on("a/shop", 0, HOST, &www)], json!({}));
    assert_eq!(
        redirect,
        format!("{:?}", alone.draft.table.host(&format!("www.{HOST}")).base.script)
    );

    // A name that is served as an alias is claimed too.
    let mut running = replica(&[on("a/shop", 1, HOST, &[("server-alias", "store.example.com")])]);
    apply(&mut running, [applied(on("b/rival", 0, "store.example.com", &[]))]);
    assert_reaches(&running, "store.example.com", A);
}

#[test]
fn a_wildcard_of_another_namespace_lends_its_certificate_only_under_a_grant() {
    let mut wildcard = on("b/wild", 0, "*.example.com", &[]);
    wildcard["spec"]["tls"] = json!([{"hosts": ["*.example.com"]}]);
    let ingresses = [wildcard, on("a/shop", 1, HOST, &[])];
    let compiler = compiled(&ingresses, json!({}));
    assert!(
        compiler.draft.table.certificate(HOST).is_none() && compiler.draft.table.certificate("x.example.com").is_some()
    );
    let granted = compiled(&ingresses, json!({"hostOwners": compiler.missing_host_owners()}));
    assert!(granted.draft.table.certificate(HOST).is_some());

    let warnings = |compiler: &Compiler| compiler.ingress(&Key::new("a", "shop")).unwrap().diagnostics;
    assert_eq!(warnings(&granted), []);
    let mut running = replica(&ingresses[1..]);
    apply(&mut running, [applied(ingresses[0].clone())]);
    assert!(
        warnings(&running)[0]
            .fix
            .contains(r#"{hosts: ["shop.example.com"], namespaces: ["a", "b"]}"#)
    );
    apply(&mut running, [Event::Deleted(Kind::Ingress, Key::new("b", "wild"))]);
    assert_eq!(warnings(&running), []);
}

#[test]
fn an_ingress_that_is_kept_out_of_a_host_claims_none_of_its_other_names() {
    let names = [("from-to-www-redirect", "true"), ("server-alias", "a.example.com")];
    for name in ["www.shop.example.com", "a.example.com"] {
        let mut running = replica(&[on("a/shop", 0, HOST, &[]), on("b/rival", 1, HOST, &names)]);
        apply(&mut running, [applied(on("a/later", 2, name, &[]))]);
        assert_reaches(&running, name, A);
    }

    // Once it has the host, it has those names too.
    let mut running = replica(&[on("a/shop", 0, HOST, &[]), on("b/rival", 1, HOST, &names)]);
    apply(&mut running, [namespace("a", true)]);
    assert!(!running.draft.table.owners.admits("a.example.com", "c"));
}

#[test]
fn the_missing_entries_let_a_wildcard_alias_keep_its_names_under_a_wildcard_host() {
    for (alias, is_needed) in [
        ("x.example.*", true),
        ("x.*", true),
        ("*.com", true),
        ("x.other.*", false),
    ] {
        let aliased = on("b/aliased", 1, "example.org", &[("server-alias", alias)]);
        let ingresses = [on("a/wild", 0, "*.example.com", &[]), aliased];
        let entries = compiled(&ingresses, json!({})).missing_host_owners();
        assert_eq!(!entries.is_empty(), is_needed, "{alias}");
        let granted = compiled(&ingresses, json!({"hostOwners": entries}));
        assert_reaches(&granted, "x.example.com", if is_needed { B } else { A });
    }
}

#[test]
fn no_advice_takes_the_hosts_of_a_third_namespace() {
    let advice = |host, annotations: &[(&str, &str)]| {
        let running = replica(&[on("a/first", 0, "*.example.com", &[("server-alias", "shop.*")])]);
        let review = running.review(&typed(on("b/second", 1, host, annotations)), None);
        review.denials.into_iter().chain(review.warnings).next().unwrap().fix
    };
    assert!(advice("*.example.com", &[]).contains("only along with the entries that `tidegate check` prints"));
    assert!(advice("example.org", &[("server-alias", "shop.*")]).contains("write each host in full"));
}

#[test]
fn a_canary_of_another_namespace_stays_on_the_host_that_is_shared() {
    let canary = on("b/canary", 1, HOST, &[("canary", "true"), ("canary-weight", "100")]);
    let ingresses = [
        on("a/shop", 0, HOST, &[]),
        on("a/private", 0, "private.example.com", &[]),
        canary,
    ];
    let compiler = compiled(
        &ingresses,
        json!({"hostOwners": [{"hosts": [HOST], "namespaces": ["a", "b"]}]}),
    );
    assert_reaches(&compiler, HOST, B);
    assert_reaches(&compiler, "private.example.com", A);
}

#[test]
fn a_claim_beats_age_and_outlasts_its_last_ingress_by_ten_minutes() {
    let mut running = replica(&[on("a/shop", 5, HOST, &[])]);
    apply(&mut running, [applied(on("b/older", 0, HOST, &[]))]);
    assert_reaches(&running, HOST, A);

    apply(
        &mut running,
        [minute(30), Event::Deleted(Kind::Ingress, Key::new("a", "shop"))],
    );
    let claims = record(&running, &RecordId::Claims("a".into())).unwrap();
    let mut later = compiled(&[on("b/older", 0, HOST, &[])], json!({}));
    apply(&mut later, [minute(35), claims]);
    for compiler in [&mut running, &mut later] {
        apply(compiler, [minute(39)]);
        assert_reaches(compiler, HOST, Err(404));
        let report = compiler.ingress(&Key::new("b", "older")).unwrap();
        assert!(
            report.diagnostics[0].cause.contains("until 1970-01-01T00:40:00Z"),
            "{report:?}"
        );
        apply(compiler, [minute(40)]);
        assert_reaches(compiler, HOST, B);
        assert_eq!(compiler.next_end_of_claim(), None);
    }
}

#[test]
fn a_refused_ingress_keeps_a_claim_and_begins_none() {
    let refused = on("a/shop", 0, HOST, &[("limit-rps", "many")]);
    assert_reaches(&replica(&[refused.clone(), on("b/rival", 1, HOST, &[])]), HOST, B);

    let mut running = replica(&[on("a/shop", 0, HOST, &[]), on("b/rival", 1, HOST, &[])]);
    apply(
        &mut running,
        [Event::Deleted(Kind::Ingress, Key::new("a", "shop")), applied(refused)],
    );
    apply(&mut running, [minute(60)]);
    assert_reaches(&running, HOST, Err(404));
}

#[test]
fn a_claim_ends_with_its_namespace_and_with_its_record() {
    let gone = || Event::Deleted(Kind::Ingress, Key::new("a", "shop"));
    let both = [on("a/shop", 0, HOST, &[]), on("b/rival", 1, HOST, &[])];
    let stored = record(&replica(&both), &RecordId::Claims("a".into())).unwrap();
    let Event::Record(name, _) = &stored else {
        panic!("no record")
    };
    let deleted = Event::Record(name.clone(), None);
    for steps in [
        vec![namespace("a", true)],
        vec![gone(), namespace("a", true)],
        vec![gone(), Event::Deleted(Kind::Namespace, Key::cluster_scoped("a"))],
        vec![gone(), deleted.clone()],
    ] {
        let mut running = replica(&both);
        apply(&mut running, [stored.clone()]);
        for step in steps {
            apply(&mut running, [step]);
        }
        assert_reaches(&running, HOST, B);
    }

    // A record that is deleted by mistake frees no host that is in use.
    let mut running = replica(&both[..1]);
    apply(&mut running, [stored.clone(), applied(on("b/older", 0, HOST, &[]))]);
    apply(&mut running, [deleted.clone()]);
    assert_reaches(&running, HOST, A);
    assert!(record(&running, &RecordId::Claims("a".into())) == Some(stored));
}

#[test]
fn an_older_ingress_that_waits_for_its_secret_at_the_start_gets_the_host() {
    let options = Options {
        remembers_claims: true,
        selection: Selection {
            without_class: true,
            ..Selection::default()
        },
        ..Options::default()
    };
    let mut compiler = Compiler::new(options);
    let mut ingresses = [
        on("a/shop", 0, HOST, &[("ssl-redirect", "false")]),
        on("b/rival", 1, HOST, &[]),
    ];
    ingresses[0]["spec"]["tls"] = json!([{"hosts": [HOST], "secretName": "slow"}]);
    for ingress in &mut ingresses {
        ingress["spec"]["ingressClassName"] = Json::Null;
    }
    apply(
        &mut compiler,
        ingresses
            .map(applied)
            .into_iter()
            .chain(service("a", "web", &[1]).map(Event::Applied)),
    );
    assert!(record(&compiler, &RecordId::Claims("b".into())).is_none());
    apply(&mut compiler, [Event::Deleted(Kind::Secret, Key::new("a", "slow"))]);
    assert_reaches(&compiler, HOST, A);
}

#[test]
fn an_ingress_on_its_way_out_yields_its_paths_in_the_webhook_too() {
    let mut deleted = on("a/old", 0, HOST, &[]);
    deleted["metadata"]["deletionTimestamp"] = "2026-02-01T00:00:00Z".into();
    let new = ingress("b/new", 1, &[[HOST, "/", "Prefix", "web"]], &[]);
    for (is_shared, event) in [
        (true, applied(deleted)),
        (true, namespace("a", true)),
        (false, namespace("a", true)),
    ] {
        let mut running = replica(&[on("a/old", 0, HOST, &[])]);
        apply(&mut running, is_shared.then(|| Event::Applied(config(shared_by_all()))));
        assert_eq!(running.review(&typed(new.clone()), None).denials.len(), 1);
        apply(&mut running, [event]);
        assert_reaches(&running, HOST, A);
        assert!(running.review(&typed(new.clone()), None).denials.is_empty());
        apply(&mut running, [applied(new.clone())]);
        assert_reaches(&running, HOST, B);
    }
}

#[test]
fn the_missing_entries_give_each_host_to_exactly_the_namespaces_that_use_it() {
    const HOSTS: [&str; 6] = [
        "*.example.com",
        "*.x.example.com",
        "x.example.com",
        "y.x.example.com",
        "example.org",
        "",
    ];
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let uses: Vec<_> = (0..7)
            .map(|_| (pick(&mut random, &["a", "b", "c"]), pick(&mut random, &HOSTS)))
            .collect();
        let ingresses: Vec<_> = uses
            .iter()
            .zip(0..)
            .map(|((namespace, host), n)| on(&format!("{namespace}/i{n}"), n, host, &[]))
            .collect();
        let entries = compiled(&ingresses, json!({})).missing_host_owners();
        let granted = compiled(&ingresses, json!({"hostOwners": entries}));
        for (namespace, (_, host)) in ["a", "b", "c"]
            .into_iter()
            .flat_map(|name| uses.iter().map(move |each| (name, each)))
        {
            let admitted = granted
                .draft
                .table
                .owners
                .admits(if host.is_empty() { "_" } else { host }, namespace);
            assert_eq!(
                admitted,
                uses.contains(&(namespace, host)),
                "seed {seed}: {namespace} on {host}"
            );
        }
        assert!(granted.missing_host_owners().is_empty(), "seed {seed}");
    }
}
