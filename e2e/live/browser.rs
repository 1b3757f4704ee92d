//! Headless Chromium, driven by WebDriver. It runs in the test's own network, since it calls home when it starts.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const DRIVER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9515);
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
}

fn call(method: &str, path: &str, body: Value) -> Value {
    let request = Request::new(DRIVER, &format!("http://localhost{path}")).method(method);
    let response = request.body(body.to_string()).send();
    assert_eq!(response.status(), 200, "{path}: {}", response.text());
    serde_json::from_slice::<Value>(&response.body).unwrap()["value"].take()
}

impl Browser {
    pub fn start() -> Self {
        assert!(network::is_private(), "a Browser belongs inside in_private_network");
        let profile = TempDir::new().unwrap();
        let mut driver = Process::spawn(tool("chromedriver").arg(format!("--port={}", DRIVER.port())));
        driver.wait_until_up(|_| Request::new(DRIVER, "http://localhost/status").status() == 200);
        // In that network every user is root, for whom Chromium has no sandbox.
        let flags = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --disable-component-update --remote-debugging-pipe";
        let flags = flags
            .split(' ')
            .map(String::from)
            .chain([format!("--user-data-dir={}", profile.path().display())]);
        let options = json!({"binary": tool("chromium").get_program().to_str(), "args": Vec::from_iter(flags)});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "WARNING"}});
        let session = call("POST", "/session", json!({"capabilities": {"alwaysMatch": wanted}}));
        let browser = Self {
            session: format!("/session/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
            _profile: profile,
        };
        browser.emulate(1200, "light");
        browser
    }

    fn post(&self, command: &str, body: Value) -> Value {
        call("POST", &format!("{}/{command}", self.session), body)
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        self.post("goog/cdp/execute", json!({"cmd": command, "params": params}))
    }

    pub fn emulate(&self, width: u32, colours: &str) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 760, "deviceScaleFactor": 1, "mobile": false}),
        );
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": colours}]}),
        );
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({"url": url}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        );
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body?.innerText ?? ''").as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for_text(&self, words: &[&str]) {
        let is_shown = holds_within(PATIENCE, || words.iter().all(|word| self.text().contains(word)));
        assert!(is_shown, "the page lacks some of {words:?}:\n{}", self.text());
    }

    /// What the console has said since the last call, such as a blocked load or an error of the script.
    pub fn console(&self) -> Value {
        self.post("se/log", json!({"type": "browser"}))
    }

    /// Saves a picture in the folder that `TIDEGATE_SCREENSHOTS` names, if it is set.
    pub fn picture(&self, name: &str) {
        if let Some(folder) = std::env::var_os("TIDEGATE_SCREENSHOTS") {
            let encoded = self.devtools("Page.captureScreenshot", json!({}));
            let picture = BASE64_STANDARD.decode(encoded["data"].as_str().unwrap()).unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}.png")), picture).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // The driver is killed next, which would leave the browser running.
        let _ = Request::new(DRIVER, &format!("http://localhost{}", self.session))
            .method("DELETE")
            .try_send();
    }
}
