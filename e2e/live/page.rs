//! `tidegate ui`, in a browser.

use std::process::Command;

use super::browser::{Browser, ENTER, TAB};
use super::*;

const VIEWS: [(&str, &str); 5] = [
    ("overview", ""),
    ("routes", "routes"),
    ("certificates", "certificates"),
    ("answers", "answers"),
    ("explain", "explain?url=https://shop.example.com/cart"),
];

/// The running command, and the address that it has printed.
pub fn start_ui(command: &mut Command) -> (Process, String) {
    let process = Process::spawn(command);
    let url = process.wait_for_stdout(&["http://127.0.0.1:"]);
    (process, url)
}

fn ui_of(proxy: &Proxy) -> (Process, String) {
    start_ui(tidegate().args(["ui", &format!("--admin={}", proxy.admin)]))
}

/// Each view fits its window, shows no secret, and gives the console nothing to say.
fn look_at_every_view(browser: &Browser, url: &str, name: &str) {
    for (width, colours) in [(360, "dark"), (1200, "light")] {
        browser.emulate(width, colours);
        for (view, path) in VIEWS {
            browser.open(&format!("{url}{path}"));
            browser.picture(&format!("{name}-{view}-{colours}"));
            let fits = browser.evaluate("document.documentElement.scrollWidth <= innerWidth");
            let ink = browser.evaluate("getComputedStyle(document.body).color");
            assert_eq!(
                (fits, ink == "rgb(255, 255, 255)"),
                (json!(true), colours == "dark"),
                "{view} at {width}"
            );
            assert!(!browser.text().contains("sesame"), "{view}");
        }
    }
    assert_eq!(browser.console(), json!([]));
}

#[test]
fn the_page_shows_a_live_install() {
    in_private_network(|| {
        let (browser, pod) = (Browser::start(), Backend::named("web"));
        an_empty_install_says_so(&browser);
        let mut site = shop(&pod).start();
        let (ui, url) = ui_of(&site);
        traffic_and_own_answers_come_without_a_reload(&browser, &site, &url);
        look_at_every_view(&browser, &url, "shop");
        markup_stays_text(&browser, &url);
        it_works_by_keyboard(&browser, &mut site, &url);
        strangers_get_nothing(&url);

        browser.open(&url);
        drop(site);
        browser.wait_for_text(&["No replica answers"]);
        drop(ui);
        browser.wait_for_text(&["tidegate ui has stopped"]);
    });
}

fn an_empty_install_says_so(browser: &Browser) {
    let folder = tempfile::TempDir::new().unwrap();
    let proxy = Launch::new()
        .flag(format!("--files={}", folder.path().display()))
        .start();
    let (_ui, url) = ui_of(&proxy);
    look_at_every_view(browser, &url, "empty");
    for (path, words) in [
        ("routes", "No Ingress or route of"),
        ("certificates", "No Ingress or Gateway asks for TLS"),
        ("answers", "every request so far"),
    ] {
        browser.open(&format!("{url}{path}"));
        browser.wait_for_text(&[words]);
    }
}

fn traffic_and_own_answers_come_without_a_reload(browser: &Browser, site: &Site, url: &str) {
    browser.open(&format!("{url}routes?show=errors"));
    browser.wait_for_text(&["Nothing matches"]);
    wait_until("the route shows its errors", || {
        for url in [
            "shop.example.com/",
            "shop.example.com/cart?token=sesame",
            "admin.example.com/",
            "unknown.test/",
        ] {
            site.status(&format!("http://{url}"));
        }
        browser.text().contains("shop.example.com/cart") && browser.text().contains("100.0%")
    });
    browser.open(&format!("{url}answers?q=shop/web"));
    browser.wait_for_text(&["NoEndpoints", "GET shop.example.com/cart", "127.0.0.1"]);
    assert!(!browser.text().contains("RouteClosed"));
}

fn markup_stays_text(browser: &Browser, url: &str) {
    let typed = form_urlencoded::byte_serialize(format!("\">{MARKUP}").as_bytes()).collect::<String>();
    for path in [
        "routes".into(),
        format!("routes?q={typed}"),
        format!("explain?url={typed}&from={typed}"),
    ] {
        browser.open(&format!("{url}{path}"));
        assert_eq!(
            browser.evaluate("document.querySelectorAll('img, #injected').length"),
            0,
            "{path}"
        );
    }
    browser.open(&format!("{url}routes"));
    browser.wait_for_text(&["<img src=x onerror="]);
}

fn it_works_by_keyboard(browser: &Browser, site: &mut Site, url: &str) {
    browser.open(url);
    browser.press(&[TAB, TAB, ENTER].concat());
    browser.wait_for_text(&["legacy.example.com"]);
    browser.press("/wiki");
    browser.wait_for_text(&["1 to 1 of 1", "wiki.example.com"]);
    browser.press(&[TAB, TAB].concat());
    // A refresh leaves the focus on the link.
    site.apply(Ingress::new("staff/wiki2"));
    browser.wait_for_text(&["wiki2.example.com"]);
    browser.press(ENTER);
    browser.wait_for_text(&["Service staff/web:80", "the auth server", "Ingress staff/wiki"]);
    assert!(!browser.text().contains("sesame"));
}

fn strangers_get_nothing(url: &str) {
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let to = |host: &str, path: &str| Request::new(address.parse().unwrap(), &format!("http://{host}/{path}"));
    let requests = [
        to(address, path),
        to(address, ""),
        to(address, "0123/routes"),
        to("other.test", path),
        to(address, path).header("Origin", "https://other.test"),
        to(address, path).post("a"),
    ];
    assert_eq!(requests.map(|request| request.status()), [200, 403, 403, 403, 403, 405]);
}

#[test]
fn ten_thousand_ingresses_make_a_small_page() {
    in_private_network(|| {
        let (browser, pod, folder) = (
            Browser::start(),
            Backend::named("web"),
            tempfile::TempDir::new().unwrap(),
        );
        let certificate = pki::issue("sites", &["*.example.com"]);
        let of_team = |team| {
            objects::service(&format!("team-{team}/web"), &[&pod])
                .into_iter()
                .chain([objects::tls_secret(&format!("team-{team}/tls"), &certificate)])
        };
        let ingresses = (0..10_000).map(|number| {
            Ingress::new(&format!("team-{}/site-{number}", number % 200))
                .tls("tls")
                .into()
        });
        let text: String = (0..200)
            .flat_map(of_team)
            .chain(ingresses)
            .map(|object| format!("{object}\n"))
            .collect();
        std::fs::write(folder.path().join("all.json"), text).unwrap();
        let proxy = Launch::new()
            .flag(format!("--files={}", folder.path().display()))
            .start();
        for number in 0..150 {
            assert_eq!(proxy.status(&format!("http://site-{number}.example.com/")), 308);
        }
        let (_ui, url) = ui_of(&proxy);
        look_at_every_view(&browser, &url, "many");
        browser.open(&format!("{url}routes?page=100"));
        browser.wait_for_text(&["9901 to 10000 of 10000"]);
        assert!(
            browser
                .evaluate("document.querySelectorAll('*').length")
                .as_u64()
                .unwrap()
                < 2000
        );
        browser.press("/site-4711.");
        browser.wait_for_text(&["1 to 1 of 1", "team-111/site-4711"]);
    });
}
