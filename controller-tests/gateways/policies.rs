//! RoutePolicy in a cluster: its status, its Secrets, a restart and the webhook.

use super::*;

const ANCESTOR: &str = "/ancestors/0";

fn try_out(install: &Install, spec: Value) -> (bool, String) {
    let output = install.try_kubectl(
        &["apply", "--dry-run=server", "-f", "-"],
        &route_policy("new", &[], spec).to_string(),
    );
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_policy_says_how_it_fares_and_no_replica_serves_without_it() {
    in_private_network(|| {
        let install = start();
        let first = replica(&install, "a").start();
        let route = http_route("app", to("web"));
        let guard = route_policy(
            "guard",
            &["HTTPRoute/app"],
            json!({"authType": "basic", "authSecret": "users"}),
        );
        install.apply_all([gateway("edge", [listener("HTTP", 80)]), guard.clone()]);
        condition(&install, &guard, ANCESTOR, "Accepted=False Invalid");
        condition(&install, &guard, ANCESTOR, "ResolvedRefs=False InvalidReference");
        install.apply(objects::secret("users", &[("auth", "user:{PLAIN}sesame")]));
        condition(&install, &guard, ANCESTOR, "Accepted=False TargetNotFound");

        install.apply(route.clone());
        condition(&install, &guard, ANCESTOR, "Accepted=True Accepted");
        let ancestors = install.get(guard.clone())["status"]["ancestors"].take();
        assert_eq!(
            (
                ancestors.as_array().unwrap().len(),
                &ancestors[0]["ancestorRef"]["name"]
            ),
            (1, &json!("edge"))
        );
        let request = at(port_of(&install, "edge"), APP);
        let first_answer = || wait_for("the port answers", || request.try_send().ok()).status();
        assert_eq!(first_answer(), 401);

        let rival = guard.clone().and("metadata.name", "rival");
        install.apply(rival.clone());
        assert!(condition(&install, &rival, ANCESTOR, "Accepted=False Conflicted").contains("app/guard"));
        install.apply(rival.clone().and("spec.authURL", "nonsense"));
        let message = condition(&install, &route, "/parents/0", "ResolvedRefs=False InvalidPolicy");
        assert!(
            message.contains("RoutePolicy app/rival") && message.contains("spec.authURL"),
            "{message}"
        );
        assert_eq!(request.status(), 503);
        install.kubectl(&["delete", "-n", "app", "routepolicy", "rival"]);
        condition(&install, &route, "/parents/0", "ResolvedRefs=True ResolvedRefs");

        drop(first);
        let _second = replica(&install, "b")
            .flag("--validating-webhook=127.0.0.1:8441")
            .spawn();
        assert_eq!(first_answer(), 401);
        the_schema_and_the_webhook_refuse_a_faulty_policy(&install);
    });
}

fn the_schema_and_the_webhook_refuse_a_faulty_policy(install: &Install) {
    assert!(
        try_out(install, json!({"limitRPS": "many"}))
            .1
            .contains("spec.limitRPS")
    );
    let url = json!({"url": "https://127.0.0.1:8441/tidegate/v1/routepolicies"});
    crate::webhook::set_client_config(install, 2, &url);
    wait_until("a snippet is denied", || {
        let (is_admitted, said) = try_out(install, json!({"configurationSnippet": "return 200;"}));
        !is_admitted && said.contains("spec.configurationSnippet: snippets are not allowed")
    });
    let sound = json!({"authType": "basic", "authSecret": "missing", "corsMaxAge": 5, "enableCORS": true, "proxyBuffering": "on"});
    assert_eq!(try_out(install, sound), (true, String::new()));
}
