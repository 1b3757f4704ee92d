//! Bodies that would take more disk than the budget has.

use std::io;

use serde_json::json;
use tempfile::TempDir;

use super::drill::{Drill, OVER_SHARE};
use crate::support::bulk::{MIB, Tap, drain, pattern};
use crate::support::*;

const BUDGET: usize = 32 * MIB;

fn with_budget(site: SiteBuilder, folder: &TempDir) -> Drill {
    let spec = json!({"spillBudget": BUDGET, "proxyRequestBuffering": true, "proxyBodySize": 0, "sendTimeout": 600});
    Drill::start(site.spec(spec).flag(format!("--spill-dir={}", folder.path().display())))
}

#[test]
fn downloads_that_nobody_reads_leave_disk_for_a_neighbour() {
    let (folder, pod, other) = (
        TempDir::new().unwrap(),
        Tap::new(64 * MIB).pod(),
        Backend::named("other"),
    );
    let site = Site::serving(&[&pod]).service("other", &[&other]);
    let drill = with_budget(site.with(Ingress::new("other").to("other")), &folder);
    let request = drill.request(&format!("{SECURE_APP}buffered"));
    let spilled = || drill.bytes_open_in(folder.path()) as usize;

    let first = hogs::requests(&request);
    drill.wait_until_over_share("disk");
    drill.assert_calm();
    assert!(
        (1..=BUDGET / 8).contains(&spilled()),
        "one connection has {}",
        spilled()
    );

    let more = Vec::from_iter((0..20).map(|_| request.begin()));
    drill.assert_calm();
    assert!(spilled() <= BUDGET / 4, "one Ingress has {}", spilled());

    // The pod hears of a buffered request only once all of it is there.
    let upload = drill.request("http://other.example.com/").post(pattern(2 * MIB));
    let (mut wire, bytes, before) = (upload.connect().unwrap(), upload.bytes(), spilled());
    wire.send(&bytes[..bytes.len() - 1]).unwrap();
    wait_until("the upload is on disk", || spilled() > before + MIB);
    assert_eq!(other.connections(), 0);
    wire.send(&bytes[bytes.len() - 1..]).unwrap();
    assert_eq!(wire.read_response("POST").unwrap().status(), 200);
    drop((first, more));
    drill.finish();
}

#[test]
fn a_download_that_outgrows_its_share_arrives_whole() {
    let (folder, tap) = (TempDir::new().unwrap(), Tap::new(2 * BUDGET));
    let pod = tap.pod();
    let drill = with_budget(Site::serving(&[&pod]), &folder);
    let mut wire = drill.request(&format!("{APP}buffered")).begin();
    drill.wait_for_log(&["over its share", "streamed", "app/app"]);
    assert_eq!(wire.read_head().unwrap().status(), 200);
    drain(&mut wire, tap.size).unwrap();
    drill.finish();
}

#[test]
fn an_upload_that_outgrows_its_share_is_streamed_on_and_not_sent_again() {
    let folder = TempDir::new().unwrap();
    let answer = |request: &Message| Reply::status(if request.target() == "/failing" { 503 } else { 200 });
    let pods = [Backend::replying(answer), Backend::replying(answer)];
    let app = Ingress::new("app").annotation("proxy-next-upstream", "http_503");
    let drill = with_budget(Site::serving(&[&pods[0], &pods[1]]).with(app), &folder);
    let received = || Vec::from_iter(pods.iter().flat_map(Backend::received));
    let put = |path: &str, size| drill.request(&format!("{APP}{path}")).method("PUT").body(pattern(size));

    assert_eq!((put("failing", MIB).status(), received().len()), (503, 2));
    assert_eq!((put("failing", BUDGET).status(), received().len()), (503, 3));
    let large = put("large", BUDGET + 1);
    assert_eq!([large.status(), large.clone().chunked().status()], [200, 200]);
    let secure = drill
        .request(&format!("{SECURE_APP}large"))
        .method("PUT")
        .body(large.body.clone());
    assert_eq!(Http2::connect(&secure).send(&secure).status(), 200);
    assert_eq!(
        received().iter().filter(|request| request.body == large.body).count(),
        3
    );
    drill.wait_for_metric(OVER_SHARE, &[r#"budget="disk""#, r#"action="streamed""#], 4);
    drill.finish();
}

#[test]
fn an_upload_that_cannot_be_streamed_is_refused_past_its_share() {
    let (folder, pod) = (TempDir::new().unwrap(), Backend::named("web"));
    // HTTP/1.0 needs the length first.
    let app = Ingress::new("app").annotation("proxy-http-version", "1.0");
    let drill = with_budget(Site::serving(&[&pod]).with(app), &folder);
    let upload = |size| drill.request(APP).post(pattern(size)).chunked().status();
    assert_eq!([upload(BUDGET / 4), upload(BUDGET)], [200, 503]);
    assert_eq!(pod.requests(), 1);
    drill.wait_for_log(&["over its share", "refused", "disk"]);
    drill.finish();
}

#[test]
fn a_mirror_gets_no_copy_of_a_body_that_is_streamed_on() {
    let (folder, mirror) = (TempDir::new().unwrap(), Backend::named("mirror"));
    let pod = Backend::scripted(|wire| -> io::Result<()> {
        let length = wire.read_head()?.header("content-length").unwrap().parse().unwrap();
        drain(wire, length)?;
        wire.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    });
    let app = Ingress::new("app").annotation("mirror-target", &format!("http://{}/", mirror.address));
    let drill = with_budget(Site::serving(&[&pod]).with(app), &folder);
    for size in [BUDGET, MIB] {
        assert_eq!(drill.request(APP).post(pattern(size)).status(), 200);
    }
    wait_until("the small one is mirrored", || mirror.requests() > 0);
    assert_eq!(
        Vec::from_iter(mirror.received().iter().map(|copy| copy.body.len())),
        [MIB]
    );
    drill.finish();
}
