//! The directives of the cache: series of requests get the same answers, and reach the backend alike.

use std::net::SocketAddr;
use std::thread;

use serde_json::json;

use super::grammar::Grammar;
use super::host::PROXYING;
use super::observe::headers;
use super::{assert_alike, surplus};
use crate::support::{Backend, Gate, Ingress, Message, Nginx, Reply, Request, Site, wait_until};

const HOSTS: usize = 120;
const REQUESTS_PER_HOST: usize = 14;
const ZONE: &str = "proxy_cache_path pages keys_zone=pages:4m;";
const CACHING: &str = "proxy_cache pages; add_header X-Cache $upstream_cache_status always;";

/// Both proxies, with the host `hINDEX.example.com` for each snippet.
fn start(pod: &Backend, snippets: &[String]) -> (Site, Nginx) {
    let (mut site, mut servers) = (Site::builder().service("web", &[pod]), Vec::new());
    for (index, snippet) in snippets.iter().enumerate() {
        let snippet = format!("{CACHING} {snippet}");
        let ingress = Ingress::new(&format!("h{index}")).annotation("configuration-snippet", &snippet);
        site = site.with(
            ingress
                .annotation("proxy-buffering", "on")
                .annotation("proxy-next-upstream", "off"),
        );
        // As in ingress-nginx, all hosts have one upstream. So it takes a key to keep them apart.
        let key = if snippet.contains("proxy_cache_key") {
            ""
        } else {
            "proxy_cache_key $host$request_uri;"
        };
        let proxying = PROXYING.replace("proxy_buffering off", "proxy_buffering on; proxy_next_upstream off");
        servers.push(format!(
            "server_name h{index}.example.com; location / {{ {proxying} {key} {snippet} proxy_pass http://{}; }}",
            pod.address
        ));
    }
    let nginx = Nginx::start(|address| {
        let servers = servers
            .iter()
            .map(|server| format!("server {{ listen {address}; {server} }}\n"));
        format!("{ZONE} {}", String::from_iter(servers))
    });
    let spec = json!({"allowSnippetAnnotations": true, "httpSnippet": ZONE, "upstreamKeepaliveConnections": 0});
    (site.spec(spec).start(), nginx)
}

/// Answers as the request's own headers tell it to. The body says which request that was.
fn obedient(request: &Message) -> Reply {
    let status = match request.header("x-reply") {
        Some("hang-up") => return Reply::hang_up(),
        Some(status) => status.parse().unwrap(),
        None if request.header("if-none-match") == Some("\"1\"") => 304,
        None => 200,
    };
    let reply = Reply::status(status)
        .body(format!(
            "made for step {}",
            request.header("x-step").unwrap_or_default()
        ))
        .header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
        .header("ETag", "\"1\"");
    lines(request.header("x-headers").unwrap_or_default()).fold(reply, |reply, (name, value)| reply.header(name, value))
}

fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split('|').filter_map(|line| line.split_once(": "))
}

fn observe(pod: &Backend, request: &Request) -> Vec<String> {
    let (before, response) = (pod.requests(), request.send());
    let is_built_in = response.text().starts_with("<html>") || matches!(response.status(), 412 | 416 | 502);
    let mut facts = vec![format!("status {}", response.status())];
    if !is_built_in {
        facts.push(format!("body {:?}", response.text()));
        facts.extend(headers(&response));
    }
    if pod.requests() > before {
        let got = pod.last();
        facts.push(format!(
            "{} of {} {}",
            pod.requests() - before,
            got.method(),
            got.target()
        ));
        facts.extend(headers(&got).into_iter().map(|line| format!("the pod got {line}")));
    }
    facts
}

