//! Replays what ingress-nginx was recorded doing, against the real binary and a real API server.

pub mod case;
mod compare;
mod converted;
pub mod describe;
pub mod pods;
mod probe;
mod short_form;
mod world;

use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use self::case::{Case, Probe};
use self::probe::Cookies;
use self::world::World;
use crate::support::{Cluster, Ingress, PATIENCE, Proxy, holds_within, in_private_network, network, objects, tidegate};
use crate::tools::agreement;

const SYSTEM: &str = "ingress-system";

#[test]
fn recorded_cases_as_migrated() {
    replay_all(json!({}), Form::Ingresses);
}

/// `migrate` turns `preserveHeaderCase` on, which an install that starts afresh has off.
#[test]
fn recorded_cases_without_preserved_header_case() {
    replay_all(json!({"preserveHeaderCase": false}), Form::Ingresses);
}

/// A case whose hosts do not all convert is replayed too, with those on their Ingresses.
#[test]
fn recorded_cases_after_conversion() {
    replay_all(json!({}), Form::Converted);
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Ingresses,
    Converted,
}

/// `CASES=routing/hosts,defaults/` picks the cases whose `folder/file/name` contains one of those.
fn replay_all(fields: Value, form: Form) {
    in_private_network(|| {
        let wanted = env::var("CASES").unwrap_or_default();
        let mut cases = case::load();
        cases.retain(|case| wanted.split(',').any(|part| case.name.contains(part)));
        if form == Form::Converted {
            cases.retain(|case| {
                ["traffic/", "access/", "apps/"]
                    .iter()
                    .any(|folder| case.name.starts_with(folder))
            });
            for case in &mut cases {
                case.flags.push("--gateway-api".into());
            }
        }
        assert!(!cases.is_empty(), "no case matches CASES={wanted}");
        cases.sort_by_cached_key(Case::settings);

        let cluster = Cluster::start();
        if form == Form::Converted {
            cluster.install_gateway_crds("gateway-api");
        }
        cluster.apply(objects::namespace(SYSTEM, json!({})));
        let mut replay = Replay {
            cluster: &cluster,
            fields: &fields,
            world: World::new(&cluster),
            proxy: None,
            markers: 0,
            form,
            unconverted: 0,
        };
        let mut failed = Vec::new();
        for (index, case) in cases.iter().enumerate() {
            if case.fresh || index > 0 && case.settings() != cases[index - 1].settings() {
                replay.proxy = None;
            }
            let problems = replay.run(case);
            if !problems.is_empty() {
                println!("FAIL {}\n     {}", case.name, problems.join("\n     "));
                failed.push(&case.name);
            }
        }
        println!("{} passed, {} failed", cases.len() - failed.len(), failed.len());
        assert!(failed.is_empty(), "these cases failed: {failed:?}");
        let converted = cases.len() - replay.unconverted;
        if form == Form::Converted && wanted.is_empty() {
            println!("{converted} of {} converted", cases.len());
            assert!(converted * 100 >= cases.len() * 85, "too few cases convert");
        }
    });
}

struct Replay<'a> {
    cluster: &'a Cluster,
    /// The fields that are set on top of what `migrate` prints.
    fields: &'a Value,
    world: World<'a>,
    proxy: Option<Proxy>,
    markers: u32,
    form: Form,
    /// How many cases have a host that `convert` leaves on its Ingresses.
    unconverted: usize,
}

