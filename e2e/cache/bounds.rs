//! What the cache takes of memory and disk.

use super::*;

/// A body of as many bytes as the path's first part says, which no shift leaves the same.
fn body(url: &str) -> Vec<u8> {
    let size = url.split('/').find_map(|part| part.parse::<usize>().ok()).unwrap();
    Vec::from_iter((0..size).map(|index| (index % 251) as u8))
}

fn sized() -> Backend {
    Backend::replying(|request| Reply::ok(body(request.target())).header("Cache-Control", FRESH))
}

#[test]
fn a_tenant_that_fills_the_cache_pushes_out_only_its_own_entries() {
    let (pod, spill, mut spec) = (sized(), tempfile::TempDir::new().unwrap(), caching());
    (spec["memoryBudget"], spec["spillBudget"]) = (json!("16Mi"), json!("16Mi"));
    let site = Site::serving(&[&pod])
        .service("big/web", &[&pod])
        .with(Ingress::new("big/hog"))
        .spec(spec)
        .flag(format!("--spill-dir={}", spill.path().display()))
        .start();
    for (size, count, gauge) in [
        (100_000, 80, "tidegate_cache_memory_bytes"),
        (600_000, 14, "tidegate_cache_disk_bytes"),
    ] {
        let modest = site.request(&format!("{APP}{size}"));
        let hog = |index| site.request(&format!("http://hog.example.com/{size}/{index}"));
        modest.send();
        for index in 0..count {
            assert!(hog(index).send().body == body(&modest.target));
        }
        assert!((2e6..=f64::from(4 << 20)).contains(&site.metric(gauge, &[])), "{gauge}");
        assert_eq!([&modest, &hog(count - 1), &hog(0)].map(is_hit), [true, true, false]);
    }
    assert!(site.bytes_open_in(spill.path()) <= 4 << 20);

    // A body that is too large for the cache still arrives whole.
    let huge = site.request(&format!("{APP}3000000"));
    assert!(huge.send().body == body(&huge.target) && !is_hit(&huge));

    assert_eq!(site.admin("/cache?url=*").method("DELETE").status(), 200);
    site.wait_for_metric("tidegate_spill_budget_used_bytes", &[], 0);
    assert_eq!(site.bytes_open_in(spill.path()), 0);
}

#[test]
fn a_client_that_reads_nothing_holds_up_no_other() {
    let pod = sized();
    let site = Site::serving(&[&pod]).spec(caching()).start();
    let request = site.request(&format!("{APP}20000000"));
    let (mut idle, whole) = (request.begin(), body(&request.target));
    wait_until("it is upstream", || pod.requests() == 1);
    assert!(request.send().body == whole);
    assert!(request.header("Range", "bytes=7000001-7300000").send().body == whole[7_000_001..=7_300_000]);
    assert!(idle.read_response("GET").unwrap().body == whole);
    assert_eq!(pod.requests(), 1);
}
