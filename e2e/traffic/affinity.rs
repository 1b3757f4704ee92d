//! Cookie affinity.

use std::collections::BTreeSet;

use serde_json::json;

use super::{annotated, answers, cookie, numbered, url};
use crate::support::*;

const MODES: [&str; 2] = ["balanced", "persistent"];

fn sticky(mode: &str) -> Ingress {
    annotated("app", &[("affinity", "cookie"), ("affinity-mode", mode)])
}

/// A client that has had its first answer.
struct Session {
    cookie: String,
    pod: String,
}

impl Session {
    fn many(site: &Site) -> Vec<Self> {
        (0..60)
            .map(|_| site.get(APP))
            .map(|first| Self {
                cookie: cookie(&first),
                pod: first.text(),
            })
            .collect()
    }

    fn visit(&self, site: &Site) -> Message {
        site.request(APP)
            .header("Cookie", format!("before=1; {}; after=2", self.cookie))
            .send()
    }

    fn stays(&self, site: &Site) -> bool {
        let response = self.visit(site);
        response.text() == self.pod && response.header("set-cookie").is_none()
    }
}

#[test]
fn a_cookie_works_on_any_replica_and_after_a_restart() {
    let pods = numbered::<3>();
    for mode in MODES {
        let start = |pods: [&Backend; 3]| Site::serving(&pods).with(sticky(mode)).start();
        let first = start(pods.each_ref());
        let sessions = Session::many(&first);
        assert_eq!(
            sessions
                .iter()
                .map(|session| &session.pod)
                .collect::<BTreeSet<_>>()
                .len(),
            3,
            "{mode}"
        );
        assert!(sessions.iter().all(|session| session.stays(&first)), "{mode}");

        let second = start([&pods[2], &pods[0], &pods[1]]);
        assert!(sessions.iter().all(|session| session.stays(&second)), "{mode}");
        drop((first, second));
        let restarted = start(pods.each_ref());
        assert!(sessions.iter().all(|session| session.stays(&restarted)), "{mode}");
    }
}

#[test]
fn a_cookie_shows_no_address() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for mode in MODES {
        site.apply(sticky(mode));
        let cookie = cookie(&site.get(APP)).to_lowercase();
        for spelling in [
            "127.0.0.1",
            "7f000001",
            "2130706433",
            &hex::encode("127.0.0.1"),
            "mti3ljaumc4x",
        ] {
            assert!(!cookie.contains(spelling), "{cookie}");
        }
    }
}

#[test]
fn new_pods_take_over_sessions_only_in_balanced_mode() {
    let pods = numbered::<4>();
    let mut site = Site::serving(&[]).start();
    for mode in MODES {
        site.apply(sticky(mode));
        site.set_pods("web", &[&pods[0], &pods[1]]);
        let sessions = Session::many(&site);
        site.set_pods("web", &pods.each_ref());
        let moved: Vec<_> = sessions.iter().filter(|session| !session.stays(&site)).collect();
        assert_eq!(moved.is_empty(), mode == "persistent");
        assert!(moved.len() < sessions.len());
        assert!(
            moved
                .iter()
                .all(|session| ["from 2", "from 3"].contains(&&*session.visit(&site).text()))
        );
    }
}

#[test]
fn only_the_sessions_of_a_removed_pod_move_and_they_stick_again() {
    let pods = numbered::<3>();
    let mut site = Site::serving(&[]).start();
    for mode in MODES {
        site.apply(sticky(mode));
        site.set_pods("web", &pods.each_ref());
        let (orphans, others): (Vec<_>, Vec<_>) = Session::many(&site).into_iter().partition(|s| s.pod == "from 2");
        site.set_pods("web", &[&pods[0], &pods[1]]);
        assert!(others.iter().all(|session| session.stays(&site)), "{mode}");
        for orphan in orphans {
            let response = orphan.visit(&site);
            let cookie = response
                .header("set-cookie")
                .map_or(orphan.cookie, |_| cookie(&response));
            assert_ne!(response.text(), "from 2");
            assert!(
                Session {
                    cookie,
                    pod: response.text()
                }
                .stays(&site),
                "{mode}"
            );
        }
    }
}

#[test]
fn a_terminating_pod_keeps_its_sessions_and_gets_no_new_one() {
    let pods = numbered::<3>();
    let terminating = |serving| {
        objects::endpoint_slice(
            "web",
            0,
            &pods[0],
            json!({"ready": false, "serving": serving, "terminating": true}),
        )
    };
    let mut site = Site::serving(&[]).start();
    for mode in MODES {
        site.apply(sticky(mode));
        site.set_pods("web", &pods.each_ref());
        let before = Session::many(&site);
        assert!(before.iter().any(|session| session.pod == "from 0"));

        site.apply(terminating(true));
        assert!(before.iter().all(|session| session.stays(&site)), "{mode}");
        let during = Session::many(&site);
        assert!(
            during
                .iter()
                .all(|session| session.pod != "from 0" && session.stays(&site)),
            "{mode}"
        );

        site.apply(terminating(false));
        assert!(
            before
                .iter()
                .all(|session| ["from 1", "from 2"].contains(&&*session.visit(&site).text())),
            "{mode}"
        );
        assert!(during.iter().all(|session| session.stays(&site)), "{mode}");
    }
}

