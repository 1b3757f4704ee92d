//! What the engine holds: variables, collections and the series of rules.

use super::*;
use crate::faults::drill::PROMPT_ALLOCATOR;
use crate::support::bulk::MIB;

const FORGOTTEN: &str = "collections are full";

#[test]
fn collections_are_bounded_and_a_full_one_leaves_other_namespaces_theirs() {
    let pod = Backend::named("web");
    let rules = r#"SecAction "id:1,phase:1,pass,nolog,initcol:ip=%{ARGS.who}"
                   SecRule IP:seen "@rx ." "id:2,phase:1,deny,nolog,status:418"
                   SecAction "id:3,phase:1,pass,nolog,setvar:ip.seen=x%{ARGS.pad}%{ARGS.pad}%{ARGS.pad}%{ARGS.pad}""#;
    let site = start(&pod)
        .service("hog/web", &[&pod])
        .spec(json!({"allowSnippetAnnotations": true, "disableAccessLog": true, "keepAliveRequests": 10_000}));
    let site = site.with(guarded("app", rules)).with(guarded("hog/hog", rules));
    let mut site = site.env(PROMPT_ALLOCATOR.0, PROMPT_ALLOCATOR.1).start();
    let known = format!("{APP}?who=ada");
    assert_eq!([site.status(&known), site.status(&known)], [200, 418]);

    // Some 120 MiB, if all were kept.
    let (before, pad) = (site.memory(), "a".repeat(7000));
    let mut wire = site.request(APP).connect().unwrap();
    for who in 0..4400 {
        let request = site.request(&format!("http://hog.example.com/?who={who}&pad={pad}"));
        assert_eq!(request.send_on(&mut wire).unwrap().status(), 200);
    }
    site.wait_for_log(&["hog", FORGOTTEN]);
    wait_until("the memory is given back", || site.memory() < before + 40 * MIB as u64);
    let newest = "http://hog.example.com/?who=last";
    assert_eq!([site.status(newest), site.status(newest)], [200, 418]);

    // They also outlive an edit.
    site.apply(guarded("app", &format!("{rules}\nSecMarker edited")));
    assert_eq!(site.status(&known), 418);
}

#[test]
fn requests_that_store_nothing_new_do_not_fill_the_collections() {
    let pod = Backend::named("web");
    let rules = r#"SecAction "id:1,phase:1,pass,nolog,initcol:global=all,setvar:global.last=%{ARGS.pad}"
                   SecRule ARGS:pad "@rx ^a" "id:2,phase:1,status:302,redirect:/%{ARGS.pad},msg:'%{ARGS.pad}'""#;
    let site = start(&pod)
        .spec(json!({"allowSnippetAnnotations": true, "disableAccessLog": true, "keepAliveRequests": 10_000}));
    let mut site = site.with(guarded("app", rules)).start();
    let request = site.request(&format!("{APP}?pad={}", "a".repeat(7000)));
    let mut wire = request.connect().unwrap();
    for _ in 0..3000 {
        assert_eq!(request.send_on(&mut wire).unwrap().status(), 302);
    }
    assert_eq!(site.stop_at_once().lines_with(FORGOTTEN), 0);
}

#[test]
fn variables_cannot_outgrow_the_share_in_a_rule_that_the_trial_does_not_reach() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    let rarely = |actions: &str| format!("SecRule ARGS \"@beginsWith rare\" \"id:1,phase:2,pass,nolog,{actions}\"");
    site.apply(guarded("app", &rarely("setvar:tx.a=x%{tx.a}%{tx.a}")));
    assert_eq!(site.status(APP), 503);
    site.wait_for_log(&["app/app", "closed", "grow more than"]);

    let copies = format!("setvar:tx.a={}", "%{REQUEST_BODY}".repeat(1000));
    site.apply(guarded("app", &format!("SecRequestBodyAccess On\n{}", rarely(&copies))));
    let post = |size| site.request(&format!("{APP}?a=rare")).post(vec![b'a'; size]).status();
    assert_eq!([post(100), post(900_000), post(100)], [200, 503, 200]);
    site.wait_for_log(&["cannot inspect", "share of memory"]);
}

#[test]
fn a_body_that_outgrows_its_share_of_disk_never_passes_uninspected() {
    let pod = Backend::named("web");
    let spec = json!({"allowSnippetAnnotations": true, "spillBudget": "2Mi", "proxyBodySize": 0});
    let rules = |limits: &str| {
        format!("SecRequestBodyAccess On\n{limits}\nSecRule REQUEST_BODY \"@contains evil\" \"id:1,phase:2,deny\"")
    };
    let mut site = start(&pod).spec(spec).with(guarded("app", &rules(""))).start();
    let post = |site: &Site, size: usize, end: &str| {
        let form = site
            .request(APP)
            .header("Content-Type", "application/x-www-form-urlencoded");
        form.post(format!("a={}{end}", "a".repeat(size))).status()
    };
    assert_eq!([post(&site, MIB / 2, ""), post(&site, MIB / 2, "evil")], [200, 403]);
    assert_eq!((post(&site, 4 * MIB, "evil"), pod.requests()), (503, 1));

    // Rules that want only the start let the rest stream on.
    site.apply(guarded(
        "app",
        &rules("SecRequestBodyLimit 1000\nSecRequestBodyLimitAction ProcessPartial"),
    ));
    assert_eq!((post(&site, 4 * MIB, ""), pod.last().body.len()), (200, 4 * MIB + 2));
}

#[test]
fn the_hits_of_too_many_rules_are_folded() {
    let pod = Backend::named("web");
    let rule = |id: usize| {
        format!(
            "SecRule ARGS:a \"@streq {}\" \"id:{},phase:1,pass,log\"\n",
            id / 50,
            id + 1
        )
    };
    let rules: String = (0..1100).map(rule).collect();
    let site = start(&pod).with(guarded("app", &rules)).start();
    for group in 0..22 {
        assert_eq!(site.status(&format!("{APP}?a={group}")), 200);
    }
    site.wait_for_metric("tidegate_waf_rule_hits_total", &[], 1100);
    assert_eq!(
        site.metric("tidegate_waf_rule_hits_total", &[r#"rule="(other)""#]),
        100.0
    );
}
