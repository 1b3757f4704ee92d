//! The machine runs out of something: descriptors, disk or DNS.

use std::net::Ipv4Addr;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;

use super::drill::{BYSTANDER, Drill, assert_no_spin};
use crate::endpoints::external;
use crate::support::bulk::{MIB, Tap, drain, pattern};
use crate::support::dns::{Health, OUTSIDE};
use crate::support::*;

/// The most lines that a complaint which comes every ten seconds can have made.
fn most_complaints(since: Instant) -> usize {
    1 + since.elapsed().as_secs() as usize / 10
}

#[test]
fn a_crowd_of_clients_cannot_take_the_last_descriptors() {
    let (pod, newcomer) = (Backend::named("web"), Backend::named("newcomer"));
    let mut drill = Drill::start(Site::serving(&[&pod]));
    let request = drill.request(APP);
    let mut kept = request.begin();
    kept.read_response("GET").unwrap();
    drill.limit_descriptors(Some(256));
    let began = Instant::now();
    drill.without_bystanders(|site| {
        let crowd: Vec<_> = (0..300).map(|_| request.dial().unwrap()).collect();
        assert_eq!(request.status(), 0, "one more is turned away");
        site.wait_for_log(&["cannot accept", "256 file descriptors"]);
        assert_no_spin(site);

        assert!(site.is_ready());
        site.set_pods("web", &[&newcomer]);
        assert_eq!(request.send_on(&mut kept).unwrap().text(), "from newcomer");
        drop(crowd);
        wait_until("the crowd is gone", || site.open_files().len() < 100);
    });
    let most = most_complaints(began);
    assert!(drill.finish().lines_with("cannot accept") <= most);
}

#[test]
fn without_any_descriptor_it_serves_what_is_open_and_then_catches_up() {
    let pod = Backend::named("web");
    let mut drill = Drill::start(Site::serving(&[&pod]));
    let (pooled, unpooled) = (drill.request(BYSTANDER), drill.request(APP));
    let began = Instant::now();
    drill.without_bystanders(|site| {
        let mut kept = pooled.begin();
        kept.read_response("GET").unwrap();
        site.limit_descriptors(Some(0));
        let waiting = [unpooled.begin(), site.admin("/healthz").begin()];
        site.write_only(Change::Apply(Ingress::new("late").into()));
        assert_eq!(pooled.send_on(&mut kept).unwrap().status(), 200);
        assert_eq!(unpooled.send_on(&mut kept).unwrap().status(), 502);
        for part in [
            "cannot accept a connection",
            "cannot accept an admin",
            "cannot connect",
            "objects.yaml",
        ] {
            site.wait_for_log(&[part, "Too many open files"]);
        }
        assert_no_spin(site);

        site.limit_descriptors(None);
        assert_eq!(
            waiting.map(|mut wire| wire.read_response("GET").unwrap().status()),
            [200, 200]
        );
    });
    drill.wait_for_status("http://late.example.com/", 200);
    let most = 3 + most_complaints(began);
    assert!(drill.finish().lines_with("Too many open files") <= most);
}

#[test]
fn a_full_disk_fails_uploads_clearly_and_lets_downloads_stream() {
    const FULL: &str = "No space left on device";
    in_private_network(|| {
        let (folder, pod, tap) = (TempDir::new().unwrap(), Backend::named("web"), Tap::new(48 * MIB));
        let path = folder.path().to_str().unwrap();
        network::mount(&["-t", "tmpfs", "-o", "size=256k", "tmpfs", path]);
        let spec = json!({"proxyRequestBuffering": true, "proxyBuffering": true});
        let mut drill = Drill::start(Site::serving(&[&pod]).spec(spec).flag(format!("--spill-dir={path}")));
        let upload = drill.request(APP).post(pattern(100_000));

        let filler = folder.path().join("filler");
        std::fs::write(&filler, pattern(MIB)).unwrap_err();
        assert_eq!([(); 10].map(|()| upload.status()), [500; 10]);
        drill.wait_for_log(&["request body", path, FULL]);
        assert_eq!(pod.requests(), 0);
        drill.assert_calm();
        std::fs::remove_file(filler).unwrap();
        assert_eq!(upload.status(), 200);

        // A body that fills the disk by itself gives the space back.
        assert_eq!(drill.request(APP).post(pattern(MIB / 2)).status(), 500);
        wait_until("the space is free again", || {
            !drill.open_files().iter().any(|file| file.starts_with(path))
        });
        assert_eq!(upload.status(), 200);

        let source = tap.pod();
        drill.set_pods("web", &[&source]);
        let mut wire = drill.request(APP).begin();
        assert_eq!(wire.read_head().unwrap().status(), 200);
        drill.wait_for_log(&["response body", path, FULL]);
        drill.assert_calm();
        drain(&mut wire, tap.size).unwrap();
        assert_eq!(drill.finish().lines_with("cannot write a response body"), 1);
        stdout_of(Command::new("umount").arg(path));
    });
}

#[test]
fn in_a_dns_outage_known_names_are_served_without_waiting() {
    const UNKNOWN: &str = "http://unknown.example.com/";
    const KEEPS: &str = "keeps its last addresses";
    in_private_network(|| {
        let (dns, moved) = (Dns::start(), Ipv4Addr::new(198, 18, 255, 2));
        let _pods = [(OUTSIDE, "first"), (moved, "moved")]
            .map(|(address, name)| Backend::replying_at((address, 80).into(), move |_| Reply::ok(name)));
        let mut unknown = external("unknown.example.net", 80);
        unknown["metadata"]["name"] = json!("unknown");
        let site = Site::serving(&[]).with(external("api.example.net", 80)).with(unknown);
        let drill = Drill::start(site.with(Ingress::new("unknown").to("unknown")).flag("--workers=1"));
        let traffic = Traffic::start(&drill.request(APP));

        dns.set_health(Health::Silent);
        let mut waiting = drill.request(UNKNOWN).timeout(Duration::from_secs(30)).begin();
        drill.wait_for_log(&[KEEPS, "api.example.net", "timed out"]);
        // A second for each would be a hundred.
        let began = Instant::now();
        for _ in 0..100 {
            assert_eq!(drill.get(APP).text(), "first");
        }
        assert!(began.elapsed() < PATIENCE);
        traffic.paused(|| drill.assert_calm());
        assert_eq!(waiting.read_response("GET").unwrap().status(), 503);
        drill.wait_for_log(&["unknown.example.net", "DNS failed"]);

        dns.set_health(Health::Failing);
        assert_eq!([drill.status(APP), drill.status(UNKNOWN)], [200, 503]);

        dns.name("api.example.net", moved);
        dns.set_health(Health::Answering);
        wait_until("the new address is used", || drill.get(APP).text() == "moved");
        drill.wait_for_status(UNKNOWN, 200);
        traffic.assert_unharmed();
        assert_eq!(drill.finish().lines_with(KEEPS), 1);
    });
}
