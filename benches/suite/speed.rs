//! CPU for each request: beside other proxies, and with features on.

use crate::bursts::{FEW, H2, HANDSHAKE, HTTP, HTTPS, LARGE, ONE_EACH};
use crate::meter::{Core, memory_mib};
use crate::peers;
use crate::stage::{Setup, Stage, app};
use crate::support::Ingress;
use crate::table::Table;

pub fn beside_peers(stage: &Stage, rounds: usize) -> Table {
    let headings = [
        "Workload",
        "nginx, µs",
        "HAProxy",
        "Traefik",
        "tidegate",
        "Target",
        "Aim",
        "Header case kept",
        "After migrate",
    ];
    let mut table = Table::new("CPU for each request, as a ratio to nginx's", &headings);
    let with_case = || Setup {
        preserve_header_case: true,
        ..Setup::default()
    };
    let contenders = Core::Proxy.pin(|| {
        [
            peers::nginx(stage),
            peers::haproxy(stage),
            peers::traefik(stage),
            stage.tidegate(Setup::default()),
            stage.tidegate(with_case()),
            stage.tidegate(Setup {
                access_log: true,
                ..with_case()
            }),
        ]
    });
    for (workload, target, aim) in [
        (HTTP, 0.88, 0.7),
        (HTTPS, 0.7, 0.55),
        (H2, 0.52, 0.45),
        (LARGE, 0.8, 0.65),
        (HANDSHAKE, 0.8, 0.65),
        (ONE_EACH, 1.0, 0.75),
    ] {
        let costs = workload.compare(&contenders, rounds);
        let [haproxy, traefik, tidegate, case, migrated] =
            [1, 2, 3, 4, 5].map(|each| format!("{:.2}", costs.ratio(each)));
        let (nginx, target) = (
            format!("{:.1}", costs.microseconds(0)),
            table.at_most(target, costs.ratio(3)),
        );
        let case = format!("{case}, of {}", table.at_most(1.0, costs.ratio(4)));
        table.row([
            workload.name.into(),
            nginx,
            haproxy,
            traefik,
            tidegate,
            target,
            aim.to_string(),
            case,
            migrated,
        ]);
    }
    table
}

pub fn features(stage: &Stage, rounds: usize) -> Table {
    // The path that is asked for is the shortest, so of the regexes it is the last in turn.
    let paths = |kind, suffix: &str| {
        let paths: Vec<_> = (1..1000)
            .map(|n| format!("/api/v{n}{suffix}"))
            .chain([format!("/api{suffix}")])
            .collect();
        app().paths(
            &paths
                .iter()
                .map(|path| (path.as_str(), kind, "web"))
                .collect::<Vec<_>>(),
        )
    };
    let annotated = app()
        .paths(&[("/api(/|$)(.*)", "ImplementationSpecific", "web")])
        .annotation("rewrite-target", "/$2")
        .annotation("enable-cors", "true")
        .annotation("allowlist-source-range", "10.0.0.0/8,192.168.0.0/16,198.18.0.0/15");
    let hosts = (1..10_000)
        .map(|n| Ingress::new(&format!("host-{n}")))
        .chain([app()])
        .collect();
    let regexes = paths("ImplementationSpecific", "/(.*)").annotation("use-regex", "true");
    let serving = |ingresses| Setup {
        ingresses,
        folder: "/api",
        ..Setup::default()
    };
    let (names, setups): (Vec<_>, Vec<_>) = [
        (("One plain route", None), serving(vec![app()])),
        (("The same again, which shows the noise", None), serving(vec![app()])),
        (
            ("The access log", Some(15.0)),
            Setup {
                access_log: true,
                ..serving(vec![app()])
            },
        ),
        (
            ("A rewrite, CORS and an allow list", Some(20.0)),
            serving(vec![annotated]),
        ),
        (
            ("preserveHeaderCase", None),
            Setup {
                preserve_header_case: true,
                ..serving(vec![app()])
            },
        ),
        (
            ("An Ingress without TLS or annotations", Some(5.0)),
            serving(vec![Ingress::new("app")]),
        ),
        (
            ("An Ingress that redirects to HTTPS", None),
            serving(vec![Ingress::new("app").tls("app")]),
        ),
        (
            ("A wildcard host", Some(5.0)),
            serving(vec![Ingress::new("app").host("*.example.com")]),
        ),
        (
            ("A rate limit", Some(10.0)),
            serving(vec![app().annotation("limit-rps", "1000000")]),
        ),
        (
            ("300 pods", Some(10.0)),
            Setup {
                pods: 300,
                ..serving(vec![app()])
            },
        ),
        (
            ("400 pods, which is more than the pool holds", None),
            Setup {
                pods: 400,
                ..serving(vec![app()])
            },
        ),
        (("10,000 hosts", Some(10.0)), serving(hosts)),
        (
            ("1,000 prefixes on one host", Some(10.0)),
            serving(vec![paths("Prefix", "")]),
        ),
        (("1,000 regexes on one host", Some(10.0)), serving(vec![regexes])),
    ]
    .into_iter()
    .unzip();
    let contenders: Vec<_> = Core::Proxy.pin(|| setups.into_iter().map(|setup| stage.tidegate(setup)).collect());
    // The differences are small, so they take more rounds.
    let costs = HTTP.compare(&contenders, 3 * rounds);
    let mut table = Table::new(
        "CPU for each request of the http workload",
        &["With", "µs", "Added, %", "Target"],
    );
    for (index, (name, target)) in names.into_iter().enumerate() {
        let added = (costs.ratio(index) - 1.0) * 100.0;
        let target = target.map(|target| table.at_most(target, added)).unwrap_or_default();
        table.row([
            name.into(),
            format!("{:.1}", costs.microseconds(index)),
            format!("{added:.1}"),
            target,
        ]);
    }
    table
}

