//! gzip and Brotli.

use std::io::Read;

use serde_json::json;

use super::url;
use crate::support::*;

fn page() -> String {
    (0..4000)
        .map(|row| format!("<p>row {row} of {}</p>", row * row % 977))
        .collect()
}

/// Answers with the status, type and length that the request's headers ask for.
fn obliging() -> Backend {
    let page = page();
    Backend::replying(move |request| {
        let length = request
            .header("x-length")
            .map_or(page.len(), |length| length.parse().unwrap());
        let reply = Reply::status(request.header("x-status").map_or(200, |status| status.parse().unwrap()));
        let reply = reply.header(
            "Content-Type",
            request.header("x-type").unwrap_or("text/html; charset=utf-8"),
        );
        let reply = reply
            .header("ETag", "\"v1\"")
            .header("Accept-Ranges", "bytes")
            .body(&page[..length]);
        if request.target() == "/packed" {
            reply.header("Content-Encoding", "zstd")
        } else {
            reply
        }
    })
}

fn decoder<'a>(encoding: &str, packed: impl Read + 'a) -> Box<dyn Read + 'a> {
    match encoding {
        "gzip" => Box::new(flate2::read::GzDecoder::new(packed)),
        _ => Box::new(brotli::Decompressor::new(packed, 4096)),
    }
}

fn accepting(site: &Site, encodings: &str) -> Request {
    site.request(APP).header("Accept-Encoding", encodings)
}

fn encoding(request: &Request) -> String {
    request.send().header("content-encoding").unwrap_or("none").to_owned()
}

#[test]
fn a_compressed_response_is_whole_and_says_so() {
    let pod = obliging();
    let site = Site::serving(&[&pod])
        .spec(json!({"useGzip": true, "enableBrotli": true}))
        .start();
    for name in ["gzip", "br"] {
        let secure = site.request(SECURE_APP).header("Accept-Encoding", name);
        for response in [accepting(&site, name).send(), Http2::connect(&secure).send(&secure)] {
            let headers = ["content-encoding", "vary", "etag", "content-length", "accept-ranges"];
            let expected = [Some(name), Some("Accept-Encoding"), Some("W/\"v1\""), None, None];
            assert_eq!(headers.map(|header| response.header(header)), expected);
            assert!(response.body.len() < page().len() / 2);
            assert_eq!(
                std::io::read_to_string(decoder(name, &response.body[..])).unwrap(),
                page()
            );
        }
    }
}

#[test]
fn the_client_chooses_among_what_is_enabled() {
    let pod = obliging();
    let mut site = Site::serving(&[&pod]).start();
    assert_eq!(encoding(&accepting(&site, "gzip, br")), "none");
    site.configure(json!({"useGzip": true}));
    assert_eq!(encoding(&accepting(&site, "br, gzip")), "gzip");
    site.configure(json!({"useGzip": true, "enableBrotli": true, "gzipDisable": "MSIE [4-6]\\."}));
    for (offered, chosen) in [
        ("gzip, deflate, br", "br"),
        ("br;q=0, GZIP;q=0.5", "gzip"),
        ("gzip; q=0.000", "none"),
        ("x-gzip, brotli, identity", "none"),
        ("*", "none"),
    ] {
        assert_eq!(encoding(&accepting(&site, offered)), chosen, "{offered}");
    }
    assert_eq!(
        encoding(&accepting(&site, "gzip").header("User-Agent", "Mozilla/4.0 (msie 6.0)")),
        "none"
    );

    let mut wire = site.request(APP).connect().unwrap();
    wire.send("GET / HTTP/1.0\r\nHost: app.example.com\r\nAccept-Encoding: gzip\r\n\r\n")
        .unwrap();
    assert_eq!(wire.read_response("GET").unwrap().text(), page());
}

