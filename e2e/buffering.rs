//! The body limit, buffering, and spilling to disk.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use crate::support::bulk::{MIB, Tap, drain, pattern};
use crate::support::*;

const BODY: usize = 48 * MIB;

fn spilling_to(folder: &Path, pod: &Backend) -> Site {
    Site::serving(&[pod])
        .flag(format!("--spill-dir={}", folder.display()))
        .start()
}

fn spills(site: &Site, folder: &Path) -> bool {
    site.open_files().iter().any(|file| file.starts_with(folder))
}

/// Starts a download and reads only its head.
fn download(site: &Site, path: &str) -> Wire {
    let mut wire = site.request(&format!("{APP}{path}")).begin();
    let head = wire.read_head().unwrap();
    assert_eq!((head.status(), head.header("x-accel-buffering")), (200, None));
    wire
}

#[test]
fn the_body_limit_holds_buffered_or_not() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    for buffered in [false, true] {
        site.configure(json!({"proxyBodySize": "2k", "proxyRequestBuffering": buffered}));
        let http2 = Http2::connect(&site.request(SECURE_APP));
        for (size, status) in [(2048, 200), (2049, 413)] {
            let request = site.request(APP).post(vec![b'x'; size]);
            let statuses = [
                request.status(),
                http2.send(&request).status(),
                request.chunked().status(),
            ];
            assert_eq!(statuses, [status; 3], "{size} bytes, buffered: {buffered}");
        }
    }
    assert!(pod.received().iter().all(|request| request.body.len() == 2048));

    site.annotate(&[("proxy-body-size", "4k")]);
    assert_eq!(site.request(APP).post([0; 4096]).status(), 200);
}

#[test]
fn a_buffered_request_reaches_the_pod_only_when_whole() {
    let (folder, pod) = (TempDir::new().unwrap(), Backend::named("web"));
    let mut site = spilling_to(folder.path(), &pod);
    site.configure(json!({"proxyRequestBuffering": "on", "proxyBodySize": 0}));
    let before = site.memory();
    let mut wire = site
        .request(APP)
        .method("POST")
        .header("Transfer-Encoding", "chunked")
        .begin();
    wire.send_chunk(pattern(BODY)).unwrap();
    wait_until("the body spills", || spills(&site, folder.path()));
    assert_eq!(pod.connections(), 0);
    assert!(site.memory() < before + BODY as u64 / 2);

    wire.send_chunk("").unwrap();
    assert_eq!(wire.read_response("POST").unwrap().status(), 200);
    let received = pod.last();
    assert_eq!(received.header("content-length"), Some(&*BODY.to_string()));
    assert!(received.body == pattern(BODY));
    wait_until("the spilled file is closed", || !spills(&site, folder.path()));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

    site.annotate(&[("proxy-request-buffering", "off")]);
    assert_eq!(site.request(APP).post("body").chunked().status(), 200);
    assert_eq!(pod.last().header("transfer-encoding"), Some("chunked"));
}

#[test]
fn only_a_request_above_the_buffer_size_needs_the_disk() {
    let (folder, pod) = (TempDir::new().unwrap(), Backend::named("web"));
    let mut site = spilling_to(folder.path(), &pod);
    fs::remove_dir(&folder).unwrap();
    let status = |site: &Site, size| site.request(APP).post(pattern(size)).status();
    site.configure(json!({"proxyRequestBuffering": true}));
    assert_eq!([status(&site, 16_000), status(&site, 100_000)], [200, 500]);
    site.wait_for_log(&[folder.path().to_str().unwrap(), "No such file or directory"]);

    site.configure(json!({"proxyRequestBuffering": true, "clientBodyBufferSize": "128k"}));
    assert_eq!(status(&site, 100_000), 200);
    site.annotate(&[("client-body-buffer-size", "1k")]);
    assert_eq!(status(&site, 16_000), 500);
}

#[test]
fn a_buffered_response_frees_the_pod_before_the_client_reads() {
    let (folder, tap) = (TempDir::new().unwrap(), Tap::new(BODY));
    let pod = tap.pod();
    let mut site = spilling_to(folder.path(), &pod);
    site.configure(json!({"proxyBuffering": "on"}));
    let before = site.memory();
    let mut wire = download(&site, "");
    tap.wait_until_empty();
    assert!(spills(&site, folder.path()));
    assert!(site.memory() < before + BODY as u64 / 2);
    drain(&mut wire, BODY).unwrap();
    wait_until("the spilled file is closed", || !spills(&site, folder.path()));

    site.annotate(&[("proxy-buffering", "off")]);
    let _wire = download(&site, "");
    assert!(tap.stalls());
}

#[test]
fn x_accel_buffering_beats_the_setting() {
    let tap = Tap::new(BODY);
    let pod = tap.pod();
    let mut site = Site::serving(&[&pod]).start();
    let mut wire = download(&site, "buffered");
    tap.wait_until_empty();
    drain(&mut wire, BODY).unwrap();

    site.configure(json!({"proxyBuffering": true}));
    let _wire = download(&site, "unbuffered");
    assert!(tap.stalls());
}

#[test]
fn a_response_is_read_ahead_only_as_far_as_its_buffers_and_file_allow() {
    let (folder, tap) = (TempDir::new().unwrap(), Tap::new(BODY));
    let pod = tap.pod();
    let mut site = spilling_to(folder.path(), &pod);
    site.configure(json!({"proxyBuffering": true, "proxyMaxTempFileSize": "1m"}));
    let mut wire = download(&site, "");
    assert!(tap.stalls());
    drain(&mut wire, BODY).unwrap();
    wait_until("the spilled file is closed", || !spills(&site, folder.path()));

    let fits_in_memory = |site: &Site| {
        let mut wire = download(site, "");
        tap.wait_until_empty();
        assert!(!spills(site, folder.path()));
        drain(&mut wire, BODY).unwrap();
    };
    site.configure(json!({"proxyBuffering": true, "proxyBufferSize": "1m", "proxyBuffersNumber": 64}));
    fits_in_memory(&site);

    site.configure(json!({"proxyBuffering": true}));
    site.annotate(&[("proxy-buffer-size", "1m"), ("proxy-buffers-number", "64")]);
    fits_in_memory(&site);

    site.annotate(&[("proxy-max-temp-file-size", "0")]);
    let _wire = download(&site, "");
    assert!(tap.stalls() && !spills(&site, folder.path()));
}
