//! `responseCache` follows RFC 9111.

use std::thread;

use super::*;

#[test]
fn only_what_allows_it_is_stored() {
    let pod = counting();
    let site = Site::serving(&[&pod]).spec(caching()).start();
    type Headers = &'static [(&'static str, &'static str)];
    let cases: &[(&str, Headers, bool)] = &[
        (FRESH, &[], true),
        ("max-age=0, s-maxage=600", &[], true),
        ("MAX-AGE=\"600\"", &[], true),
        ("public", &[("Reply-Expires", "Thu, 31 Dec 2037 23:55:55 GMT")], true),
        (FRESH, &[("X-Status", "404")], true),
        ("public", &[], false),
        ("max-age=0", &[], false),
        ("max-age=soon", &[], false),
        ("max-age=600, private", &[], false),
        ("max-age=600, no-store", &[], false),
        ("max-age=600, no-cache", &[], false),
        (FRESH, &[("Reply-Age", "600")], false),
        (FRESH, &[("Reply-Vary", "*")], false),
        (FRESH, &[("X-Status", "206")], false),
        (FRESH, &[("Cache-Control", "no-store")], false),
        ("public, max-age=600", &[("Reply-Set-Cookie", "a=b")], false),
        (FRESH, &[("Authorization", "Bearer a")], false),
        (FRESH, &[("Cookie", "session=a")], false),
        ("public, max-age=600", &[("Authorization", "Bearer a")], true),
    ];
    for (index, (control, headers, is_stored)) in cases.iter().enumerate() {
        let url = format!("{APP}{index}");
        headers
            .iter()
            .fold(asking(&site, &url, control), |request, (name, value)| {
                request.header(name, value)
            })
            .send();
        assert_eq!(is_hit(&site.request(&url)), *is_stored, "{control} {headers:?}");
    }
    site.wait_for_metric("tidegate_cache_requests_total", &["HIT"], 6);
}

#[test]
fn a_hit_answers_heads_conditions_and_ranges_over_either_protocol() {
    let pod = Backend::always(
        Reply::ok("0123456789")
            .header("Cache-Control", FRESH)
            .header("ETag", "\"1\"")
            .header("Age", 7),
    );
    let site = Site::serving(&[&pod]).spec(caching()).start();
    let request = site.request(SECURE_APP);
    assert_eq!(
        request.clone().method("HEAD").send().header("content-length"),
        Some("10")
    );
    let http2 = Http2::connect(&request);
    for (name, value, status, body) in [
        ("A", "b", 200, "0123456789"),
        ("If-None-Match", "\"0\", W/\"1\"", 304, ""),
        ("Range", "bytes=2-4", 206, "234"),
        ("Range", "bytes=-3", 206, "789"),
        ("Range", "lines=1-2", 200, "0123456789"),
    ] {
        let request = request.clone().header(name, value);
        for response in [request.send(), http2.send(&request)] {
            assert_eq!((response.status(), &*response.text()), (status, body), "{value}");
            assert!(response.header("age").unwrap().parse::<u32>().unwrap() >= 7);
        }
    }
    let parts = request.header("Range", "bytes=0-1,8-").send().text();
    assert!(
        parts.contains("bytes 0-1/10\r\n\r\n01\r\n") && parts.contains("bytes 8-9/10\r\n\r\n89\r\n"),
        "{parts}"
    );
    assert_eq!(pod.requests(), 1);
}

#[test]
fn a_change_of_a_resource_drops_all_its_variants() {
    let pod = counting();
    let site = Site::serving(&[&pod]).spec(caching()).start();
    let [en, de] = ["en", "de"].map(|language| {
        asking(&site, APP, FRESH)
            .header("Reply-Vary", "Accept-Language")
            .header("Accept-Language", language)
    });
    assert_eq!(
        [&en, &de, &en, &de].map(outcome),
        ["MISS 1", "MISS 2", "HIT 1", "HIT 2"]
    );
    site.request(APP).post("a").header("X-Status", 403).send();
    assert_eq!(outcome(&de), "HIT 2");
    site.request(APP).post("a").send();
    assert_eq!([&en, &de].map(outcome), ["MISS 5", "MISS 6"]);
}

