//! Names in a pod, whose `resolv.conf` has a search list and `ndots:5`.

use std::net::Ipv4Addr;

use serde_json::json;

use crate::endpoints::external;
use crate::support::dns::{Health, OUTSIDE};
use crate::support::*;

const INSIDE: Ipv4Addr = Ipv4Addr::new(198, 18, 255, 2);
const KEEPS: &str = "keeps its last addresses";

/// The Services `web.dev` and `web.shop`, and a host for every name outside.
fn world() -> (Dns, [Backend; 2]) {
    let dns = Dns::start();
    dns.name("web.dev.svc.cluster.local", INSIDE);
    dns.name("web.shop.svc.cluster.local", INSIDE);
    let hosts = [(INSIDE, "inside"), (OUTSIDE, "outside")];
    (
        dns,
        hosts.map(|(address, name)| Backend::replying_at((address, 80).into(), move |_| Reply::ok(name))),
    )
}

fn start(name: &str) -> Site {
    let spec = json!({"allowSnippetAnnotations": true});
    Site::serving(&[])
        .with(external(name, 80))
        .spec(spec)
        .flag("--workers=1")
        .start()
}

#[test]
fn a_short_name_is_the_clusters_unless_nginx_would_resolve_it_as_written() {
    in_private_network(|| {
        let (dns, _hosts) = world();
        let mut site = start("web.dev");
        dns.name("a.b.c.d.e.dev.cluster.local", INSIDE);
        for (name, answer) in [
            ("web.dev", "inside"),
            ("web.shop.svc", "inside"),
            ("web.dev.svc.cluster.local", "inside"),
            ("web.dev.", "outside"),
            ("a.b.c.d.e.dev", "outside"),
            ("new.dev", "outside"),
        ] {
            site.apply(external(name, 80));
            assert_eq!(site.get(APP).text(), answer, "{name}");
        }
        dns.name("new.dev.svc.cluster.local", INSIDE);
        wait_until("a Service that comes later wins", || site.get(APP).text() == "inside");

        for (url, answer) in [
            ("web.dev", "inside"),
            ("web.dev$request_uri", "outside"),
            ("web.shop.svc$request_uri", "inside"),
        ] {
            site.annotate(&[(
                "server-snippet",
                &format!("location /passed {{ proxy_pass http://{url}; }}"),
            )]);
            assert_eq!(site.get(&format!("{APP}passed")).text(), answer, "{url}");
        }
    });
}

#[test]
fn an_outage_outside_the_cluster_costs_no_name_its_address() {
    in_private_network(|| {
        let (dns, _hosts) = world();
        let mut site = start("api.example.net");
        assert_eq!(site.get(APP).text(), "outside");
        dns.set_health_apart(Health::Answering, Health::Failing);
        let traffic = Traffic::start(&site.request(APP));
        site.wait_for_log(&[KEEPS, "api.example.net"]);

        dns.set_health_apart(Health::Answering, Health::Silent);
        site.apply(external("web.shop.svc", 80));
        assert_eq!(site.get(APP).text(), "inside");
        traffic.assert_unharmed();
        site.annotate(&[("auth-url", "http://web.dev.svc/")]);
        assert_eq!(site.get(APP).text(), "inside");
    });
}

#[test]
fn an_outage_inside_the_cluster_sends_nothing_to_a_namesake_outside() {
    in_private_network(|| {
        let (dns, [_inside, outside]) = world();
        let mut site = start("web.dev");
        for (name, health) in [("web.dev", Health::Failing), ("web.shop", Health::Silent)] {
            dns.set_health(Health::Answering);
            site.apply(external(name, 80));
            assert_eq!(site.get(APP).text(), "inside");
            dns.set_health_apart(health, Health::Answering);
            let traffic = Traffic::start(&site.request(APP));
            site.wait_for_log(&[KEEPS, name]);
            traffic.assert_unharmed();
        }
        assert_eq!(outside.requests(), 0);
    });
}
