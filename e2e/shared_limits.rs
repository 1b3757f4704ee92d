//! Limits for all replicas, in file mode. `controller-tests/shared_limits.rs` has those with Leases.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const YEAR: (&str, &str) = ("global-rate-limit-window", "8760h");

fn admitted(request: &Request, of: usize) -> usize {
    (0..of).filter(|_| request.status() == 200).count()
}

fn store_at(url: String) -> Value {
    json!({"rateLimitStore": url, "rateLimitStoreSecret": "app/store"})
}

#[test]
fn global_rate_limit_counts_by_its_key() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    let limit = [
        ("global-rate-limit", "3"),
        YEAR,
        ("global-rate-limit-key", "${http_x_user}"),
        ("global-rate-limit-ignored-cidrs", "127.0.0.9, 10.0.0.0/8"),
    ];
    site.annotate(&limit);
    let request = site.request(APP);
    let ann = request.clone().header("X-User", "ann");
    let clients = [
        ann.clone(),
        ann.clone().from("127.0.0.2"),
        ann.clone().from("127.0.0.9"),
        request.clone(),
        request.from("127.0.0.2"),
    ];
    assert_eq!(clients.each_ref().map(|each| admitted(each, 5)), [3, 0, 5, 3, 3]);
    assert_eq!(ann.status(), 429);

    site.configure(json!({"globalRateLimitStatusCode": 420}));
    assert_eq!(ann.status(), 420);
    site.annotate(&[("global-rate-limit", "5"), YEAR, limit[2]]);
    assert_eq!(admitted(&ann, 5), 2);
}

#[test]
fn a_global_rate_limit_with_a_fault_says_so() {
    let pod = Backend::named("web");
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[("global-rate-limit", "1")]);
    site.wait_for_log(&["app/app", "without a window"]);
    assert_eq!(admitted(&site.request(APP), 3), 3);
    site.annotate(&[("global-rate-limit", "1"), ("global-rate-limit-window", "60")]);
    site.wait_for_log(&["app/app", "not a time with a unit"]);
    assert_eq!(site.status(APP), 503);
    site.annotate(&[("global-rate-limit", "1"), YEAR, ("global-rate-limit-key", "$nothing")]);
    site.wait_for_log(&["app/app", "may not tell clients apart"]);
    assert_eq!(admitted(&site.request(APP), 3), 1);
}

#[test]
fn a_store_is_reached_with_its_password_and_its_ca_alone() {
    let (pod, valkey) = (Backend::named("web"), Valkey::start(true));
    let mut site = Site::serving(&[&pod])
        .spec(store_at(format!("rediss://{}/2", valkey.address)))
        .start();
    let (password, ca, other) = (
        format!("{}\n", Valkey::PASSWORD),
        pki::authority_pem("ca"),
        pki::authority_pem("other"),
    );
    for (password, ca, said) in [
        (&*password, &other, "certificate is refused"),
        ("wrong sesame", &ca, "WRONGPASS"),
        (&*password, &ca, "limits are shared"),
    ] {
        site.apply(objects::secret("store", &[("password", password), ("ca.crt", ca)]));
        site.wait_for_log(&["rateLimitStore", said]);
    }
    assert!(!site.admin("/dump").send().text().contains("sesame"));
    assert_eq!(site.stop().lines_with("sesame"), 0);
}

#[test]
fn replicas_without_leases_count_each_other_in_the_store_and_never_wait_for_it() {
    let (pod, valkey) = (Backend::named("web"), Valkey::start(false));
    let app = Ingress::new("app")
        .annotation("global-rate-limit", "60")
        .annotation(YEAR.0, YEAR.1);
    let sites = [(); 2].map(|()| {
        Site::serving(&[&pod])
            .with(app.clone())
            .with(objects::secret("store", &[("password", Valkey::PASSWORD)]))
            .spec(store_at(format!("redis://{}", valkey.address)))
            .start()
    });
    for site in &sites {
        site.wait_for_log(&["limits are shared", "\"replicas\":2"]);
    }
    // It takes connections, and answers nothing.
    valkey.process.as_ref().unwrap().signal(Signal::STOP);
    assert_eq!(sites.each_ref().map(|site| admitted(&site.request(APP), 50)), [30, 30]);
    sites[0].wait_for_log(&["rateLimitStore is unavailable"]);
    assert_eq!(admitted(&sites[0].request(APP).from("127.0.0.2"), 50), 30);
}