#[test]
fn only_some_responses_are_compressed() {
    let pod = obliging();
    let site = Site::serving(&[&pod])
        .spec(json!({"useGzip": true, "enableBrotli": true}))
        .start();
    for (name, shortest) in [("gzip", 256), ("br", 20)] {
        let compresses = |header: &str, value: &str| encoding(&accepting(&site, name).header(header, value)) == name;
        let statuses = ["200", "403", "404", "201", "206", "304", "500"].map(|status| compresses("X-Status", status));
        assert_eq!(statuses, [true, true, true, false, false, false, false], "{name}");
        let types = ["Application/JSON;charset=utf-8", "image/png", "text/event-stream"];
        assert_eq!(
            types.map(|kind| compresses("X-Type", kind)),
            [true, false, false],
            "{name}"
        );
        let lengths = [shortest, shortest - 1].map(|length| compresses("X-Length", &length.to_string()));
        assert_eq!(lengths, [true, false], "{name}");
        assert_eq!(
            encoding(&site.request(&url("/packed")).header("Accept-Encoding", name)),
            "zstd"
        );
    }
}

#[test]
fn types_lengths_and_levels_are_chosen() {
    let pod = obliging();
    let mut site = Site::serving(&[&pod])
        .spec(json!({"useGzip": true, "enableBrotli": true, "brotliLevel": 0}))
        .start();
    let sizes = |site: &Site| ["gzip", "br"].map(|name| accepting(site, name).send().body.len());
    let quick = sizes(&site);
    site.configure(json!({
        "useGzip": true, "gzipLevel": 9, "gzipMinLength": 1000, "gzipTypes": "text/csv",
        "enableBrotli": true, "brotliLevel": 9, "brotliMinLength": 1000, "brotliTypes": "text/csv",
    }));
    assert!(
        sizes(&site)
            .iter()
            .zip(quick)
            .all(|(&thorough, quick)| thorough < quick)
    );
    for name in ["gzip", "br"] {
        let compresses = |header: &str, value: &str| encoding(&accepting(&site, name).header(header, value)) == name;
        assert_eq!(
            ["text/csv", "text/html", "text/css"].map(|kind| compresses("X-Type", kind)),
            [true, true, false]
        );
        assert_eq!(
            ["1000", "999"].map(|length| compresses("X-Length", length)),
            [true, false]
        );
    }
}

#[test]
fn each_event_can_be_decoded_before_the_next_is_sent() {
    let pod = Backend::scripted(|wire| {
        wire.read_head()?;
        wire.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        loop {
            let event = wire.read_chunk()?;
            wire.send_chunk(event)?;
        }
    });
    let spec = json!({"useGzip": true, "gzipTypes": "*", "enableBrotli": true, "brotliTypes": "*"});
    let site = Site::serving(&[&pod]).spec(spec).start();
    let events = [
        "data: one\n\n".to_owned(),
        format!("data: {}\n\n", page()),
        "data: three\n\n".to_owned(),
    ];
    for name in ["gzip", "br"] {
        let mut wire = accepting(&site, name)
            .method("POST")
            .header("Transfer-Encoding", "chunked")
            .begin();
        let (mut sent, mut packed) = (String::new(), Vec::new());
        for event in &events {
            wire.send_chunk(event).unwrap();
            if sent.is_empty() {
                assert_eq!(wire.read_head().unwrap().header("content-encoding"), Some(name));
            }
            sent += event;
            let mut plain = vec![0; sent.len()];
            while decoder(name, &packed[..]).read_exact(&mut plain).is_err() {
                packed.extend(wire.read_chunk().unwrap());
            }
            assert_eq!(plain, sent.as_bytes());
        }
    }
}

#[test]
fn a_compressed_response_that_is_cut_short_never_looks_whole() {
    let pod = Backend::scripted(|wire| {
        wire.read_request()?;
        wire.send("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 800\r\n\r\nhalf")
    });
    let site = Site::serving(&[&pod])
        .spec(json!({"useGzip": true, "enableBrotli": true}))
        .start();
    for name in ["gzip", "br"] {
        assert_ne!(accepting(&site, name).status(), 200);
    }
}