pub fn cache(stage: &Stage, rounds: usize) -> Table {
    let zone = "proxy_cache_path pages keys_zone=pages:1m;";
    let directives = "proxy_buffering on; proxy_cache pages; proxy_cache_valid 1h;";
    let setup = Setup {
        ingresses: vec![app().annotation("configuration-snippet", directives)],
        fields: vec![("allowSnippetAnnotations", true.into()), ("httpSnippet", zone.into())],
        ..Setup::default()
    };
    let contenders = Core::Proxy.pin(|| [peers::nginx_proxy(stage, zone, directives), stage.tidegate(setup)]);
    let mut table = Table::new(
        "CPU for a hit of the cache, as a ratio to nginx's",
        &["Workload", "nginx, µs", "tidegate", "Target"],
    );
    for workload in [HTTP, HTTPS, H2, LARGE] {
        let costs = workload.compare(&contenders, rounds);
        let target = table.at_most(1.0, costs.ratio(1));
        table.row([
            workload.name.into(),
            format!("{:.1}", costs.microseconds(0)),
            format!("{:.2}", costs.ratio(1)),
            target,
        ]);
    }
    table
}

pub fn firewall(stage: &Stage, rounds: usize) -> Table {
    let base = app().annotation("enable-modsecurity", "true");
    let routes = [
        ("No firewall", app()),
        ("The base configuration", base.clone()),
        ("The Core Rule Set", base.annotation("enable-owasp-core-rules", "true")),
    ];
    let start = |(_, route): &(_, Ingress)| {
        stage.tidegate(Setup {
            ingresses: vec![route.clone()],
            ..Setup::default()
        })
    };
    let contenders = Core::Proxy.pin(|| routes.each_ref().map(start));
    let costs = FEW.compare(&contenders, rounds);
    let mut table = Table::new("A small GET through ModSecurity", &["With", "CPU, µs", "Memory, MiB"]);
    for (index, (name, _)) in routes.iter().enumerate() {
        let figures = [costs.microseconds(index), memory_mib(&contenders[index].process)];
        table.row(
            [name.to_string()]
                .into_iter()
                .chain(figures.map(|figure| format!("{figure:.0}"))),
        );
    }
    table
}
