//! Which pods take traffic, and ExternalName Services.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::parity::pods::{OUTSIDE, Pods};
use crate::support::*;

pub fn external(name: &str, port: u16) -> Value {
    let spec = json!({"type": "ExternalName", "externalName": name, "ports": [{"port": 80, "targetPort": port}]});
    objects::object("v1", "Service", "web", json!({"spec": spec}))
}

#[test]
fn a_terminating_pod_serves_only_when_none_is_ready() {
    let (leaving, ready) = (Backend::named("leaving"), Backend::named("ready"));
    let terminating = |serving: Option<bool>| {
        objects::endpoint_slice(
            "web",
            0,
            &leaving,
            json!({"ready": false, "serving": serving, "terminating": true}),
        )
    };
    let mut site = Site::serving(&[&leaving, &ready]).with(terminating(Some(true))).start();
    assert_eq!([(); 4].map(|()| site.get(APP).text()), ["from ready"; 4]);
    site.delete("EndpointSlice", "web-1");
    assert_eq!(site.get(APP).text(), "from leaving");
    site.apply(terminating(Some(false)));
    assert_eq!(site.status(APP), 503);
    site.apply(terminating(None));
    assert_eq!(site.get(APP).text(), "from leaving");
}

#[test]
fn a_slice_of_names_leads_nowhere_even_if_they_look_like_addresses() {
    let (named, pod) = (Backend::named("named"), Backend::named("web"));
    let mut slice = objects::endpoint_slice("web", 0, &named, json!({"ready": true}));
    slice["addressType"] = json!("FQDN");
    let mut site = Site::serving(&[&named, &pod]).with(slice).start();
    assert_eq!([(); 4].map(|()| site.get(APP).text()), ["from web"; 4]);
    site.delete("EndpointSlice", "web-1");
    assert_eq!((site.status(APP), named.requests()), (503, 0));
    site.wait_for_log(&["app/web", "addressType FQDN"]);
}

#[test]
fn an_external_name_follows_dns_and_can_be_forbidden() {
    in_private_network(|| {
        let mut pods = Pods::start();
        let moved = "198.18.255.2".parse::<IpAddr>().unwrap();
        pods.listen(OUTSIDE, 80, "outside", 0);
        pods.listen(moved, 80, "moved", 0);
        let mut site = Site::serving(&[]).with(external("api.example.net", 80)).start();
        assert_eq!(site.get(APP).text(), "from outside");
        pods.name("api.example.net".to_owned(), moved);
        wait_until("the new address is used", || site.get(APP).text() == "from moved");

        site.configure(json!({"disableSvcExternalName": true}));
        assert_eq!(site.status(APP), 503);
    });
}

#[test]
fn an_external_name_may_have_only_an_ipv6_address() {
    in_private_network(|| {
        network::ip(&["addr", "add", "2001:db8::80/128", "dev", "lo", "nodad"]);
        let (mut pods, address) = (Pods::start(), "2001:db8::80".parse::<IpAddr>().unwrap());
        pods.listen(address, 80, "six", 0);
        pods.name("six.example.net".to_owned(), address);
        let mut site = Site::serving(&[]).with(external("six.example.net", 80)).start();
        assert_eq!(site.get(APP).text(), "from six");
        site.configure(json!({"disableIPv6DNS": true}));
        wait_until("the name has no address", || site.status(APP) >= 502);
    });
}

#[test]
fn an_external_name_cannot_lead_into_a_denied_range() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[])
        .with(external("127.0.0.1", pod.address.port()))
        .start();
    assert_eq!(site.get(APP).text(), "from web");
    site.configure(json!({"deniedUpstreamCIDRs": ["127.0.0.0/8"]}));
    assert_eq!((site.status(APP), pod.requests()), (503, 1));
    site.wait_for_log(&["deniedUpstreamCIDRs"]);
}
