//! Where each kind of snippet applies, and in which order.

use super::*;
use crate::support::Ingress;

#[test]
fn the_operators_snippets_need_no_permission_and_run_after_the_tenants() {
    let pod = echoing();
    let spec = json!({
        "httpSnippet": "more_set_headers 'X-Http: 1';",
        "serverSnippet": "set $trail '${trail}S'; location = /blocked { return 403; }",
        "locationSnippet": "set $trail '${trail}L'; proxy_set_header X-Trail $trail;",
    });
    let mut site = Site::serving(&[&pod]).spec(spec.clone()).start();
    assert_eq!(
        (site.get(APP).header("x-http"), pod.last().header("x-trail")),
        (Some("1"), Some("SL"))
    );
    assert_eq!(
        [
            site.status(&at("/blocked")),
            site.status("http://unknown.example.com/blocked")
        ],
        [403, 403]
    );

    site.configure(allowing(spec));
    site.annotate(&[(SERVER, "set $trail s;"), (LOCATION, "set $trail '${trail}l';")]);
    site.get(APP);
    assert_eq!(pod.last().header("x-trail"), Some("sSlL"));
}

#[test]
fn the_oldest_server_snippet_holds_for_the_whole_host() {
    let pod = echoing();
    let ingress = |name, path, second| {
        Ingress::new(name)
            .host("app.example.com")
            .paths(&[(path, "Prefix", "web")])
            .created(second)
    };
    let old = ingress("app", "/", 1).annotation(SERVER, "add_header X-From old; location @here { return 200 here; }");
    let young = ingress("young", "/young", 2).annotation(SERVER, "add_header X-From young;");
    let young = young.annotation(LOCATION, "error_page 418 = @here; if ($arg_tea) { return 418; }");
    let site = Site::serving(&[&pod])
        .spec(allowing(json!({})))
        .with(old)
        .with(young)
        .start();
    assert_eq!(site.get(&at("/young")).header_values("x-from"), ["old"]);
    assert_eq!(answer(&site, "/young?tea=1"), "200 here");
    site.wait_for_log(&["app/young", "server-snippet"]);
}

#[test]
fn auth_snippets_shape_the_auth_request() {
    let (pod, auth) = (echoing(), Backend::named("auth"));
    let url = format!("http://{}/check", auth.address);
    let spec = json!({"globalAuthURL": url, "globalAuthSnippet": "proxy_set_header X-By operator;"});
    let mut site = Site::serving(&[&pod]).spec(allowing(spec)).start();
    assert_eq!((site.status(APP), auth.last().header("x-by")), (200, Some("operator")));

    site.annotate(&[
        ("auth-url", &url),
        (
            "auth-snippet",
            "proxy_set_header X-By tenant; if ($http_x_no) { return 403; }",
        ),
    ]);
    assert_eq!(
        (site.status(APP), auth.last().header_values("x-by")),
        (200, vec!["tenant"])
    );
    assert_eq!(
        (site.request(APP).header("X-No", 1).status(), auth.requests()),
        (403, 2)
    );
    assert_eq!(pod.last().header("x-by"), None);
}

#[test]
fn a_faulty_global_snippet_leaves_the_last_accepted_spec_in_force() {
    let pod = echoing();
    let mut site = Site::serving(&[&pod])
        .spec(json!({"locationSnippet": "return 418;"}))
        .start();
    site.configure(json!({"locationSnippet": "\nreturn 200 $nonsense;"}));
    site.wait_for_log(&["locationSnippet", "line 2", "nonsense"]);
    assert_eq!(site.status(APP), 418);
}
