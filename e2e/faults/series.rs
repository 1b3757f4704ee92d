//! Clients and tenants that would make series without end.

use serde_json::json;

use crate::support::*;

const REQUESTS: &str = "tidegate_requests";
const APP_ONLY: &str = r#"ingress="app""#;
const FOLDED: &str = r#"path="(other)""#;

/// A pod that answers with the status that ends the path. Only the counter is scraped, which keeps the pages small.
fn start(ingress: Ingress) -> (Backend, Site) {
    let pod = Backend::replying(|request| Reply::status(request.target().rsplit('/').next().unwrap().parse().unwrap()));
    let histograms = "request_duration_seconds,connect_duration_seconds,header_duration_seconds,\
                      response_duration_seconds,request_size,response_size";
    let site = Site::serving(&[&pod]).with(ingress).with(Ingress::new("other"));
    let site = site.flag(format!("--exclude-socket-metrics={histograms}"));
    let site = site.spec(json!({"disableAccessLog": true})).start();
    (pod, site)
}

fn visit(site: &Site, method: &str, paths: impl IntoIterator<Item = String>) {
    let mut wire = site.request(APP).connect().unwrap();
    for path in paths {
        let request = site.request(&format!("{APP}{path}")).method(method);
        request.send_on(&mut wire).unwrap();
    }
}

#[test]
fn past_its_cap_an_ingress_is_counted_by_class_and_others_are_not() {
    let (_pod, mut site) = start(Ingress::new("app"));
    for method in ["GET", "DELETE", "OPTIONS", "PURGE"] {
        visit(&site, method, (420..1000).map(|status| status.to_string()));
    }
    // A busy series goes on counting, on every worker.
    for _ in 0..4 {
        visit(&site, "GET", (0..50).map(|_| "500".into()));
    }
    visit(&site, "PUT", ["500".into(), "503".into(), "200".into()]);
    site.wait_for_metric(REQUESTS, &[APP_ONLY], 4 * 580 + 203);
    assert_eq!(site.metric("tidegate_bytes_sent_count", &[APP_ONLY]), 2523.0);
    assert_eq!(site.metric(REQUESTS, &[APP_ONLY, r#"status="5"#]), 602.0);
    assert_eq!(site.metric(REQUESTS, &[r#"status="500""#, r#"method="GET""#]), 201.0);
    assert_eq!(site.metric(REQUESTS, &[APP_ONLY, FOLDED, r#"status="5xx""#]), 2.0);
    assert_eq!(site.metric("tidegate_series", &[]), 2000.0);
    assert_eq!(site.metric("tidegate_series_folded_total", &[]), 323.0);

    assert_eq!(site.status("http://other.example.com/418"), 418);
    site.wait_for_metric(REQUESTS, &[r#"ingress="other""#, r#"status="418""#], 1);
    site.delete("Ingress", "app");
    site.wait_for_metric("tidegate_series", &[], 1);
    assert_eq!(site.metric(REQUESTS, &[APP_ONLY]), 0.0);
    assert_eq!(site.stop_at_once().lines_with("its share of series"), 1);
}

#[test]
fn many_paths_share_one_cap_and_a_long_one_is_cut() {
    let mut paths: Vec<_> = (0..700).map(|number| format!("/{number}")).collect();
    paths[0] = format!("/{}", "a".repeat(4000));
    let rules: Vec<_> = paths.iter().map(|path| (path.as_str(), "Prefix", "web")).collect();
    let (_pod, site) = start(Ingress::new("app").paths(&rules));
    for status in [200, 404, 500] {
        visit(
            &site,
            "GET",
            paths.iter().map(|path| format!("{}/{status}", &path[1..])),
        );
    }
    site.wait_for_metric(REQUESTS, &[APP_ONLY], 2100);
    assert_eq!(site.metric(REQUESTS, &[FOLDED]), 100.0);
    let page = site.admin("/metrics").send().text();
    assert!(page.lines().all(|line| line.len() < 1000));
}