#[test]
fn an_old_entry_is_revalidated_renewed_or_stands_in() {
    let pod = counting();
    let mut site = Site::serving(&[&pod]).spec(caching()).start();
    let tagged = asking(&site, APP, FRESH).header("Reply-ETag", "\"1\"");
    tagged.send();
    assert_eq!(
        outcome(&tagged.header("Cache-Control", "no-cache").header("X-Status", 304)),
        "REVALIDATED 1"
    );
    assert_eq!(pod.last().header("if-none-match"), Some("\"1\""));

    let url = format!("{APP}renewed");
    asking(&site, &url, "max-age=0, stale-while-revalidate=600").send();
    let renewing = asking(&site, &url, FRESH);
    assert_eq!(outcome(&renewing), "STALE 3");
    wait_until("it is renewed", || outcome(&renewing) == "HIT 4");

    let failing = asking(&site, &format!("{APP}failing"), "max-age=0, stale-if-error=600");
    failing.send();
    assert_eq!(outcome(&failing.clone().header("X-Status", 503)), "STALE 5");
    site.set_pods("web", &[]);
    assert_eq!([&failing, &renewing].map(outcome), ["STALE 5", "HIT 4"]);
    assert_eq!(site.status(&format!("{APP}other")), 503);
}

#[test]
fn a_miss_on_a_hot_key_sends_one_request_upstream() {
    let gate = Gate::default();
    let holding = gate.clone();
    let pod = Backend::replying(move |request| {
        holding.wait();
        Reply::ok("hot").header("Cache-Control", &request.target()[1..])
    });
    let site = Site::serving(&[&pod]).spec(caching()).start();
    let begin = |control| Vec::from_iter((0..40).map(|_| site.request(&format!("{APP}{control}")).begin()));
    let crowds = [FRESH, "private"].map(begin);
    site.wait_for_metric("tidegate_nginx_process_connections", &["writing"], 80);
    wait_until("one of each is upstream", || pod.requests() == 2);
    gate.open();
    thread::scope(|scope| {
        for mut wire in crowds.into_iter().flatten() {
            scope.spawn(move || assert_eq!(wire.read_response("GET").unwrap().text(), "hot"));
        }
    });
    assert_eq!(pod.requests(), 1 + 40);
}

#[test]
fn entries_outlive_a_recompile_and_go_with_a_purge() {
    let pod = counting();
    let mut site = Site::serving(&[&pod])
        .with(Ingress::new("other"))
        .spec(caching())
        .start();
    let urls = [
        "app.example.com/",
        "app.example.com/a?v=1",
        "app.example.com/a/b",
        "other.example.com/a",
    ];
    let requests = urls.map(|url| asking(&site, &format!("http://{url}"), FRESH));
    assert_eq!(requests.each_ref().map(is_hit), [false; 4]);
    site.annotate(&[("proxy-read-timeout", "7")]);
    for (url, kept) in [
        ("https://APP.example.com:443/", [false, true, true, true]),
        ("app.example.com/a", [true, false, true, true]),
        ("app.example.com/a?v=2", [true; 4]),
        ("app.example.com/a*", [true, false, false, true]),
        ("app.example.com", [false, false, false, true]),
        ("*", [false; 4]),
    ] {
        let said = stdout_of(tidegate().args(["purge", url, &format!("--admin={}", site.admin)]));
        assert_eq!(
            said,
            format!(
                "{}: {} purged\n",
                site.admin,
                kept.iter().filter(|is_kept| !**is_kept).count()
            )
        );
        assert_eq!(requests.each_ref().map(is_hit), kept, "{url}");
    }
    let relayed = site
        .admin("/cache?url=*")
        .method("DELETE")
        .header("X-Forwarded-For", "192.0.2.1");
    assert_eq!((relayed.status(), is_hit(&requests[0])), (403, true));
}
