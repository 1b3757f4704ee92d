//! A request with too many header lines.

use crate::support::*;

#[test]
fn both_versions_of_http_take_256_header_lines_and_no_more() {
    let pod = Backend::scripted(|wire| {
        loop {
            wire.read_request()?;
            wire.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
        }
    });
    let site = Site::serving(&[&pod]).start();
    // The host is one more line.
    for (count, status) in [(255, 200), (256, 431)] {
        let request = (0..count).fold(site.request(SECURE_APP), |request, n| {
            request.header(&format!("x-{n}"), 1)
        });
        let statuses = [request.status(), Http2::connect(&request).send(&request).status()];
        assert_eq!(statuses, [status; 2], "{count}");
    }
    let crumbs = (0..300).fold(site.request(SECURE_APP), |request, n| {
        request.header("cookie", format!("c{n}=1"))
    });
    assert_eq!(Http2::connect(&crumbs).send(&crumbs).status(), 200);
}