#[test]
fn a_failure_changes_the_cookie_only_when_asked_to() {
    let mut site = Site::serving(&[]).start();
    for mode in MODES {
        let [doomed, survivor] = numbered();
        site.apply(sticky(mode));
        site.set_pods("web", &[&doomed, &survivor]);
        let session = Session::many(&site)
            .into_iter()
            .find(|session| session.pod == "from 0")
            .unwrap();
        drop(doomed);
        assert!(
            Session {
                pod: "from 1".into(),
                cookie: session.cookie.clone()
            }
            .stays(&site),
            "{mode}"
        );
        assert!(
            Session::many(&site)
                .iter()
                .all(|new| new.pod == "from 1" && new.stays(&site)),
            "{mode}"
        );

        site.apply(sticky(mode).annotation("session-cookie-change-on-failure", "true"));
        let moved = Session {
            cookie: cookie(&session.visit(&site)),
            pod: "from 1".into(),
        };
        assert_ne!(moved.cookie, session.cookie);
        assert!(moved.stays(&site), "{mode}");
    }
}

#[test]
fn same_site_none_can_be_kept_from_browsers_that_refuse_it() {
    let pod = Backend::named("web");
    let none = sticky("balanced").annotation("session-cookie-samesite", "None");
    let mut site = Site::serving(&[&pod]).with(none.clone()).start();
    let is_marked = |site: &Site, agent: &str| {
        site.request(APP)
            .header("User-Agent", agent)
            .send()
            .header_has("set-cookie", "samesite=none")
    };
    assert!(is_marked(&site, "Chrome/65.0"));
    site.apply(none.clone().annotation("session-cookie-samesite", "none"));
    assert!(!is_marked(&site, "curl/8.5"));
    site.wait_for_log(&["WARN", "app/app", "session-cookie-samesite"]);
    site.apply(none.annotation("session-cookie-conditional-samesite-none", "true"));
    for (agent, marked) in [
        ("Chrome/65.0", false),
        ("(iPhone; CPU iPhone OS 12_4 like Mac OS X)", false),
        ("(iPad; CPU OS 12_1 like Mac OS X)", false),
        ("(Macintosh; Intel Mac OS X 10_14_6) Safari/605.1", false),
        ("(Macintosh; Intel Mac OS X 10_14_6) Chrome/120.0 Safari/537.36", true),
        ("curl/8.5", true),
    ] {
        assert_eq!(is_marked(&site, agent), marked, "{agent}");
    }
}

#[test]
fn the_cookie_has_the_path_of_its_rule_and_comes_with_errors_too() {
    let pod = Backend::always(Reply::status(500));
    let paths = [("/shop", "Prefix", "web"), ("/blog/", "Prefix", "web")];
    let site = Site::serving(&[&pod]).with(sticky("balanced").paths(&paths)).start();
    for (target, path) in [("/shop", "/shop"), ("/shop/cart", "/shop"), ("/blog/post", "/blog/")] {
        let response = site.get(&url(target));
        assert!(
            response.header_has("set-cookie", &format!("; path={path}; httponly")),
            "{response:?}"
        );
    }
}

#[test]
fn another_ingress_of_the_service_honours_the_cookie_and_sets_none() {
    let pods = numbered::<2>();
    let site = Site::serving(&pods.each_ref())
        .with(sticky("persistent"))
        .with(Ingress::new("other"))
        .start();
    let (first, other) = (site.get(APP), site.request("http://other.example.com/"));
    assert_eq!(other.send().header("set-cookie"), None);
    assert_eq!(answers(&other.header("Cookie", cookie(&first))), [first.text()]);
}

#[test]
fn affinity_beats_hashing_and_takes_over_the_cookies_of_ingress_nginx() {
    let pods = numbered::<2>();
    let app = sticky("balanced")
        .annotation("upstream-hash-by", "$request_uri")
        .annotation("load-balance", "ewma");
    let site = Site::serving(&pods.each_ref()).with(app).start();
    assert_eq!(answers(&site.request(APP)).len(), 2);
    let old = site.request(APP).header(
        "Cookie",
        format!("INGRESSCOOKIE=1700000000.123.45.67890|{}", "ab".repeat(16)),
    );
    assert_eq!(answers(&old).len(), 1);
}
