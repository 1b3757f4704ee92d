//! The cheap way to test behaviour: the proxy in file mode on loopback, with objects that a test can change.

use std::ffi::OsStr;
use std::fs;
use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::objects::{self, Ingress, located};
use super::{Backend, Launch, Proxy, wait_until};

/// All objects are in one file, so that a change to several of them is one change.
struct Manifest {
    folder: TempDir,
    objects: Vec<Value>,
    revision: u32,
}

impl Manifest {
    fn put(&mut self, object: Value) {
        let same = |held: &&mut Value| identity(held) == identity(&object);
        match self.objects.iter_mut().find(same) {
            Some(held) => *held = object,
            None => self.objects.push(object),
        }
    }

    fn put_service(&mut self, name: &str, pods: &[&Backend]) {
        let (namespace, service) = located(name);
        self.objects.retain(|held| {
            let metadata = &held["metadata"];
            metadata["namespace"] != namespace || metadata["labels"]["kubernetes.io/service-name"] != service
        });
        for object in objects::service(name, pods) {
            self.put(object);
        }
    }

    fn marker(&self) -> String {
        format!("revision-{}.test", self.revision)
    }

    fn write(&mut self) {
        // A host that is new each time forces a publication, even for a change that has no effect.
        self.revision += 1;
        let marker = Ingress::new("harness/revision").host(&self.marker()).into();
        let documents: String = self
            .objects
            .iter()
            .chain([&marker])
            .map(|each| format!("---\n{each}\n"))
            .collect();
        let draft = self.folder.path().join("draft");
        fs::write(&draft, documents).unwrap();
        fs::rename(draft, self.folder.path().join("objects.yaml")).unwrap();
    }
}

fn identity(object: &Value) -> [&Value; 3] {
    [
        &object["kind"],
        &object["metadata"]["namespace"],
        &object["metadata"]["name"],
    ]
}

pub enum Change {
    Apply(Value),
    Delete(Value),
}

pub struct SiteBuilder {
    manifest: Manifest,
    launch: Launch,
}

impl SiteBuilder {
    /// Adds an [`Ingress`] or any other object, in place of one with the same kind and name.
    pub fn with(mut self, object: impl Into<Value>) -> Self {
        self.manifest.put(object.into());
        self
    }

    pub fn service(mut self, name: &str, pods: &[&Backend]) -> Self {
        self.manifest.put_service(name, pods);
        self
    }

    /// The spec of the `ProxyConfig` named `default`.
    pub fn spec(self, spec: Value) -> Self {
        self.with(objects::proxy_config("default", spec))
    }

    pub fn flag(self, flag: impl AsRef<str>) -> Self {
        Self {
            launch: self.launch.flag(flag),
            ..self
        }
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Self {
            launch: self.launch.env(name, value),
            ..self
        }
    }

    #[track_caller]
    pub fn start(self) -> Site {
        self.run(Launch::start)
    }

    /// Does not wait for the proxy to be ready.
    #[track_caller]
    pub fn spawn(self) -> Site {
        self.run(Launch::spawn)
    }

    fn run(mut self, run: fn(Launch) -> Proxy) -> Site {
        self.manifest.write();
        let file = self.manifest.folder.path().join("objects.yaml");
        Site {
            proxy: run(self.launch.flag(format!("--files={}", file.display()))),
            manifest: self.manifest,
        }
    }
}

/// A running [`Proxy`]. Each method that changes objects returns once the change is served.
pub struct Site {
    proxy: Proxy,
    manifest: Manifest,
}

impl Site {
    pub fn builder() -> SiteBuilder {
        let manifest = Manifest {
            folder: TempDir::new().unwrap(),
            objects: Vec::new(),
            revision: 0,
        };
        SiteBuilder {
            manifest,
            launch: Launch::new(),
        }
        .spec(json!({}))
    }

    /// Starts from the Ingress `app`, which sends `app.example.com` to these pods of the Service `web`.
    pub fn serving(pods: &[&Backend]) -> SiteBuilder {
        Self::builder().service("web", pods).with(Ingress::new("app"))
    }

    #[track_caller]
    pub fn apply(&mut self, object: impl Into<Value>) {
        self.apply_all([object.into()]);
    }

    #[track_caller]
    pub fn apply_all(&mut self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.manifest.put(object);
        }
        self.publish();
    }

    /// Replaces the whole spec of the `ProxyConfig` named `default`.
    #[track_caller]
    pub fn configure(&mut self, spec: Value) {
        self.apply(objects::proxy_config("default", spec));
    }

    /// Gives the Ingress `app` these annotations and no others.
    #[track_caller]
    pub fn annotate(&mut self, annotations: &[(&str, &str)]) {
        let is_app = |held: &&mut Value| identity(held) == [&json!("Ingress"), &json!("app"), &json!("app")];
        let held = self
            .manifest
            .objects
            .iter_mut()
            .find(is_app)
            .expect("the site has no Ingress named app");
        let annotated = annotations
            .iter()
            .fold(Ingress::new("app"), |app, (key, value)| app.annotation(key, value));
        held["metadata"]["annotations"] = Value::from(annotated)["metadata"]["annotations"].take();
        self.publish();
    }

    #[track_caller]
    pub fn set_pods(&mut self, service: &str, pods: &[&Backend]) {
        self.manifest.put_service(service, pods);
        self.publish();
    }

    #[track_caller]
    pub fn delete(&mut self, kind: &str, name: &str) {
        let (namespace, name) = located(name);
        let before = self.manifest.objects.len();
        self.manifest.objects.retain(|held| {
            let [held_kind, held_namespace, held_name] = identity(held);
            !(held_kind == kind && held_name == name && (held_namespace == namespace || held_namespace.is_null()))
        });
        assert!(self.manifest.objects.len() < before, "the site has no {kind} {name}");
        self.publish();
    }

    /// Changes the file and waits for nothing, for a proxy that cannot follow it now.
    pub fn write_only(&mut self, change: Change) {
        match change {
            Change::Apply(object) => self.manifest.put(object),
            Change::Delete(object) => self.manifest.objects.retain(|held| identity(held) != identity(&object)),
        }
        self.manifest.write();
    }

    #[track_caller]
    fn publish(&mut self) {
        let (before, outdated) = (self.proxy.publications(), self.manifest.marker());
        self.manifest.write();
        // Something else, such as a GeoIP2 database, can cause a publication too, but leaves the old marker in place.
        let is_outdated = || {
            self.proxy
                .admin(&format!("/dump?host={outdated}"))
                .send()
                .text()
                .contains(&outdated)
        };
        // ModSecurity's rules are loaded beside the compiler, and come with a later publication.
        let is_on_trial = || cfg!(feature = "waf") && self.proxy.metric("tidegate_ingresses_on_trial", &[]) > 0.0;
        wait_until("the change is published", || {
            self.proxy.publications() > before && !is_outdated() && !is_on_trial()
        });
    }
}

impl Deref for Site {
    type Target = Proxy;

    fn deref(&self) -> &Proxy {
        &self.proxy
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Proxy {
        &mut self.proxy
    }
}
