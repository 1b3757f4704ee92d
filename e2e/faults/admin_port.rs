//! Crowds at the admin port.

use std::io::Write;

use super::drill::Drill;
use crate::support::*;

#[test]
fn idle_and_slow_connections_take_neither_the_health_checks_nor_the_descriptors() {
    let pod = Backend::named("web");
    let drill = Drill::start(Site::serving(&[&pod]));
    drill.limit_descriptors(Some(256));
    let health = drill.admin("/healthz");
    let mut crowd = Vec::new();
    for opening in [
        "",
        "GET /healthz HTTP/1.1\r\nHost:",
        "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n",
    ] {
        for _ in 0..300 {
            let mut socket = health.dial().unwrap();
            // It may have made way for another already.
            let _ = socket.write_all(opening.as_bytes());
            crowd.push(socket);
        }
        assert_eq!([health.status(), drill.admin("/readyz").status()], [200, 200]);
        assert!(drill.open_files().len() < 100, "{:?}", drill.open_files());
        assert_eq!(drill.status(APP), 200);
    }
    drop(crowd);
    assert_eq!(drill.finish().lines_with("cannot accept"), 0);
}

#[test]
fn a_scrape_outlasts_idle_connections_and_stalled_ones_keep_no_health_check_out() {
    let pod = Backend::named("web");
    let paths: Vec<String> = (0..400).map(|number| format!("/{number}")).collect();
    let rules: Vec<_> = paths.iter().map(|path| (path.as_str(), "Exact", "web")).collect();
    let site = Site::serving(&[&pod]).with(Ingress::new("app").paths(&rules)).start();
    // The page must be too large for the socket's buffers.
    for path in &paths {
        assert_eq!(site.status(&format!("http://app.example.com{path}")), 200);
    }
    site.limit_descriptors(Some(256));
    let (health, scrape) = (site.admin("/healthz"), site.admin("/metrics"));

    let mut wire = scrape.begin();
    let mut page = wire.read_head().unwrap();
    let _idle: Vec<_> = (0..100).map(|_| health.dial().unwrap()).collect();
    assert_eq!(health.status(), 200);
    wire.read_body(&mut page).unwrap();

    let _stalled: Vec<_> = (0..300).map(|_| scrape.begin()).collect();
    assert_eq!([health.status(), site.status(APP)], [200, 404]);
    assert!(site.open_files().len() < 100, "{:?}", site.open_files());
}
