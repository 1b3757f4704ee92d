//! `tidegate run` as a child process.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::process::Command;

use regex::Regex;

use super::{Message, PATIENCE, Process, Request, holds_within, tidegate, wait_until};

const DEFAULT_FLAGS: [(&str, &str); 5] = [
    ("--http-listen", "127.0.0.1:0"),
    ("--https-listen", "127.0.0.1:0"),
    ("--admin-listen", "127.0.0.1:0"),
    ("--workers", "2"),
    ("--log-format", "json"),
];

/// A command line for `tidegate run`. What it leaves out of [`DEFAULT_FLAGS`] is added.
pub struct Launch(Command);

impl Launch {
    pub fn new() -> Self {
        let mut command = tidegate();
        command.arg("run");
        Self(command)
    }

    pub fn released() -> Option<Self> {
        Some(Self(super::process::released_tidegate()?).flag("run"))
    }

    /// One word, such as `--watch-namespace=app`.
    pub fn flag(mut self, flag: impl AsRef<str>) -> Self {
        self.0.arg(flag.as_ref());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Starts the process and waits for nothing.
    pub fn process(mut self) -> Process {
        for (flag, value) in DEFAULT_FLAGS {
            if !self.0.get_args().any(|given| given.to_string_lossy().starts_with(flag)) {
                self.0.arg(format!("{flag}={value}"));
            }
        }
        Process::spawn(&mut self.0)
    }

    /// Waits until it listens, ready or not.
    #[track_caller]
    pub fn spawn(self) -> Proxy {
        let mut process = self.process();
        let [http, https, admin] = ["http", "https", "admin"].map(|name| listener(&mut process, name));
        Proxy {
            process,
            http,
            https,
            admin,
        }
    }

    /// Waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Proxy {
        let mut proxy = self.spawn();
        wait_until("the proxy is ready", || {
            assert_eq!(proxy.exit_status(), None, "the proxy exited");
            proxy.is_ready()
        });
        proxy
    }
}

fn listener(process: &mut Process, name: &str) -> SocketAddr {
    let named = Regex::new(&format!(r#"listener"?[=:]"?{name}\b"#)).unwrap();
    let address = Regex::new(r#"address"?[=:]"?([^"\s]+)"#).unwrap();
    let line = process.announcement(|line| line.contains("listening") && named.is_match(line));
    address.captures(&line).unwrap()[1].parse().unwrap()
}

pub struct Proxy {
    process: Process,
    pub http: SocketAddr,
    pub https: SocketAddr,
    pub admin: SocketAddr,
}

impl Proxy {
    /// A request to the listener of the URL's scheme.
    pub fn request(&self, url: &str) -> Request {
        Request::new(
            if url.starts_with("https:") {
                self.https
            } else {
                self.http
            },
            url,
        )
    }

    #[track_caller]
    pub fn get(&self, url: &str) -> Message {
        self.request(url).send()
    }

    /// The response's status, or 0 when there is no whole response.
    pub fn status(&self, url: &str) -> u16 {
        self.request(url).status()
    }

    #[track_caller]
    pub fn wait_for_status(&self, url: &str, status: u16) {
        wait_until(&format!("{url} answers {status}"), || self.status(url) == status);
    }

    pub fn admin(&self, path: &str) -> Request {
        Request::new(self.admin, &format!("http://localhost{path}"))
    }

    pub fn is_ready(&self) -> bool {
        self.admin("/readyz").status() == 200
    }

    /// The sum of a metric's series that have all of `labels`, each written `name="value"`.
    ///
    /// A request is counted after its response has left, so assert with [`Self::wait_for_metric`].
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let page = self.admin("/metrics").send().text();
        let series = page
            .lines()
            .filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', '{'])));
        let series = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[&str], expected: impl Into<f64>) {
        let expected = expected.into();
        let came = holds_within(PATIENCE, || self.metric(name, labels) == expected);
        assert!(
            came,
            "{name}{labels:?} stays at {}, not {expected}",
            self.metric(name, labels)
        );
    }

    pub fn publications(&self) -> u64 {
        self.metric("tidegate_config_publications_total", &[]) as u64
    }
}

impl Deref for Proxy {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Proxy {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
