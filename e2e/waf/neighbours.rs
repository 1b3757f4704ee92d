//! One namespace's rules are slow, and the others must not notice.

use std::fs;

use super::*;

const ON_TRIAL: &str = "tidegate_ingresses_on_trial";
const HOG: &str = "http://hog-0.example.com/";

fn hog(number: usize, rules: &str) -> Ingress {
    guarded(&format!("hog/hog-{number}"), rules)
}

fn many(operator: &str) -> String {
    let rule = |id| format!("SecRule ARGS \"@rx {operator}\" \"id:{id},phase:1,pass,nolog\"\n");
    (1000..2000).map(rule).collect()
}

/// Different for each number, and each uses up the CPU of its trial.
fn slow_to_try(number: usize) -> String {
    format!("SecMarker hog{number}\n{}", many("^(?:.|.|.)*[xy]$"))
}

/// The niceness of each of the proxy's threads with this name, in a state that counts.
fn niceness(site: &Site, name: &str, is_counted: fn(&str) -> bool) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{}/task", site.id())).unwrap();
    let stats = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("stat")).ok());
    let of_thread = |stat: String| {
        let fields: Vec<_> = stat.split_once(&format!("({name}) "))?.1.split(' ').collect();
        is_counted(fields[0]).then(|| fields[16].parse().unwrap())
    };
    stats.filter_map(of_thread).collect()
}

#[test]
fn endless_inspections_take_neither_the_threads_nor_the_queue_of_another_namespace() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let pod = Backend::named("web");
    // Quadratic in a long argument, and quick on the trial's short one.
    let slow = many("(?=[a-z]*[0-9])");
    let site = start(&pod)
        .service("hog/web", &[&pod])
        .with(guarded("app", &deny_word("tea")));
    let site = (0..20).fold(site, |site, number| site.with(hog(number, &slow)));
    let mut site = site.start();

    let send = |number: usize| {
        let url = format!("http://hog-{}.example.com/?a={}", number % 20, "a".repeat(8000));
        site.request(&url).begin()
    };
    // No Ingress has more than its own queue holds.
    let _flood: Vec<_> = (0..1100).map(send).collect();
    wait_until("the namespace's queue is full", || {
        site.metric("tidegate_waf_requests_total", &[r#"outcome="refused""#]) > 0.0
    });
    site.wait_for_log(&["hog", "too many requests wait"]);
    for _ in 0..20 {
        assert_eq!([site.status(APP), site.status(&format!("{APP}?a=tea"))], [200, 418]);
    }
    site.apply(guarded("app", &deny_word("coffee")));
    assert_eq!(site.status(&format!("{APP}?a=coffee")), 418);

    let (main, busy) = (
        niceness(&site, "tidegate", |_| true),
        niceness(&site, "waf", |state| state == "R"),
    );
    assert!(!busy.is_empty() && busy.iter().all(|each| *each > main[0]), "{busy:?}");
}

#[test]
fn slow_trials_hold_up_only_the_changes_of_their_own_namespace() {
    let (pod, newcomer) = (Backend::named("web"), Backend::named("newcomer"));
    let site = start(&pod).service("hog/web", &[&pod]);
    let mut site = site.with(hog(0, &deny_word("tea"))).with(guarded("app", "")).start();
    site.apply(
        Ingress::new("hog/open")
            .host("hog-0.example.com")
            .paths(&[("/open", "Prefix", "web")]),
    );
    let traffic = [HOG, APP].map(|url| Traffic::start(&site.request(url)));
    for number in 1..=30 {
        site.write_only(Change::Apply(hog(number, &slow_to_try(number)).into()));
    }
    site.wait_for_status("http://hog-30.example.com/", 503);
    let edited = hog(0, &deny_word("coffee")).paths(&[("/", "Prefix", "web"), ("/open/added", "Prefix", "web")]);
    site.write_only(Change::Apply(edited.into()));

    let slice = objects::endpoint_slice("web", 0, &newcomer, json!({"ready": true}));
    site.write_only(Change::Apply(slice));
    wait_until("the new pod is used", || site.get(OTHER).text() == "from newcomer");
    site.write_only(Change::Apply(guarded("app", &deny_word("milk")).into()));
    site.wait_for_status(&format!("{APP}?a=milk"), 418);

    // The edit still waits behind its namespace's trials, and the version before it serves.
    assert!(site.metric(ON_TRIAL, &[]) > 1.0);
    let statuses = |site: &Site| ["tea", "coffee"].map(|word| site.status(&format!("{HOG}?a={word}")));
    assert_eq!(statuses(&site), [418, 200]);
    assert_eq!(site.status(&format!("{HOG}open/added")), 503);
    for number in 1..=30 {
        site.write_only(Change::Delete(hog(number, "").into()));
    }
    site.wait_for_metric(ON_TRIAL, &[], 0);
    assert_eq!(statuses(&site), [200, 418]);
    assert_eq!(site.status(&format!("{HOG}open/added")), 200);
    for each in traffic {
        each.assert_unharmed();
    }
}

#[test]
fn a_replica_starts_with_all_sound_rules_and_without_those_of_a_slow_namespace() {
    let pod = Backend::named("web");
    let word = |number| format!("word{number}");
    let mut site = start(&pod).service("hog/web", &[&pod]).service("shop/web", &[&pod]);
    for number in 0..30 {
        site = site.with(hog(number, &slow_to_try(number)));
    }
    for number in 0..10 {
        site = site.with(guarded(&format!("shop/shop-{number}"), &deny_word(&word(number))));
    }
    let site = site.start();
    for number in 0..10 {
        let url = format!("http://shop-{number}.example.com/");
        assert_eq!(
            [site.status(&url), site.status(&format!("{url}?a={}", word(number)))],
            [200, 418]
        );
    }
    assert!(site.metric(ON_TRIAL, &[]) > 0.0);
    assert!((0..30).all(|number| site.status(&format!("http://hog-{number}.example.com/")) == 503));
    site.wait_for_log(&["hog/hog-0", "did not survive a trial", "s of CPU"]);
    site.wait_for_log(&["hog/hog-9", "slow to load"]);
}

#[test]
fn a_namespace_cannot_take_the_last_rule_sets() {
    let pod = Backend::named("web");
    let with_core_rules =
        |name: &str, word: &str| guarded(name, &deny_word(word)).annotation("enable-owasp-core-rules", "true");
    let site = start(&pod).service("hog/web", &[&pod]).flag("--max-waf-rule-sets=8");
    let site = (0..8).fold(site, |site, at| {
        site.with(with_core_rules(&format!("hog/hog-{at}"), &format!("w{at}")))
    });
    let mut site = site.start();
    site.apply(with_core_rules("app", "tea"));
    assert_eq!([site.status(APP), site.status("http://hog-7.example.com/")], [200, 503]);
}
