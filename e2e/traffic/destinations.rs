//! `deniedUpstreamCIDRs`. Every destination here is the test's own listener, in a network with no way out.

use serde_json::json;

use super::{annotated, url};
use crate::support::*;

#[test]
fn a_tenant_cannot_name_a_denied_address() {
    in_private_network(|| {
        let pod = Backend::named("web");
        let local = Backend::replying_at(([127, 0, 0, 1], 0).into(), |_| Reply::ok("from local"));
        let port = local.address.port();
        let mut site = Site::serving(&[&pod])
            .with(Ingress::new("external").to(&format!("external:{port}")))
            .start();
        for (name, in_url) in [
            ("127.0.0.1", "127.0.0.1"),
            ("localhost", "localhost"),
            ("::ffff:127.0.0.1", "[::ffff:127.0.0.1]"),
        ] {
            let spec = json!({"spec": {"type": "ExternalName", "externalName": name}});
            site.apply_all([
                objects::object("v1", "Service", "external", spec),
                annotated(
                    "app",
                    &[("mirror-target", &format!("http://{in_url}:{port}$request_uri"))],
                )
                .into(),
                objects::proxy_config("default", json!({"deniedUpstreamCIDRs": ["127.0.0.0/8"]})),
            ]);
            assert_eq!(site.status("http://external.example.com/denied"), 503, "{name}");
            assert_eq!(site.get(&url("/denied")).text(), "from web");

            site.configure(json!({}));
            let before = local.requests();
            assert_eq!(
                site.get("http://external.example.com/allowed").text(),
                "from local",
                "{name}"
            );
            assert_eq!(site.get(&url("/allowed")).text(), "from web");
            wait_until("the mirror has its copy", || local.requests() >= before + 2);
        }
        assert!(local.received().iter().all(|request| request.target() == "/allowed"));
        site.wait_for_log(&["deniedUpstreamCIDRs"]);

        site.configure(json!({"deniedUpstreamCIDRs": ["198.18.0.0/15"]}));
        assert_eq!(
            site.status(APP),
            200,
            "the endpoints of a Service are not subject to it"
        );
    });
}
