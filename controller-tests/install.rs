//! A cluster with tidegate's manifests applied, whose replicas are child processes under the shipped ServiceAccount.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{Backend, Cluster, Launch, objects, wait_for, wait_until};

pub const ELECTION: &str = "tidegate-k8s.io-ingress-nginx";
pub const ACCOUNT: &str = "tidegate/tidegate";

pub struct Install {
    cluster: Cluster,
    /// The one pod of the Service `app/web`.
    pub web: Backend,
}

impl Install {
    /// What the documented commands give: `crd/`, then `install.yaml`.
    pub fn start() -> Self {
        Self::of(&["-f", "manifests/install.yaml"])
    }

    pub fn of(manifests: &[&str]) -> Self {
        Self::on(Cluster::bare(), manifests)
    }

    /// The overlay for Gateway API, after the CRDs in this folder of the tools. Without any, it lacks its GatewayClass.
    pub fn with_gateway_api(crds: Option<&str>) -> Self {
        let cluster = Cluster::bare();
        let Some(folder) = crds else {
            let rendered = cluster.kubectl(&["kustomize", "manifests/overlays/gateway-api"]);
            let file = tempfile::NamedTempFile::new().unwrap();
            let others = rendered
                .split_inclusive("\n---\n")
                .filter(|each| !each.contains("kind: GatewayClass"));
            std::fs::write(&file, String::from_iter(others)).unwrap();
            return Self::on(cluster, &["-f", file.path().to_str().unwrap()]);
        };
        cluster.install_gateway_crds(folder);
        Self::on(cluster, &["-k", "manifests/overlays/gateway-api"])
    }

    fn on(cluster: Cluster, manifests: &[&str]) -> Self {
        cluster.kubectl(&["apply", "-f", "crd"]);
        // Pod Security warns about a Deployment whose pods it would refuse.
        cluster.kubectl(&[&["apply", "--warnings-as-errors"], manifests].concat());
        cluster.wait_for_crd();
        cluster.apply(objects::namespace("app", json!({})));
        let web = Backend::named("web");
        cluster.apply_all(objects::service("web", &[&web]));
        Self { cluster, web }
    }

    pub fn replica(&self, name: &str) -> Launch {
        as_replica(self.launch_as(ACCOUNT), name)
    }

    pub fn account_token(&self) -> String {
        self.token(ACCOUNT)
    }

    pub fn configure(&self, name: &str, spec: Value) -> i64 {
        self.apply(objects::proxy_config(name, spec))["metadata"]["generation"]
            .as_i64()
            .unwrap()
    }

    pub fn status(&self, config: &str) -> Value {
        self.get(objects::proxy_config(config, json!({})))["status"].take()
    }

    /// Waits until a condition of the latest generation has this status and reason, and returns its message.
    #[track_caller]
    pub fn condition(&self, config: &str, type_: &str, status: &str, reason: &str) -> String {
        wait_for(&format!("{config} has {type_}={status}, because {reason}"), || {
            let object = self.get(objects::proxy_config(config, json!({})));
            let condition = object["status"]["conditions"]
                .as_array()?
                .iter()
                .find(|found| found["type"] == type_)?;
            let is_current = condition["observedGeneration"] == object["metadata"]["generation"];
            (is_current && condition["status"] == status && condition["reason"] == reason)
                .then(|| condition["message"].as_str().unwrap().to_owned())
        })
    }

    #[track_caller]
    pub fn wait_for_field(&self, config: &str, field: &str, expected: Value) {
        wait_until(&format!("status.{field} of {config} is {expected}"), || {
            self.status(config)[field] == expected
        });
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.request("GET", path, None).1["items"].take()).unwrap()
    }

    pub fn leases(&self) -> Vec<Value> {
        self.list("/apis/coordination.k8s.io/v1/namespaces/tidegate/leases")
    }

    pub fn election(&self) -> Value {
        self.get(objects::object(
            "coordination.k8s.io/v1",
            "Lease",
            &format!("tidegate/{ELECTION}"),
            json!({}),
        ))
    }

    #[track_caller]
    pub fn wait_for_leader(&self, name: &str) {
        wait_until(&format!("{name} leads"), || {
            self.election()["spec"]["holderIdentity"] == name
        });
    }

    /// Lets the leader idle for this many renewals.
    pub fn wait_for_renewals(&self, count: usize) {
        for _ in 0..count {
            let before = self.election();
            wait_until("the election Lease is renewed", || self.election() != before);
        }
    }

    /// Waits for the writes to stop, which they must, and then for one more renewal with none.
    #[track_caller]
    pub fn assert_idle(&self) {
        let settled = wait_for("the writes to stop", || {
            let before = self.writes();
            // The first may come at once, so it takes two to span a period.
            self.wait_for_renewals(2);
            (self.writes() == before).then_some(before)
        });
        assert!(settled > 0, "the API server's metrics count no write at all");
        self.wait_for_renewals(1);
        assert_eq!(self.writes(), settled, "an idle controller wrote");
    }

    pub fn patch_status(&self, path: &str, status: Value) {
        let (code, answer) = self.request("PATCH", &format!("{path}/status"), Some(&json!({"status": status})));
        assert_eq!(code, 200, "{answer}");
    }
}

pub fn as_replica(launch: Launch, name: &str) -> Launch {
    launch
        .env("POD_NAME", name)
        .env("POD_NAMESPACE", "tidegate")
        .env("TIDEGATE_ELECTION_TTL", "6s")
}

impl Deref for Install {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
