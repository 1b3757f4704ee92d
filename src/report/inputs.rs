//! Gathers objects from files and from a cluster, and compiles them once.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::bail;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::Client;
use serde_json::Value as Json;

use super::world::{LEGACY_CLASS, Unknown, World};
use crate::compile::{self, Event, Key, Kind, Object, Reference};
use crate::settings::Entry;
use crate::sources::cluster::{self, Failure, Reader, Scope};
use crate::sources::manifest::{self, Contents, Document};

const FILES_AT_ONCE: usize = 256;
const FETCHES_AT_ONCE: usize = 8;

const DEFAULT_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";

pub struct Inputs {
    world: World,
    of_files: Vec<Document>,
}

impl Inputs {
    pub fn new(options: compile::Options, flags: Vec<(&'static dyn Entry, String)>) -> Self {
        Self { world: World::new(options, flags), of_files: Vec::new() }
    }

    /// Fails only when the paths give nothing at all.
    pub fn read_files(&mut self, paths: &[PathBuf], namespace: &str, stage: &dyn Fn(String)) -> anyhow::Result<()> {
        let (files, problems) = manifest::find(paths);
        self.world.problems.extend(problems);
        for (index, some) in files.chunks(FILES_AT_ONCE).enumerate() {
            stage(format!("reading file {} of {}: {}", index * FILES_AT_ONCE + 1, files.len(), some[0].display()));
            for contents in manifest::in_parallel(some, |file| Contents::read(file)) {
                self.of_files.extend(contents.documents);
                self.world.problems.extend(contents.problems);
            }
        }
        self.of_files.retain(|document| !document.kind().is_empty() || document.json.get("metadata").is_some());
        if self.of_files.is_empty() && !paths.is_empty() {
            match self.world.problems.first() {
                Some(problem) => bail!("{problem}"),
                None => bail!("the input has no Kubernetes object"),
            }
        }
        for document in &mut self.of_files {
            if let Some(Json::Object(metadata)) = document.json.get_mut("metadata")
                && metadata.get("namespace").is_none_or(|given| given.is_null() || given == "")
            {
                metadata.insert("namespace".into(), namespace.into());
            }
        }
        Ok(())
    }

    pub fn compile(mut self, stage: &dyn Fn(String)) -> World {
        self.add_files(stage);
        self.world.compiler.compile();
        self.world.publish();
        self.world
    }

    pub async fn compile_with_cluster(
        mut self,
        client: &Client,
        scope: &Scope,
        stage: &dyn Fn(String),
    ) -> anyhow::Result<World> {
        self.list(client, scope, stage).await?;
        self.add_files(stage);
        loop {
            let wanted = self.world.compiler.compile().fetch;
            if wanted.is_empty() {
                self.world.publish();
                return Ok(self.world);
            }
            let (mut count, total) = (0, wanted.len());
            let mut answers = Vec::new();
            let mut fetches =
                stream::iter(wanted).map(|each| self.fetch(client, scope, each)).buffered(FETCHES_AT_ONCE);
            while let Some(answer) = fetches.next().await {
                count += 1;
                stage(format!("reading Secret or ConfigMap {count} of {total}"));
                answers.push(answer?);
            }
            drop(fetches);
            for (event, is_forbidden) in answers {
                if let (Event::Deleted(kind, key), true) = (&event, is_forbidden) {
                    self.world.unknown.objects.insert((*kind, key.clone()));
                }
                self.world.compiler.apply(event);
            }
        }
    }

    async fn list(&mut self, client: &Client, scope: &Scope, stage: &dyn Fn(String)) -> Result<(), Failure> {
        let namespace = scope.namespace.as_deref();
        let configs = Reader { client: client.clone(), resource: cluster::proxy_configs() };
        let mut unknown = BTreeSet::new();
        for (kind, reader, namespace) in [
            (Kind::Ingress, Reader::of::<Ingress>(client), namespace),
            (Kind::Class, Reader::of::<IngressClass>(client), None),
            (Kind::Config, configs, None),
            (Kind::Service, Reader::of::<Service>(client), namespace),
            (Kind::Slice, Reader::of::<EndpointSlice>(client), namespace),
        ] {
            stage(format!("listing {}", reader.resource.plural));
            match (reader.list(namespace, None).await, kind) {
                (Ok(documents), _) => documents.into_iter().for_each(|document| self.world.add(document)),
                // tidegate is not installed yet.
                (Err(Failure { status: Some(404), .. }), Kind::Config) => {}
                (Err(Failure { status: Some(403), .. }), Kind::Config | Kind::Service | Kind::Slice) => {
                    unknown.extend([kind])
                }
                (Err(failure), _) => return Err(failure),
            }
        }
        if let Some(selector) = &scope.selector {
            let selected = self.world.selected_namespaces.insert(BTreeSet::new());
            for namespace in Reader::of::<Namespace>(client).list(None, Some(selector)).await? {
                selected.insert(namespace.key().name);
                self.world.compiler.apply(Event::Applied(Object::Namespace(namespace.key().name)));
            }
        }
        self.world.unknown = Unknown { kinds: unknown, objects: BTreeSet::new() };
        Ok(())
    }

    /// Also says whether the object may not be read, so that it only counts as missing.
    async fn fetch(&self, client: &Client, scope: &Scope, reference: Reference) -> Result<(Event, bool), Failure> {
        let (kind, reader, key) = match reference {
            Reference::Secret(key) => (Kind::Secret, Reader::of::<Secret>(client), key),
            Reference::ConfigMap(key) => (Kind::ConfigMap, Reader::of::<ConfigMap>(client), key),
        };
        let event = |document: Option<&Document>| {
            let object = document.and_then(|document| document.object().ok()?);
            object.map_or_else(|| Event::Deleted(kind, key.clone()), Event::Applied)
        };
        let of_files = self.world.document(kind, &key);
        if of_files.is_some() || scope.namespace.as_ref().is_some_and(|watched| *watched != key.namespace) {
            return Ok((event(of_files), false));
        }
        match reader.get(&key).await {
            Ok(document) => Ok((event(document.as_ref()), false)),
            Err(Failure { status: Some(403), .. }) => Ok((event(None), true)),
            Err(failure) => Err(failure),
        }
    }

    fn add_files(&mut self, stage: &dyn Fn(String)) {
        stage("compiling".into());
        let (ingresses, others) =
            self.of_files.drain(..).partition::<Vec<_>, _>(|document| document.kind() == "Ingress");
        others.into_iter().for_each(|document| self.world.add(document));
        let is_default = |class: &&Document| class.json["metadata"]["annotations"][DEFAULT_CLASS] == "true";
        let default_class = self.world.documents(Kind::Class).find(is_default).map(|class| class.key().name);
        for mut ingress in ingresses {
            self.admit(&mut ingress, default_class.as_deref());
            self.world.add(ingress);
        }
    }

    /// Does what the API server would: an Ingress keeps its age, and a new one gets the default class.
    fn admit(&self, ingress: &mut Document, default_class: Option<&str>) {
        let key: Key = ingress.key();
        let live = self.world.document(Kind::Ingress, &key).filter(|live| live.file.is_empty());
        if let (Some(live), Some(metadata)) = (live, ingress.json["metadata"].as_object_mut()) {
            metadata.insert("creationTimestamp".into(), live.json["metadata"]["creationTimestamp"].clone());
        }
        let class = live.map_or(default_class, |live| live.json["spec"]["ingressClassName"].as_str());
        let has_annotation = ingress.json["metadata"]["annotations"].get(LEGACY_CLASS).is_some();
        if let (Some(class), false, Some(spec)) = (class, has_annotation, ingress.json["spec"].as_object_mut()) {
            spec.entry("ingressClassName").or_insert(class.into());
        }
    }
}
