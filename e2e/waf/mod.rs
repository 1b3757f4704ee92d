//! ModSecurity, with Debian's Core Rule Set. `make test-waf` builds the engine in.

#[cfg(not(feature = "waf"))]
mod absent;
#[cfg(feature = "waf")]
mod inspection;
#[cfg(feature = "waf")]
mod memory;
#[cfg(feature = "waf")]
mod neighbours;
#[cfg(feature = "waf")]
mod rules;

use serde_json::json;

use crate::support::*;

const ON: (&str, &str) = ("enable-modsecurity", "true");
const OTHER: &str = "http://other.example.com/";

fn start(pod: &Backend) -> SiteBuilder {
    Site::serving(&[pod])
        .with(Ingress::new("other"))
        .spec(json!({"allowSnippetAnnotations": true}))
}

#[cfg(feature = "waf")]
const INJECTION: &str = "http://app.example.com/?id=1%27%20OR%20%271%27=%271%27%20--%20";

/// The annotations of a route that blocks with the Core Rule Set, after these rules of its own.
#[cfg(feature = "waf")]
fn block_with(site: &mut Site, rules: &str) {
    site.annotate(&[
        ON,
        ("enable-owasp-core-rules", "true"),
        ("modsecurity-snippet", &blocking(rules)),
    ]);
}

#[cfg(feature = "waf")]
fn blocking(rules: &str) -> String {
    format!("Include /etc/nginx/modsecurity/modsecurity.conf\nSecRuleEngine On\n{rules}")
}

/// An Ingress that blocks with these rules alone.
#[cfg(feature = "waf")]
fn guarded(name: &str, rules: &str) -> Ingress {
    let snippet = format!("SecRuleEngine On\n{rules}");
    Ingress::new(name)
        .annotation(ON.0, ON.1)
        .annotation("modsecurity-snippet", &snippet)
}

#[cfg(feature = "waf")]
fn deny_word(word: &str) -> String {
    format!("SecRule ARGS \"@streq {word}\" \"id:1,phase:1,deny,status:418\"")
}

#[test]
fn an_invalid_switch_closes_the_route() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    for value in ["on", ""] {
        site.annotate(&[(ON.0, value)]);
        assert_eq!([site.status(APP), site.status(OTHER)], [503, 200], "{value:?}");
    }
    site.annotate(&[("enable-owasp-core-rules", "true")]);
    assert_eq!(site.status(APP), 200);
    site.wait_for_log(&[
        "app/app",
        "enable-owasp-core-rules",
        "only where enable-modsecurity is true",
    ]);
}

#[cfg(feature = "waf")]
#[test]
fn a_route_policy_has_rules_and_cannot_turn_off_those_of_its_gateway() {
    use crate::support::gateways::*;
    let pod = Backend::named("web");
    let rules =
        |rules: &str| json!({"enableModsecurity": true, "modsecuritySnippet": format!("SecRuleEngine On\n{rules}")});
    let mut site = Site::builder()
        .service("web", &[&pod])
        .spec(json!({"allowSnippetAnnotations": true, "gatewayAddress": "Shared"}))
        .with(gateway("edge", [listener("HTTP", 80)]))
        .with(http_route("app", to("web")))
        .with(route_policy("edge", &["Gateway/edge"], rules(&deny_word("evil"))))
        .with(route_policy(
            "own",
            &["HTTPRoute/app"],
            json!({"enableModsecurity": false}),
        ))
        .start();
    let statuses = |site: &Site| ["good", "evil", "vile"].map(|word| site.status(&format!("{APP}?q={word}")));
    assert_eq!(statuses(&site), [200, 418, 200]);
    site.apply(route_policy("edge", &["Gateway/edge"], rules(&deny_word("vile"))));
    wait_until("the new rules hold", || {
        let now = statuses(&site);
        assert_eq!(now[0], 200, "the old rules serve during the trial");
        now == [200, 200, 418]
    });
    site.apply(route_policy("edge", &["Gateway/edge"], rules("SecNonsense On")));
    wait_until("faulty rules close the route", || statuses(&site) == [503; 3]);
}
