//! `httpsRedirectPort`, for TLS that ends on a load balancer.

use std::net::{SocketAddr, TcpStream};

use serde_json::json;

use crate::support::*;

#[test]
fn the_port_redirects_everything_and_follows_the_proxy_config() {
    // The port's number is fixed, so the test has a network of its own.
    in_private_network(|| {
        let (pod, port) = (Backend::named("web"), SocketAddr::from(([127, 0, 0, 1], 2443)));
        let mut site = Site::serving(&[&pod])
            .spec(json!({"httpsRedirectPort": 2443, "useForwardedHeaders": true}))
            .start();
        for (url, location) in [
            (
                "http://app.example.com:2443/a//b?c=%0d",
                "https://app.example.com/a//b?c=%0d",
            ),
            ("http://unknown.test/healthz", "https://unknown.test/healthz"),
        ] {
            let answer = Request::new(port, url)
                .header("X-Forwarded-Proto", "https")
                .post("a")
                .send();
            assert_eq!((answer.status(), answer.header("location")), (308, Some(location)));
        }
        assert_eq!(site.status(APP), 200);
        assert_eq!(pod.last().body.len(), 0);

        site.configure(json!({"httpsRedirectPort": 2443, "httpsRedirectPortCode": 301, "useProxyProtocol": true}));
        let proxied = Request::new(port, APP).preamble("PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\n");
        assert_eq!(proxied.status(), 301);

        site.configure(json!({}));
        wait_until("the port is closed", || TcpStream::connect(port).is_err());
    });
}
