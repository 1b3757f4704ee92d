//! `valid_referers`, beside a real nginx.

use super::*;
use crate::support::{Nginx, Request};

const GUARD: &str = "if ($invalid_referer) { return 403; } return 204;";

#[test]
fn referers_are_judged_as_in_nginx() {
    let referers = [
        "",
        "android-app://shop",
        "http://a.b",
        "http://app.example.com",
        "HTTPS://APP.example.com:8443/x",
        "https://alias.example.net/",
        "https://app.example.com.evil.test/",
        "https://a.b.partner.test/",
        "https://partner.test/",
        "https://gallery.test/pictures/1",
        "https://gallery.test/other",
        "https://www.search.test/?q=",
        "https://evil.test/.search.",
    ];
    let mut site = site_with(&echoing(), &[]);
    for list in [
        "none blocked server_names",
        "none gallery.test",
        "server_names *.example.com/w/",
        "*.partner.test gallery.test/pictures/",
        ".partner.test; valid_referers gallery.* none",
        r"~\.SEARCH\.",
    ] {
        let snippet = format!("valid_referers {list};");
        let nginx = Nginx::start(|address| {
            format!("server {{ listen {address}; server_name app.example.com *.example.net; {snippet} {GUARD} }}")
        });
        site.annotate(&[(SERVER, &snippet), (LOCATION, GUARD), ("server-alias", "*.example.net")]);
        for referer in referers {
            let [ours, theirs] = [site.http, nginx.address].map(|proxy| match referer {
                "" => Request::new(proxy, APP).status(),
                _ => Request::new(proxy, APP).header("Referer", referer).status(),
            });
            assert_eq!(ours, theirs, "{referer} under {list}");
        }
    }
}

#[test]
fn a_location_with_a_list_of_its_own_inherits_none() {
    let own = format!("valid_referers own.test; {GUARD}");
    let site = site_with(&echoing(), &[(SERVER, "valid_referers host.test;"), (LOCATION, &own)]);
    let status = |referer| site.request(APP).header("Referer", referer).status();
    assert_eq!(["http://own.test/", "http://host.test/"].map(status), [204, 403]);
}