impl Replay<'_> {
    fn prepare(&mut self, case: &Case) -> Result<(), String> {
        self.world.build(case)?;
        self.settle(case)?;
        if self.form == Form::Converted
            && let Some(reasons) = self.hand_over(case)?
        {
            println!("STAYS {}\n{reasons}", case.name);
            self.unconverted += 1;
        }
        Ok(())
    }

    fn run(&mut self, case: &Case) -> Vec<String> {
        let problems = match self.prepare(case) {
            Ok(()) => {
                let mut cookies = Cookies::default();
                let seen: Vec<_> = case
                    .probes
                    .iter()
                    .map(|each| probe::run(each, &self.world.pods, &mut cookies))
                    .collect();
                case.probes
                    .iter()
                    .zip(&seen)
                    .flat_map(|(probe, got)| self.check(case, probe, got))
                    .collect()
            }
            Err(problem) => {
                vec![
                    problem,
                    self.proxy
                        .take()
                        .map(|mut proxy| proxy.stop_at_once().stderr)
                        .unwrap_or_default(),
                ]
            }
        };
        self.world.clear();
        problems
    }

    fn check(&self, case: &Case, probe: &Probe, got: &Value) -> Vec<String> {
        let label = probe
            .raw
            .as_ref()
            .map_or(format!("{} {}", probe.method(), probe.url()), |raw| format!("{raw:?}"));
        let reason = probe
            .differs
            .as_ref()
            .map(|reason| format!(" (not a recording: {reason})"))
            .unwrap_or_default();
        let mut lines = compare::differences(probe, got);
        lines.extend(agreement::disagreements(self.cluster, case, probe, got));
        lines
            .iter()
            .map(|line| format!("{label:.100}: {line:.400}{reason}"))
            .collect()
    }

    /// Adds one more Ingress, Service and Secret, last, and waits until they are served.
    /// Each watch delivers in order, so the case's own objects are then in too.
    fn settle(&mut self, case: &Case) -> Result<(), String> {
        self.markers += 1;
        let name = format!("ready-{}", self.markers);
        let (host, secure_host) = (format!("{name}.parity.test"), format!("tls-{name}.parity.test"));
        self.world.service(&name, &Value::Null, &[json!(80)])?;
        self.world
            .apply(short_form::secret(&name, &json!({"hosts": [secure_host]})))?;
        self.world.apply(
            Ingress::new(&format!("tls-{name}"))
                .host(&secure_host)
                .to(&name)
                .tls(&name)
                .into(),
        )?;
        self.world.apply(
            Ingress::new(&name)
                .host(&host)
                .to(&name)
                .annotation("enable-global-auth", "false")
                .into(),
        )?;
        let proxy = match &mut self.proxy {
            Some(proxy) => proxy,
            none => none.insert(start(self.cluster, case, self.fields)?),
        };

        self.world.pods.answer_with(&case.ready.replies);
        let ask = |url| ask(case, url);
        let served = || {
            ask(format!("http://{host}/")).response.text() == format!("from {name}")
                && ask(format!("https://{secure_host}/")).certificate.as_ref() == Some(&name)
        };
        if !holds_within(PATIENCE, || proxy.exit_status().is_some() || served()) {
            return Err("a plain Ingress added after the case's objects was not served".to_owned());
        }
        if let Some(status) = proxy.exit_status() {
            return Err(format!("the proxy ended with {status}"));
        }
        thread::sleep(Duration::from_secs_f64(case.settle.unwrap_or(0.05)));
        Ok(())
    }
}

/// Sends what the case sends to see whether the proxy is ready.
fn ask(case: &Case, url: String) -> probe::Outcome {
    probe::exchange(
        &Probe {
            url: Some(url),
            ..case.ready.clone()
        },
        &Cookies::default(),
    )
}

/// Moves the case's ConfigMap over as a user would, with `tidegate migrate`, and runs the proxy.
fn start(cluster: &Cluster, case: &Case, fields: &Value) -> Result<Proxy, String> {
    let file = NamedTempFile::with_suffix(".yaml").unwrap();
    let config_map = objects::config_map(&format!("{SYSTEM}/ingress-nginx-controller"), json!(case.config));
    fs::write(&file, config_map.to_string()).unwrap();
    let migrated = tidegate().arg("migrate").arg(file.path()).output().unwrap();
    let Ok(mut config @ Value::Object(_)) = serde_saphyr::from_slice(&migrated.stdout) else {
        return Err(format!(
            "migrate printed no ProxyConfig: {}",
            String::from_utf8_lossy(&migrated.stderr)
        ));
    };
    for (field, value) in fields.as_object().unwrap().iter().chain(&case.spec) {
        config["spec"][field] = value.clone();
    }
    cluster.try_apply(config)?;

    let launch = cluster
        .launch()
        .env("POD_NAMESPACE", SYSTEM)
        .env("POD_NAME", "controller");
    let listeners =
        [("http", 80), ("https", 443)].map(|(name, port)| format!("--{name}-listen={}:{port}", network::NODE));
    Ok(listeners
        .iter()
        .chain(&case.flags)
        .fold(launch, |launch, flag| launch.flag(flag))
        .spawn())
}
