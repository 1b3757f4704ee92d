//! The backend and the certificate that all contenders share, and tidegate as one of them.

use std::cell::Cell;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::meter::Core;
use crate::peers;
use crate::support::pki::{Identity, Order};
use crate::support::{Ingress, Launch, Process, Request, objects};

pub const HOST: &str = "app.example.com";
pub const POD: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(198, 18, 1, 1)), 8080);
/// The last byte of `/small`, by which a client can tell the end of the response without parsing it.
pub const END: u8 = 0;

pub struct Stage {
    pub identity: Identity,
    pub folder: TempDir,
    started: Cell<u8>,
    backend: Option<Process>,
}

/// A proxy on ports 80 and 443 of an address of its own.
pub struct Contender {
    pub process: Process,
    pub address: IpAddr,
    /// What the load asks for goes under this path.
    pub folder: &'static str,
    /// Whether it answers plain HTTP with a redirect.
    pub redirects: bool,
}

impl Stage {
    pub fn new() -> Self {
        let identity = Order {
            name: "app",
            hosts: &[HOST],
            rsa: true,
            ..Order::default()
        }
        .issue();
        let mut stage = Self {
            identity,
            folder: TempDir::new().unwrap(),
            started: Cell::new(0),
            backend: None,
        };
        stage.write("small", [[b'x'; 1023].as_slice(), &[END]].concat());
        stage.write("large", vec![b'x'; 1 << 20]);
        stage.write(
            "app.pem",
            format!("{}{}", stage.identity.certificate, stage.identity.key),
        );
        let files = r#"location ~ /(small|large)$ { alias $1; }"#;
        let mut backend = peers::nginx_with(
            &stage,
            "backend",
            &format!("server {{ listen {} backlog=4096; {files} }}", POD.port()),
        );
        stage.backend = Some(Core::Load.pin(|| Process::spawn(&mut backend)));
        stage
    }

    pub fn move_backend(&self, core: Core) {
        core.take(self.backend.as_ref().unwrap().id());
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// Gives `start` a new address, and waits until the backend answers there.
    pub fn contender(&self, folder: &'static str, start: impl FnOnce(IpAddr) -> Process) -> Contender {
        let address = IpAddr::from([198, 18, 2, 1 + self.started.replace(self.started.get() + 1)]);
        let mut contender = Contender {
            process: start(address),
            address,
            folder,
            redirects: false,
        };
        let [plain, secure] = ["http", "https"].map(|scheme| contender.request(scheme));
        contender
            .process
            .wait_until_up(|_| secure.status() == 200 && matches!(plain.status(), 200 | 308));
        contender.redirects = plain.status() == 308;
        contender
    }

    pub fn tidegate(&self, setup: Setup) -> Contender {
        let mut spec = json!({
            "disableAccessLog": !setup.access_log, "proxyBufferSize": "64k",
            "preserveHeaderCase": setup.preserve_header_case,
            "keepAliveRequests": 1_000_000, "upstreamKeepaliveRequests": 1_000_000,
        });
        for (field, value) in &setup.fields {
            spec[field] = value.clone();
        }
        let shared = [
            objects::proxy_config("default", spec),
            objects::tls_secret("app", &self.identity),
        ];
        let objects = shared
            .into_iter()
            .chain(service("web"))
            .chain((1..setup.pods).map(|n| {
                objects::slice_at(
                    "web",
                    n.into(),
                    SocketAddr::from(([198, 19, (n / 250) as u8, 1 + (n % 250) as u8], POD.port())),
                    json!({"ready": true}),
                )
            }))
            .chain(setup.ingresses.into_iter().map(Value::from))
            .chain(setup.gateway_api.clone());
        self.contender(setup.folder, |address| {
            let file = self.write(
                &format!("{address}.json"),
                objects.map(|each| each.to_string()).collect::<String>(),
            );
            // The Gateway then has ports 80 and 443.
            let beside = || {
                Launch::new()
                    .flag(format!("--http-listen={address}:81"))
                    .flag(format!("--https-listen={address}:444"))
            };
            let launch = if setup.gateway_api.is_empty() {
                listening(Launch::new(), address)
            } else {
                beside()
            };
            let launch = launch.flag(format!("--workers={}", setup.workers));
            launch.flag(format!("--files={}", file.display())).process()
        })
    }
}

impl Contender {
    pub fn request(&self, scheme: &str) -> Request {
        Request::new(self.socket(scheme), &format!("{scheme}://{HOST}{}/small", self.folder))
    }

    pub fn socket(&self, scheme: &str) -> SocketAddr {
        SocketAddr::new(self.address, if scheme == "https" { 443 } else { 80 })
    }
}

/// What tidegate serves.
pub struct Setup {
    pub ingresses: Vec<Ingress>,
    pub gateway_api: Vec<Value>,
    pub folder: &'static str,
    pub access_log: bool,
    pub preserve_header_case: bool,
    pub workers: usize,
    pub pods: u16,
    /// Further fields of the `ProxyConfig`.
    pub fields: Vec<(&'static str, Value)>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            ingresses: vec![app()],
            gateway_api: Vec::new(),
            folder: "",
            access_log: false,
            preserve_header_case: false,
            workers: 1,
            pods: 1,
            fields: Vec::new(),
        }
    }
}

pub fn app() -> Ingress {
    Ingress::new("app").tls("app").annotation("ssl-redirect", "false")
}

pub fn listening(launch: Launch, address: IpAddr) -> Launch {
    launch
        .flag(format!("--http-listen={address}:80"))
        .flag(format!("--https-listen={address}:443"))
}

/// A Service whose one pod is the backend. It is headless, since allotting addresses would slow the API server down.
pub fn service(name: &str) -> [Value; 2] {
    let spec = json!({"clusterIP": "None", "ports": [{"name": "http", "port": 80}]});
    let slice = objects::slice_at(name, 0, POD, json!({"ready": true}));
    [objects::object("v1", "Service", name, json!({"spec": spec})), slice]
}