#[test]
fn generated_series_of_requests_are_cached_as_in_nginx() {
    assert_alike(|seed| {
        let (mut grammar, pod) = (Grammar::new(seed), Backend::replying(obedient));
        let snippets = Vec::from_iter((0..HOSTS).map(|_| grammar.several("cache-directive").join(" ")));
        let (site, nginx) = start(&pod, &snippets);
        let first_difference = |(index, snippet): (usize, &String)| {
            let (of_responses, mut story) = (grammar.one("cache-headers"), String::new());

            for step in 0..REQUESTS_PER_HOST {
                let [method, target, extra] =
                    ["cache-method", "cache-target", "cache-request-header"].map(|each| grammar.one(each));
                let request = site
                    .request(&format!("http://h{index}.example.com{target}"))
                    .method(&method)
                    .header("X-Request-ID", "fixed")
                    .header("X-Step", step)
                    .header("X-Headers", &of_responses);
                let mut request = lines(&extra).fold(request, |request, (name, value)| request.header(name, value));
                let ours = observe(&pod, &request);
                request.address = nginx.address;
                let theirs = observe(&pod, &request);
                let cached = theirs
                    .iter()
                    .find(|fact| fact.starts_with("x-cache"))
                    .map_or("", |fact| fact);
                story += &format!("    {method} {target} {extra} ({cached})\n");
                if ours != theirs {
                    let (only_theirs, only_ours) = (surplus(&theirs, &ours), surplus(&ours, &theirs));
                    return Some(format!(
                        "seed {seed}: {snippet}\n  replies: {of_responses}\n{story}  only nginx:    {only_theirs:?}\n  only tidegate: {only_ours:?}\n"
                    ));
                }
                // `docs/cache.md` lists both as differences: nginx drops what it has fetched for such a request, and may
                // store an error of its own.
                let is_dropped = matches!(&*theirs[0], "status 412" | "status 416") && theirs.len() > 1;
                if is_dropped || (theirs[0] == "status 502" && snippet.contains("valid any")) {
                    break;
                }
            }
            None
        };
        snippets.iter().enumerate().filter_map(first_difference).collect()
    });
}

/// What a response says of the cache and of the request that it was made for.
fn ask(proxy: SocketAddr, host: usize, step: &str, lifetime: &str) -> String {
    let request = Request::new(proxy, &format!("http://h{host}.example.com/")).header("X-Step", step);
    let response = request
        .header("X-Headers", format!("X-Accel-Expires: {lifetime}"))
        .send();
    format!(
        "{} {}",
        response.header("x-cache").unwrap(),
        response.text().replace("made for step ", "")
    )
}

#[test]
fn requests_that_overlap_are_cached_as_in_nginx() {
    let snippets = [
        "proxy_cache_lock on; proxy_cache_lock_timeout 1m; proxy_cache_lock_age 1m;",
        "proxy_cache_lock on; proxy_cache_lock_timeout 50ms; proxy_cache_lock_age 1m;",
        "",
        "proxy_cache_use_stale updating;",
        "proxy_cache_use_stale updating; proxy_cache_background_update on;",
    ];
    let story = |is_nginx: bool| {
        let gates = snippets.map(|_| Gate::default());
        let holding = gates.clone();
        let pod = Backend::replying(move |request| {
            if request.header("x-step") == Some("held") {
                holding[request.header("host").unwrap()[1..2].parse::<usize>().unwrap()].wait();
            }
            obedient(request)
        });
        let (site, nginx) = start(&pod, &snippets.map(String::from));
        let proxy = if is_nginx { nginx.address } else { site.http };
        let of_host = |(host, gate): (usize, &Gate)| {
            if snippets[host].contains("updating") {
                ask(proxy, host, "old", "@1");
            }
            let before = pod.requests();
            let first = thread::spawn(move || ask(proxy, host, "held", "600"));
            wait_until("the first request is upstream", || pod.requests() > before);
            let second = thread::spawn(move || ask(proxy, host, "second", if host == 2 { "0" } else { "600" }));
            // On the first host it waits for the gate.
            wait_until("the second is answered", || host == 0 || second.is_finished());
            gate.open();
            let [first, second] = [first, second].map(|each| each.join().unwrap());
            wait_until("the first response is stored", || {
                ask(proxy, host, "last", "0") == "HIT held"
            });
            format!("{first}, {second}")
        };
        Vec::from_iter(gates.iter().enumerate().map(of_host))
    };
    let expected = [
        "MISS held, HIT held",
        "MISS held, MISS second",
        "MISS held, MISS second",
        "EXPIRED held, UPDATING old",
        "STALE old, UPDATING old",
    ];
    assert_eq!(story(true), expected, "nginx");
    assert_eq!(story(false), expected);
}
