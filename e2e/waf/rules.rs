//! Which rules a route gets, and what an Ingress's may do.

use std::fs;

use tempfile::TempDir;

use super::*;

fn deny(word: &str, id: u32) -> String {
    format!("SecRule ARGS \"@streq {word}\" \"id:{id},phase:2,deny,status:418\"\n")
}

#[test]
fn an_exclusion_lets_a_request_pass() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    for exclusion in [
        "SecRuleRemoveById 942100",
        "SecRuleRemoveByTag attack-sqli",
        "SecRuleUpdateTargetById 942100 \"!ARGS:id\"",
        "SecRule REQUEST_FILENAME \"@streq /\" \\\n  \"id:1,phase:1,pass,nolog,\\\n  ctl:ruleRemoveById=942100\"",
    ] {
        block_with(&mut site, exclusion);
        assert_eq!(
            [site.status(INJECTION), site.status(&format!("{APP}?a=/etc/passwd"))],
            [200, 403],
            "{exclusion}"
        );
    }
}

#[test]
fn the_rule_set_is_included_by_the_paths_of_ingress_nginx() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    let rule_set = "Include /etc/nginx/owasp-modsecurity-crs";
    for includes in [
        format!("{rule_set}/nginx-modsecurity.conf"),
        format!("{rule_set}/crs-setup.conf\n{rule_set}/rules/*.conf"),
    ] {
        site.annotate(&[ON, ("modsecurity-snippet", &format!("SecRuleEngine On\n{includes}"))]);
        assert_eq!([site.status(INJECTION), site.status(APP)], [403, 200], "{includes}");
    }
}

#[test]
fn the_global_rules_hold_under_those_of_an_ingress() {
    let (pod, logs) = (Backend::named("web"), TempDir::new().unwrap());
    let audit = logs.path().join("audit.log");
    let rules = format!(
        "SecRuleEngine On\nSecAuditEngine RelevantOnly\nSecAuditLogParts ABHZ\nSecAuditLog {}\n",
        audit.display()
    );
    let spec = |rules: &str| {
        json!({"allowSnippetAnnotations": true, "enableModsecurity": true, "enableOWASPModsecurityCRS": true,
               "modsecuritySnippet": rules})
    };
    let mut site = start(&pod).spec(spec(&rules)).start();
    assert_eq!(
        [INJECTION, APP, "http://unknown.test/?a=/etc/passwd"].map(|url| site.status(url)),
        [403, 200, 403]
    );
    wait_until("the audit log has it", || {
        fs::read_to_string(&audit).unwrap().contains("942100")
    });

    site.annotate(&[
        ("modsecurity-snippet", &deny("tea", 1)),
        ("enable-owasp-core-rules", "false"),
    ]);
    assert_eq!(
        [INJECTION, &format!("{APP}?a=tea"), &format!("{OTHER}?a=tea")].map(|url| site.status(url)),
        [403, 418, 200]
    );
    for annotation in [("modsecurity-snippet", "SecRuleEngine DetectionOnly"), (ON.0, "false")] {
        site.annotate(&[annotation]);
        assert_eq!(site.status(INJECTION), 200);
    }

    site.annotate(&[]);
    site.configure(spec("SecRuleEngine Perhaps"));
    site.wait_for_log(&["spec.modsecuritySnippet", "Perhaps"]);
    assert_eq!([site.status(INJECTION), site.status(APP)], [403, 200]);
}

#[test]
fn mounted_files_count_before_what_is_built_in() {
    let (pod, root) = (Backend::named("web"), TempDir::new().unwrap());
    for (path, text) in [
        ("modsecurity/modsecurity.conf", "SecRuleEngine On\n".into()),
        ("owasp-modsecurity-crs/crs-setup.conf.example", deny("setup", 1)),
        (
            "owasp-modsecurity-crs/rules/REQUEST-901-INITIALIZATION.conf",
            deny("rule", 2),
        ),
    ] {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), text).unwrap();
    }
    let mut site = start(&pod).flag(format!("--waf-dir={}", root.path().display())).start();
    site.annotate(&[ON, ("enable-owasp-core-rules", "true")]);
    assert_eq!(
        [&format!("{APP}?a=setup"), &format!("{APP}?a=rule"), INJECTION].map(|url| site.status(url)),
        [418, 418, 200]
    );
}

#[test]
fn single_mounted_files_join_the_installed_rule_set() {
    let (pod, root) = (Backend::named("web"), TempDir::new().unwrap());
    let folder = root.path().join("owasp-modsecurity-crs");
    fs::create_dir_all(folder.join("rules")).unwrap();
    let setup = fs::read_to_string("/etc/modsecurity/crs/crs-setup.conf").unwrap();
    fs::write(folder.join("crs-setup.conf"), setup + &deny("setup", 1)).unwrap();
    fs::write(
        folder.join("rules/REQUEST-900-EXCLUSION-RULES-BEFORE-CRS.conf"),
        deny("rule", 2),
    )
    .unwrap();
    let mut site = start(&pod).flag(format!("--waf-dir={}", root.path().display())).start();
    block_with(&mut site, "");
    let urls = [&format!("{APP}?a=setup"), &format!("{APP}?a=rule"), INJECTION, APP];
    assert_eq!(urls.map(|url| site.status(url)), [418, 418, 403, 200]);
}

