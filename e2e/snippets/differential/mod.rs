//! Generated snippets and requests get the same answers from tidegate and from a real nginx.

mod cache;
mod grammar;
mod host;

mod observe;

use std::env;

use serde_json::json;

use self::grammar::Grammar;
use self::host::Host;

use self::observe::Backends;
use crate::support::{Nginx, Request, Site};

const HOSTS: usize = 150;
const REQUESTS_PER_HOST: usize = 12;
const PRINTED: usize = 12;

/// `SNIPPET_SEEDS=1-200` makes a long run.
#[test]
fn generated_snippets_behave_as_in_nginx() {
    assert_alike(compare);
}

/// `compare` gives the differences for one seed.
fn assert_alike(compare: fn(u64) -> Vec<String>) {
    let seeds = env::var("SNIPPET_SEEDS").unwrap_or_else(|_| "1-2".into());
    let (first, last) = seeds.split_once('-').unwrap_or((&seeds, &seeds));
    let [first, last] = [first, last].map(|seed| seed.parse::<u64>().expect("SNIPPET_SEEDS is FIRST-LAST"));
    assert!(first <= last, "SNIPPET_SEEDS is FIRST-LAST");
    let mut differences: Vec<_> = (first..=last).flat_map(compare).collect();
    // The shortest are the easiest to read.
    differences.sort_by_key(String::len);
    let count = differences.len();
    assert!(
        count == 0,
        "{count} hosts differ:\n\n{}",
        differences[..count.min(PRINTED)].join("\n")
    );
}

/// The first difference of each host.
fn compare(seed: u64) -> Vec<String> {
    let (mut grammar, backends) = (Grammar::new(seed), Backends::start());
    let http_snippet = grammar.one("http-snippet");
    let host = |index| Host::generate(format!("h{index}.example.com"), &mut grammar, backends.outside.address);
    let hosts: Vec<_> = (0..HOSTS).map(host).collect();

    let nginx = Nginx::start(|address| {
        let upstream = |name, pod| format!("upstream {name} {{ server {pod}; keepalive 8; }}\n");
        let upstreams = upstream("web", backends.web.address) + &upstream("api", backends.api.address);
        let servers: String = hosts.iter().map(|host| host.server_block(address)).collect();
        format!("{http_snippet}\n{upstreams}{servers}")
    });
    let site = Site::builder()
        .service("web", &[&backends.web])
        .service("api", &[&backends.api]);
    let site = site.spec(json!({"allowSnippetAnnotations": true, "httpSnippet": http_snippet}));
    let mut site = hosts
        .iter()
        .flat_map(Host::ingresses)
        .fold(site, |site, ingress| site.with(ingress))
        .start();

    let inherited = http_snippet.rsplit('}').next().unwrap();
    let mut first_difference = |host: &Host| {
        let requests: Vec<_> = (0..REQUESTS_PER_HOST)
            .map(|_| request(&mut grammar, &site, host))
            .collect();
        requests.into_iter().find_map(|(client, mut request)| {
            let ours = backends.observe(&request);
            request.address = nginx.address;
            let theirs = backends.observe(&request);
            let Request {
                method,
                target,
                headers,
                ..
            } = &request;
            (ours != theirs).then(|| {
                format!(
                    "seed {seed}, {}: {method} {target} from {client} {:?}\n  http-snippet ends:{inherited}\n{host}  \
                     only nginx:    {:?}\n  only tidegate: {:?}\n",
                    host.name,
                    &headers[1..],
                    surplus(&theirs, &ours),
                    surplus(&ours, &theirs),
                )
            })
        })
    };
    let differences: Vec<_> = hosts
        .iter()
        .filter_map(|host| Some((host, first_difference(host)?)))
        .collect();

    let logs = site.stop().logs();
    let with_log = |(host, difference): (&Host, String)| {
        let about = logs
            .iter()
            .filter(|line| line["object"].to_string().contains(&format!(".{}", host.name)));
        difference + &about.map(|line| format!("  {}\n", line["message"])).collect::<String>()
    };
    differences.into_iter().map(with_log).collect()
}

fn request(grammar: &mut Grammar, site: &Site, host: &Host) -> (String, Request) {
    let (client, method) = (grammar.one("client"), grammar.one("method"));
    let mut request = site.request(&format!("http://{}{}", host.name, grammar.one("target")));
    request = request
        .timeout(std::time::Duration::from_secs(20))
        .from(&client)
        .method(&method)
        .header("X-Request-ID", "fixed");
    for line in grammar.several("header-line") {
        let (name, value) = line.split_once(": ").unwrap();
        request = request.header(name, value);
    }
    (
        client,
        if method == "POST" && host.takes_bodies() {
            request.body("posted")
        } else {
            request
        },
    )
}

fn surplus(these: &[String], those: &[String]) -> Vec<String> {
    let mut left = these.to_vec();
    for fact in those {
        if let Some(at) = left.iter().position(|each| each == fact) {
            left.remove(at);
        }
    }
    left
}
