//! Allow lists, deny lists and blocked clients.

use serde_json::json;

use crate::support::*;

const PEERS: [&str; 2] = ["127.0.1.1", "127.0.2.1"];

fn statuses(site: &Site) -> [u16; 2] {
    PEERS.map(|peer| site.request(APP).from(peer).status())
}

#[test]
fn an_annotation_replaces_the_global_list() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"whitelistSourceRange": ["127.0.1.0/24"]}));
    assert_eq!(statuses(&site), [200, 403]);
    for key in ["allowlist-source-range", "whitelist-source-range"] {
        site.annotate(&[(key, PEERS[1])]);
        assert_eq!(statuses(&site), [403, 200], "{key}");
    }
    site.annotate(&[]);
    site.configure(json!({"denylistSourceRange": ["127.0.1.0/24"]}));
    assert_eq!(statuses(&site), [403, 200]);
    site.annotate(&[("denylist-source-range", PEERS[1])]);
    assert_eq!(statuses(&site), [200, 403]);
}

#[test]
fn a_list_that_does_not_parse_closes_its_route_alone() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).with(Ingress::new("other")).start();
    for key in ["allowlist-source-range", "denylist-source-range"] {
        for value in ["127.0.0.0/33", "127.0.0.0/8,", "everyone"] {
            site.annotate(&[(key, value)]);
            assert_eq!(statuses(&site), [503, 503], "{key}: {value}");
        }
        site.wait_for_log(&["app/app", key, "closed"]);
    }
    assert_eq!(site.status("http://other.example.com/"), 200);
}

#[test]
fn blocked_ranges_hold_beside_an_allow_list() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.configure(json!({"blockCIDRs": ["127.0.1.0/24"]}));
    assert_eq!(statuses(&site), [403, 200]);
    site.annotate(&[("allowlist-source-range", "127.0.0.0/8")]);
    assert_eq!(statuses(&site), [403, 200]);
}

#[test]
fn agents_and_referers_are_blocked_by_text_or_pattern() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let rules = ["exact", "~^Cased", "~*anycase"];
    for (spec, header) in [
        (json!({"blockUserAgents": rules}), "User-Agent"),
        (json!({"blockReferers": rules}), "Referer"),
    ] {
        site.configure(spec);
        let status = |value| site.request(APP).header(header, value).status();
        assert_eq!(
            ["exact", "EXACT", "Cased/1", "an AnyCase bot"].map(status),
            [403; 4],
            "{header}"
        );
        assert_eq!(["exactly", "cased/1"].map(status), [200; 2], "{header}");
        assert_eq!(site.status(APP), 200);
    }
}

#[test]
fn the_strategy_chooses_the_address_for_allow_lists() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let (three, six) = ("203.0.113.7, 198.51.100.4, 10.0.0.2", "2001:db8:1:2:3:4:5:6, 10.0.0.2");
    for (chain, strategy, chosen) in [
        (three, json!({}), Some(PEERS[0])),
        (three, json!({"depth": 2}), Some("198.51.100.4")),
        ("203.0.113.7", json!({"depth": 2}), None),
        ("203.0.113.7:4711", json!({"depth": 1}), Some("203.0.113.7")),
        ("unknown", json!({"depth": 1}), None),
        (
            three,
            json!({"excludedIPs": ["10.0.0.0/8", "198.51.100.4"]}),
            Some("203.0.113.7"),
        ),
        ("10.0.0.1, 10.0.0.2", json!({"excludedIPs": ["10.0.0.0/8"]}), None),
        (
            three,
            json!({"depth": 1, "excludedIPs": ["10.0.0.2"]}),
            Some("10.0.0.2"),
        ),
        (six, json!({"depth": 2, "ipv6Subnet": 64}), Some("2001:db8:1:2::")),
        (
            six,
            json!({"excludedIPs": ["10.0.0.2"], "ipv6Subnet": 64}),
            Some("2001:db8:1:2:3:4:5:6"),
        ),
    ] {
        let allowed = chosen.map_or(vec!["0.0.0.0/0", "::/0"], |address| vec![address]);
        site.configure(json!({
            "ipAllowListStrategy": strategy, "proxyRealIPCIDR": [PEERS[0]], "whitelistSourceRange": allowed,
        }));
        let one_line = site.request(APP).header("X-Forwarded-For", chain);
        let many_lines = chain
            .split(", ")
            .fold(site.request(APP), |request, hop| request.header("X-Forwarded-For", hop));
        for request in [one_line, many_lines] {
            let expected = [if chosen.is_some() { 200 } else { 403 }, 403];
            assert_eq!(
                PEERS.map(|peer| request.clone().from(peer).status()),
                expected,
                "{chain} with {strategy}"
            );
        }
    }
}

#[test]
fn the_strategy_leaves_deny_lists_alone() {
    let pod = Backend::named("web");
    let spec = json!({"ipAllowListStrategy": {"depth": 1}, "proxyRealIPCIDR": PEERS, "denylistSourceRange": [PEERS[0], "10.0.0.1"]});
    let site = Site::serving(&[&pod]).spec(spec).start();
    assert_eq!(
        PEERS.map(|peer| site
            .request(APP)
            .from(peer)
            .header("X-Forwarded-For", "10.0.0.1")
            .status()),
        [403, 200]
    );
}

#[test]
fn no_spelling_of_a_path_passes_the_guard() {
    const PIECES: [&str; 16] = [
        "/", "/", "/", "//", "admin", "admin", "%61dmin", "x", ".", "..", "%2e", "%2E%2e", "%2f", "%252f", ";", "?",
    ];
    let (open, guarded) = (Backend::named("web"), Backend::named("admin"));
    let admin = Ingress::new("admin")
        .host("app.example.com")
        .paths(&[("/admin", "Prefix", "admin")]);
    let admin = admin.annotation("allowlist-source-range", PEERS[0]);
    let site = Site::serving(&[&open])
        .service("admin", &[&guarded])
        .with(admin)
        .start();
    let (mut random, mut refused) = (fastrand::Rng::with_seed(4), 0);
    for _ in 0..400 {
        let path: String = (0..random.usize(1..7))
            .map(|_| PIECES[random.usize(..PIECES.len())])
            .collect();
        let [insider, outsider] = PEERS.map(|peer| site.request(&format!("{APP}{path}")).from(peer).send());
        assert_eq!(outsider.status() == 403, insider.text() == "from admin", "/{path}");
        refused += usize::from(outsider.status() == 403);
    }
    assert!(refused > 10);
    assert_eq!(guarded.requests(), refused);
}
