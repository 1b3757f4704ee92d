//! No spelling of a path gets around a guard.

use fastrand::Rng;

use super::*;

const PIECES: [&str; 22] = [
    "/", "/", "/", "//", ".", "..", "%2e", "%2E%2e", "%2f", "%2F", "admin", "admin", "%61dmin", "ADMIN", "open", "x",
    ";", "%3b", "%00", "%25", "\\", "%0a",
];

/// What a backend makes of a path that it is sent as typed: decoded once, with dots and doubled slashes resolved.
fn as_a_backend_reads(path: &str) -> Vec<String> {
    let mut segments = Vec::new();
    for segment in percent_encoding::percent_decode_str(path)
        .decode_utf8_lossy()
        .split('/')
    {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop();
            }
            _ => segments.push(segment.to_owned()),
        }
    }
    segments
}

#[test]
fn no_spelling_of_a_path_reaches_a_guarded_route_without_its_guard() {
    let host = "app.example.com";
    let allow_list = ("whitelist-source-range", "10.0.0.0/8");
    let guards: [&[(&str, &str)]; 4] = [
        &[allow_list],
        &[allow_list, ("use-regex", "true")],
        &[("whitelist-source-range", "junk")],
        &[allow_list, ("limit-rps", "many")],
    ];
    for (seed, guard) in guards.into_iter().enumerate() {
        // Both lead to one Service, so a request that takes the open route is served whatever it asks for.
        let open = ingress(
            "a/open",
            0,
            &[[host, "/", "Prefix", "web"], [host, "/open", "Prefix", "web"]],
            &[],
        );
        let snapshot = snapshot(&compiled(
            &[
                open,
                ingress("a/guarded", 1, &[[host, "/admin", "Prefix", "web"]], guard),
            ],
            json!({}),
        ));
        let (mut random, mut guarded, mut served) = (Rng::with_seed(seed as u64), 0, 0);
        for _ in 0..20_000 {
            let path: String = std::iter::once("/")
                .chain((0..random.usize(1..8)).map(|_| PIECES[random.usize(..PIECES.len())]))
                .collect();
            let reached = outcome(&snapshot, host, &path).is_ok();
            let is_guarded = as_a_backend_reads(&path).first().is_some_and(|first| first == "admin");
            assert!(!(reached && is_guarded), "{path} with {guard:?}");
            guarded += usize::from(is_guarded);
            served += usize::from(reached);
        }
        assert!(guarded > 500 && served > 5000, "{guarded} guarded and {served} served");
    }
}