#[test]
fn a_folded_snippet_keeps_its_rules() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    let rules =
        r#"SecAuditEngine On SecRuleEngine On SecRule REQUEST_HEADERS_NAMES "@streq X-Debug" "id:1,phase:1,deny""#;
    site.annotate(&[ON, ("modsecurity-snippet", rules)]);
    assert_eq!(
        [site.request(APP).header("X-Debug", "1").status(), site.status(APP)],
        [403, 200]
    );
}

#[test]
fn rules_that_crash_the_engine_close_only_their_route() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    let unreached =
        |rule: &str| format!("SecRule ARGS \"@streq rare\" \"id:1,phase:1,deny,chain\"\nSecRule {rule} \"t:none\"");
    for rules in [
        unreached(r#"FILES:/(/ "@rx a""#),
        unreached(r#"FILES "@rxGlobal (""#),
        unreached(r#"FILES "@verifySSN (""#),
        unreached(r#"ARGS "@validateByteRange 99999999""#),
        r#"SecRuleUpdateTargetById 942100 "!REQUEST_COOKIES:/*_ga/""#.into(),
        "SecAction \"id:1,pass\nSecMarker\tx\n\"".into(),
        format!(
            "SecAction \"id:1,phase:1,setvar:tx.a=xx{}\"",
            ",setvar:tx.a=%{tx.a}%{tx.a}".repeat(34)
        ),
    ] {
        site.annotate(&[ON, ("modsecurity-snippet", &format!("SecRuleEngine On\n{rules}"))]);
        assert_eq!(
            [site.status(&format!("{APP}?a=rare")), site.status(OTHER)],
            [503, 200],
            "{rules}"
        );
    }
    site.wait_for_log(&["app/app", "closed", "did not survive a trial"]);
    block_with(&mut site, r#"SecRuleUpdateTargetById 942100 "!REQUEST_COOKIES:/^_ga/""#);
    assert_eq!([site.status(INJECTION), site.status(APP)], [403, 200]);
}

#[test]
fn a_fault_in_one_snippet_does_not_spoil_the_next() {
    let pod = Backend::named("web");
    let mut site = start(&pod).start();
    site.annotate(&[
        ON,
        (
            "modsecurity-snippet",
            r#"SecRuleUpdateTargetById 942100 "!ARG:password""#,
        ),
    ]);
    assert_eq!(site.status(APP), 503);
    site.annotate(&[
        ON,
        ("modsecurity-snippet", &format!("SecRuleEngine On\n{}", deny("tea", 1))),
    ]);
    assert_eq!([site.status(&format!("{APP}?a=tea")), site.status(APP)], [418, 200]);
}

#[test]
fn rules_that_reach_outside_or_do_not_load_close_only_their_route() {
    let (pod, folder) = (Backend::named("web"), TempDir::new().unwrap());
    let (secret, log) = (folder.path().join("secret.conf"), folder.path().join("log"));
    fs::write(&secret, "hush\n").unwrap();
    let mut site = start(&pod).start();
    for (rules, cause) in [
        (format!("Include {}", secret.display()), "can be included"),
        (
            format!("SecRuleEngine OnInclude {}", secret.display()),
            "could be taken for an Include",
        ),
        (
            format!("SecRule ARGS \"@pmFromFile {}\" \"id:1\"", secret.display()),
            "@pmFromFile",
        ),
        (format!("SecRemoteRules key http://{}/", pod.address), "SecRemoteRules"),
        ("SecAction \"id:1,phase:1,redirect:/%{ENV.PATH}\"".into(), "not of ENV"),
        (
            "Include /etc/nginx/modsecurity/absent.conf".into(),
            "no file for /etc/nginx/modsecurity/absent.conf",
        ),
        ("SecRule ARGS a \"id:1,explode\"".into(), "explode"),
        (deny("a", 7) + &deny("b", 7), "7 is duplicated"),
    ] {
        site.annotate(&[ON, ("modsecurity-snippet", &rules)]);
        assert_eq!(site.status(APP), 503, "{rules}");
        site.wait_for_log(&["app/app", "closed", "modsecurity-snippet", cause]);
    }
    assert_eq!((pod.requests(), site.status(OTHER)), (0, 200));

    let logging = format!("SecDebugLog {0}\nSecAuditEngine On\nSecAuditLog {0}\n", log.display());
    let rules = format!(
        "SecRuleEngine On\n{logging}SecAction \"id:2,phase:1,pass,nolog,ctl:auditEngine=Off\"\n{}",
        deny("tea", 1)
    );
    site.annotate(&[ON, ("modsecurity-snippet", &rules)]);
    assert_eq!([site.status(&format!("{APP}?a=tea")), site.status(APP)], [418, 200]);
    site.wait_for_log(&["app/app", "left out: SecDebugLog, SecAuditEngine, SecAuditLog"]);
    assert!(!site.stop().stderr.contains("hush"));
    assert!(!log.exists());
}

#[test]
fn equal_rules_are_compiled_once_and_different_ones_are_bounded() {
    let pod = Backend::named("web");
    let guarded = |name: &str| {
        Ingress::new(name)
            .annotation(ON.0, ON.1)
            .annotation("enable-owasp-core-rules", "true")
    };
    let site = (0..20).fold(start(&pod), |site, at| site.with(guarded(&format!("same-{at}"))));
    let mut site = site.flag("--max-waf-rule-sets=1").start();
    block_with(&mut site, "");
    assert_eq!(
        [site.status("http://same-19.example.com/"), site.status(APP)],
        [200, 503]
    );
    site.wait_for_log(&["app/app", "--max-waf-rule-sets"]);
}
