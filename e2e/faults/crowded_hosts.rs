//! Changes on a host that many Ingresses share.

use serde_json::json;

use super::drill::Drill;
use crate::support::*;

fn on_app(name: &str, path: &str) -> Ingress {
    Ingress::new(name)
        .host("app.example.com")
        .paths(&[(path, "Prefix", "web")])
}

#[test]
fn every_route_of_a_crowded_host_follows_what_the_host_passes_down() {
    let pod = Backend::named("web");
    let spec = |global: &str| json!({"allowSnippetAnnotations": true, "serverSnippet": global});
    let crowd = (0..200).map(|n| on_app(&format!("i{n}"), &format!("/s{n}")));
    let mut drill = Drill::start(crowd.fold(Site::serving(&[&pod]).spec(spec("")), SiteBuilder::with));
    let url = format!("{APP}s100");
    for (snippet, status) in [("deny all;", 403), ("allow all;", 200), ("deny all;", 403)] {
        drill.apply(on_app("edited", "/edited").annotation("server-snippet", snippet));
        assert_eq!(drill.status(&url), status, "{snippet}");
    }
    drill.delete("Ingress", "edited");
    assert_eq!(drill.status(&url), 200);
    drill.configure(spec("if ($host = app.example.com) { return 403; }"));
    assert_eq!(drill.status(&url), 403);
    drill.finish();
}

#[test]
fn a_refused_ingress_with_many_paths_fences_only_those() {
    let pod = Backend::named("web");
    let mut drill = Drill::start(Site::serving(&[&pod]));
    let paths: Vec<_> = (0..500).map(|n| format!("/refused/{n}")).collect();
    let rules: Vec<_> = paths.iter().map(|path| (path.as_str(), "Prefix", "web")).collect();
    // Snippets are off, and a snippet is a guard.
    drill.apply(
        on_app("bad", "/")
            .paths(&rules)
            .annotation("configuration-snippet", "deny all;"),
    );
    let statuses = |drill: &Drill| {
        ["refused/499/a", "REFUSED/0", "refused/500", ""].map(|path| drill.status(&format!("{APP}{path}")))
    };
    assert_eq!(statuses(&drill), [503, 200, 200, 200]);
    drill.annotate(&[("use-regex", "true")]);
    assert_eq!(statuses(&drill), [503, 503, 200, 200]);
    drill.finish();
}

#[test]
fn the_winners_of_plain_paths_are_warned_for_as_long_as_a_neighbour_uses_a_regex() {
    let pod = Backend::named("web");
    let site = Site::serving(&[&pod]).with(on_app("winner", "/a").created(1));
    let mut site = site.with(on_app("loser", "/a").created(2)).start();
    // The loser has a warning of its own, and so has the harness's Ingress.
    let warned = |site: &Site, count| site.wait_for_metric("tidegate_ingresses", &[r#"verdict="warned""#], count);
    warned(&site, 2);
    site.apply(on_app("regex", "/b").annotation("use-regex", "true"));
    warned(&site, 3);
    site.wait_for_log(&["app/winner", "Ingress app/regex uses a regex"]);
    site.delete("Ingress", "regex");
    warned(&site, 2);
    assert_eq!(site.stop().lines_with("uses a regex"), 1);
}
