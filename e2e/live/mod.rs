//! What replicas serve now: the tables and the page.

mod browser;
mod cluster;
mod page;
mod tables;

use serde_json::json;

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=\"document.title='run'\"><b id=\"injected\">bold</b>";

/// A site with one Ingress of each kind of trouble, and with secrets that must not be shown. Each has `sesame` in it.
fn shop(pod: &Backend) -> SiteBuilder {
    let certificate = |name, hosts, expired| {
        objects::tls_secret(
            name,
            &pki::Order {
                name: "shop",
                hosts,
                expired,
                ..Default::default()
            }
            .issue(),
        )
    };
    let with_paths = Ingress::new("shop/web")
        .host("shop.example.com")
        .paths(&[("/", "Prefix", "web"), ("/cart", "Prefix", "cart")]);
    Site::builder()
        .spec(json!({"proxySetHeaders": {"X-Token": "sesame"}, "sslRedirect": false}))
        .service("shop/web", &[pod])
        .service("shop/cart", &[])
        .service("staff/web", &[pod])
        .with(certificate("shop/tls", &["shop.example.com"], false))
        .with(certificate("staff/old", &["wiki.example.com"], true))
        .with(with_paths.tls("tls"))
        .with(
            Ingress::new("shop/search")
                .annotation("proxy-read-timeout", "60s")
                .annotation("limit-rps", "100")
                .tls("absent"),
        )
        .with(
            Ingress::new("staff/wiki")
                .tls("old")
                .annotation("auth-url", &format!("http://{}/check?token=sesame", pod.address)),
        )
        .with(Ingress::new("staff/admin").annotation("allowlist-source-range", MARKUP))
        .with(Ingress::new("staff/legacy").annotation("configuration-snippet", "add_header X sesame;"))
}
