//! Directives that change or limit bodies.

use std::io::Read;

use flate2::read::GzDecoder;

use super::*;
use crate::support::{Gate, Reply};

#[test]
fn sub_filter_replaces_once_or_always_in_its_types() {
    let pod = Backend::replying(|request| {
        let reply = Reply::ok("a cat, a CAT, a dog").header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT");
        reply.header("Content-Type", format!("text{}", request.target()))
    });
    let mut site = site_with(&pod, &[(LOCATION, "sub_filter cat $host; sub_filter dog '';")]);
    assert_answers(
        &site,
        &[
            ("/html", "200 a app.example.com, a CAT, a"),
            ("/css", "200 a cat, a CAT, a dog"),
        ],
    );
    assert_eq!(site.get(&at("/html")).header("last-modified"), None);
    site.annotate(&[(
        LOCATION,
        "sub_filter cat x; sub_filter_once off; sub_filter_types *; sub_filter_last_modified on;",
    )]);
    assert_eq!(answer(&site, "/css"), "200 a x, a x, a dog");
    assert!(site.get(&at("/css")).header("last-modified").is_some());
}

#[test]
fn sub_filter_streams_and_matches_across_chunks() {
    let gate = Gate::default();
    let held = gate.clone();
    let pod = Backend::scripted(move |wire| {
        wire.read_request()?;
        wire.send("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        wire.send_chunk("first </he")?;
        held.wait();
        wire.send_chunk("ad> last </h")?;
        wire.send("0\r\n\r\n")
    });
    let site = site_with(&pod, &[(LOCATION, "sub_filter </head> <end>; sub_filter_once off;")]);
    let mut wire = site.request(APP).begin();
    let mut response = wire.read_head().unwrap();
    assert_eq!(wire.read_chunk().unwrap(), b"first ");
    gate.open();
    wire.read_body(&mut response).unwrap();
    assert_eq!(response.text(), "<end> last </h");
}

#[test]
fn a_body_of_unknown_length_can_end_with_the_connection() {
    let pod = Backend::scripted(|wire| {
        wire.read_request()?;
        wire.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n")
    });
    let response = site_with(&pod, &[(LOCATION, "chunked_transfer_encoding off;")]).get(APP);
    assert_eq!(
        (response.header("transfer-encoding"), response.text()),
        (None, "body".into())
    );
}

#[test]
fn compression_is_switched_for_one_route() {
    let text = "compress me ".repeat(20);
    let pod = Backend::always(Reply::ok(text.clone()));
    let mut site = site_with(&pod, &[]);
    let mut get = |snippet| {
        site.annotate(&[(LOCATION, snippet)]);
        site.request(APP).header("Accept-Encoding", "gzip, br").send()
    };
    let response = get("gzip on; gzip_types text/plain; gzip_comp_level 5; gzip_vary on; gzip_proxied any;");
    let mut unpacked = String::new();
    GzDecoder::new(&response.body[..])
        .read_to_string(&mut unpacked)
        .unwrap();
    assert_eq!(
        (unpacked, response.header("vary")),
        (text.clone(), Some("Accept-Encoding"))
    );
    assert_eq!(get("gzip on;").text(), text);
    assert_eq!(get("gzip on; gzip_types text/plain; gzip_min_length 1k;").text(), text);
    assert_eq!(
        get("brotli on; brotli_types text/plain;").header("content-encoding"),
        Some("br")
    );
}

#[test]
fn a_location_limits_the_body_that_it_takes() {
    let pod = echoing();
    let pass = format!("proxy_pass http://{};", pod.address);
    let snippet = format!(
        "client_max_body_size 1k; location /small {{ {pass} }}
        location /large {{ client_max_body_size 4k; client_body_buffer_size 1k; {pass} }}
        location /slow {{ client_body_timeout 100ms; {pass} }}"
    );
    let site = site_with(&pod, &[(SERVER, &snippet)]);
    // The template gives each route a limit of its own.
    assert_eq!(
        ["/small", "/", "/large"].map(|target| site.request(&at(target)).post([0; 2000]).status()),
        [413, 200, 200]
    );
    assert_eq!(pod.last().body.len(), 2000);
    let mut stalled = site
        .request(&at("/slow"))
        .method("POST")
        .header("Content-Length", 10)
        .begin();
    assert!(stalled.closes_within(std::time::Duration::from_secs(30)));
}
