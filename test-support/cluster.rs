//! A real etcd and kube-apiserver, with RBAC on and no controllers, inside the private network.

use std::fs;
use std::io::{self, Seek, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Command, Output};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::objects::{self, NAMESPACE};
use super::{Launch, Process, Request, Wire, network, pki, stdout_of, tidegate, tool, wait_until};

const ETCD: &str = "http://127.0.0.1:2379";

/// Costs about ten CPU seconds, so a test that needs one checks several things on it.
pub struct Cluster {
    program: &'static str,
    api_server: Mutex<Option<Process>>,
    etcd: Mutex<Option<Process>>,
    connection: Mutex<Option<Wire>>,
    folder: TempDir,
}

impl Cluster {
    pub const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 6443);
    pub const ADMIN_TOKEN: &str = "admin-token";

    /// A cluster with the namespace `app`, the IngressClass `nginx` and the CRD.
    pub fn start() -> Self {
        let cluster = Self::bare();
        cluster.apply(objects::namespace(NAMESPACE, json!({})));
        cluster.apply(objects::ingress_class("nginx", "k8s.io/ingress-nginx"));
        cluster.install_crd();
        cluster
    }

    pub fn bare() -> Self {
        Self::running("kube-apiserver")
    }

    /// The same, of the oldest version that tidegate supports.
    pub fn oldest() -> Self {
        Self::running("oldest/kube-apiserver")
    }

    fn running(program: &'static str) -> Self {
        assert!(network::is_private(), "a Cluster belongs inside in_private_network");
        // etcd syncs every write, which memory makes free.
        let folder = TempDir::new_in("/dev/shm").unwrap();
        let serving = pki::issue(
            "kube-apiserver",
            &["127.0.0.1", "localhost", &network::NODE.to_string()],
        );
        let signing = rcgen::KeyPair::generate().unwrap();
        for (name, text) in [
            ("ca.crt", pki::authority_pem("ca")),
            ("serving.crt", serving.certificate),
            ("serving.key", serving.key),
            ("signing.key", signing.serialize_pem()),
            ("signing.pub", signing.public_key_pem()),
            (
                "tokens.csv",
                format!("{},admin,admin,system:masters\n", Self::ADMIN_TOKEN),
            ),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let cluster = Self {
            program,
            api_server: Mutex::default(),
            etcd: Mutex::default(),
            connection: Mutex::default(),
            folder,
        };
        cluster.start_etcd();
        cluster.start_api_server();
        cluster
    }

    /// Kills etcd. Its folder keeps the objects.
    pub fn stop_etcd(&self) {
        *self.etcd.lock() = None;
    }

    /// Does not wait for it to answer.
    pub fn start_etcd(&self) {
        let urls = ["--listen-client-urls", ETCD, "--advertise-client-urls", ETCD];
        *self.etcd.lock() = Some(Process::spawn(
            tool("etcd").current_dir(&self.folder).arg("--data-dir=etcd").args(urls),
        ));
    }

    /// Kills the API server. etcd keeps the objects.
    pub fn stop_api_server(&self) {
        *self.api_server.lock() = None;
    }

    pub fn start_api_server(&self) {
        let mut command = tool(self.program);
        // Collecting garbage less often saves CPU time.
        command.current_dir(&self.folder).env("GOGC", "400").args([
            &format!("--etcd-servers={ETCD}"),
            &format!("--advertise-address={}", network::NODE),
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=198.19.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=signing.pub",
            "--service-account-signing-key-file=signing.key",
            "--disable-admission-plugins=ServiceAccount",
            "--endpoint-reconciler-type=none",
            "--enable-priority-and-fairness=false",
        ]);
        let mut process = Process::spawn(&mut command);
        process.wait_until_up(|_| {
            self.exchange(&self.api("GET", "/readyz"))
                .is_ok_and(|(status, _)| status == 200)
        });
        *self.api_server.lock() = Some(process);
    }

    /// Waits until every CRD is established. `kubectl wait` alone fails at once on one that has no conditions yet.
    pub fn wait_for_crd(&self) {
        let established = ["wait", "--for=condition=Established", "crd", "--all"];
        wait_until("the CRD is established", || {
            self.try_kubectl(&established, "").status.success()
        });
    }

    /// `folder` is among the fetched tools: `gateway-api`, or `oldest/gateway-api`.
    pub fn install_gateway_crds(&self, folder: &str) {
        let folder = super::tools_folder().join(folder);
        self.kubectl(&["apply", "--server-side", "-f", folder.to_str().unwrap()]);
        self.wait_for_crd();
    }

    /// Applies what `tidegate crd` prints, and waits until it is served.
    pub fn install_crd(&self) {
        self.apply_all(serde_saphyr::from_multiple::<Value>(&stdout_of(tidegate().arg("crd"))).unwrap());
        wait_until("the CRD is served", || {
            self.request("GET", "/apis/tidegate.dev/v1/proxyconfigs", None).0 == 200
        });
    }

    /// `tidegate run` against this cluster, as its administrator.
    pub fn launch(&self) -> Launch {
        Launch::new().flag(format!("--kubeconfig={}", self.kubeconfig().display()))
    }

    /// `tidegate run` against this cluster, with the rights of a ServiceAccount.
    pub fn launch_as(&self, service_account: &str) -> Launch {
        let kubeconfig = self.kubeconfig_for(Self::ADDRESS, &self.token(service_account));
        Launch::new().flag(format!("--kubeconfig={}", kubeconfig.display()))
    }

    pub fn certificate_authority(&self) -> PathBuf {
        self.folder.path().join("ca.crt")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_for(Self::ADDRESS, Self::ADMIN_TOKEN)
    }

    pub fn kubeconfig_for(&self, server: SocketAddr, token: &str) -> PathBuf {
        let cluster =
            json!({"server": format!("https://{server}"), "certificate-authority": self.certificate_authority()});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let path = self.folder.path().join(format!("kubeconfig-{}", fastrand::u64(..)));
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// A token for an existing ServiceAccount, written `namespace/name`.
    pub fn token(&self, service_account: &str) -> String {
        let path = path_of(&objects::object("v1", "ServiceAccount", service_account, json!({}))) + "/token";
        let (status, answer) = self.request("POST", &path, Some(&json!({"spec": {}})));
        assert_eq!(status, 201, "{answer}");
        answer["status"]["token"].as_str().unwrap().to_owned()
    }

    /// One of the fetched tools, such as `kubectl` or `helm`, as the administrator.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = tool(name);
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", self.folder.path());
        command
    }

    /// The output of a kubectl command that must succeed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        stdout_of(self.tool("kubectl").args(arguments))
    }

    pub fn try_kubectl(&self, arguments: &[&str], stdin: &str) -> Output {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(stdin.as_bytes()).and_then(|()| input.rewind()).unwrap();
        self.tool("kubectl").args(arguments).stdin(input).output().unwrap()
    }

    /// Server-side apply. An error is the API server's message.
    pub fn try_apply(&self, object: impl Into<Value>) -> Result<Value, String> {
        let object = object.into();
        let request = self.api("PATCH", &(path_of(&object) + "?fieldManager=test&force=true"));
        let request = request
            .header("Content-Type", "application/apply-patch+yaml")
            .body(object.to_string());
        match self.exchange(&request).map_err(|error| error.to_string())? {
            (..300, stored) => Ok(stored),
            (_, refusal) => Err(format!(
                "{}: {}",
                path_of(&object),
                refusal["message"].as_str().unwrap_or_default()
            )),
        }
    }

    #[track_caller]
    pub fn apply(&self, object: impl Into<Value>) -> Value {
        self.try_apply(object).unwrap()
    }

    #[track_caller]
    pub fn apply_all(&self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.apply(object);
        }
    }

    /// Creates or replaces each, on a connection of its own, which for many objects is much quicker than applying.
    pub fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        let mut wire = self.api("GET", "/").connect().unwrap();
        for object in objects {
            let path = path_of(&object);
            let mut send = |method, path| {
                let request = self.api(method, path).header("Content-Type", "application/json");
                request.body(object.to_string()).send_on(&mut wire).unwrap()
            };
            let answer = send("POST", path.rsplit_once('/').unwrap().0);
            let answer = if answer.status() == 409 {
                send("PUT", &path)
            } else {
                answer
            };
            assert!(answer.status() < 300, "{path}: {}", answer.text());
        }
    }

    /// The stored object with this one's kind and name, or null.
    pub fn get(&self, object: impl Into<Value>) -> Value {
        match self.request("GET", &path_of(&object.into()), None) {
            (200, stored) => stored,
            (404, _) => Value::Null,
            (status, answer) => panic!("the API server answered {status}: {answer}"),
        }
    }

    #[track_caller]
    pub fn delete(&self, object: impl Into<Value>) {
        let (status, answer) = self.request("DELETE", &path_of(&object.into()), None);
        assert!(status < 300 || status == 404, "{answer}");
    }

    /// Any call, as the administrator. A PATCH is a merge patch.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        let content_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = self.api(method, path).header("Content-Type", content_type);
        self.exchange(&request.body(body.map(Value::to_string).unwrap_or_default()))
            .unwrap()
    }

    /// How many writes the API server has been asked for, of the kinds that the operator writes apart from Leases.
    pub fn writes(&self) -> u64 {
        let kinds = [
            "ingresses",
            "proxyconfigs",
            "events",
            "secrets",
            "configmaps",
            "validatingwebhookconfigurations",
            "gatewayclasses",
            "gateways",
            "listenersets",
            "httproutes",
            "grpcroutes",
            "tlsroutes",
            "tcproutes",
            "udproutes",
            "backendtlspolicies",
            "routepolicies",
            "services",
            "endpointslices",
        ];
        self.writes_to(&kinds)
    }

    pub fn writes_to(&self, kinds: &[&str]) -> u64 {
        let page = self.request("GET", "/metrics", None).1;
        let has = |line: &str, label: &str, values: &[&str]| {
            values
                .iter()
                .any(|value| line.contains(&format!(",{label}=\"{value}\"")))
        };
        let requests = page
            .as_str()
            .unwrap()
            .lines()
            .filter(|line| line.starts_with("apiserver_request_total{"));
        requests
            .filter(|line| has(line, "resource", kinds) && has(line, "verb", &["POST", "PUT", "PATCH", "APPLY"]))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }

    fn api(&self, method: &str, path: &str) -> Request {
        let request = Request::new(Self::ADDRESS, &format!("https://localhost{path}")).method(method);
        request.header("Authorization", format!("Bearer {}", Self::ADMIN_TOKEN))
    }

    fn exchange(&self, request: &Request) -> io::Result<(u16, Value)> {
        let mut connection = self.connection.lock();
        // The kept connection may have idled out, or belong to an API server that was stopped.
        let response = match connection.as_mut().map(|wire| request.send_on(wire)) {
            Some(Ok(response)) => response,
            _ => request.send_on(connection.insert(request.connect()?))?,
        };
        Ok((
            response.status(),
            serde_json::from_slice(&response.body).unwrap_or_else(|_| response.text().into()),
        ))
    }
}

fn path_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let (version, kind) = (text("/apiVersion").unwrap(), text("/kind").unwrap().to_lowercase());
    let root = if version == "v1" { "api" } else { "apis" };
    let cluster_scoped = matches!(&*kind, "ingressclass" | "gatewayclass" | "proxyconfig" | "namespace");
    let namespace = text("/metadata/namespace").filter(|_| !cluster_scoped);
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let plural = match kind.strip_suffix('y').filter(|_| kind != "gateway") {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    format!("/{root}/{version}{scope}/{plural}/{}", text("/metadata/name").unwrap())
}
