//! Gathers objects from files and from a cluster, and compiles them once.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::bail;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::Client;
use serde_json::Value as Json;

use super::files::Files;
use super::placeholders::Variables;
use super::world::{LEGACY_CLASS, Unknown, World};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile;
use crate::compile::{Event, Object, Registry, Visitor, Watched, Watching, visit_kinds};
use crate::references::Reference;
use crate::settings::Entry;
use crate::sources::cluster::{Failure, Reader, Scope};
use crate::sources::manifest::Document;

const FETCHES_AT_ONCE: usize = 8;

const DEFAULT_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";

/// Without these there is nothing to report on.
const INDISPENSABLE: [Kind; 2] = [Kind::Ingress, Kind::IngressClass];

/// The kinds that are listed whole. The others are read by name, or not at all.
struct Lists<'a> {
    client: &'a Client,
    all: Vec<List>,
}

struct List {
    kind: Kind,
    watching: Watching,
    is_namespaced: bool,
    reader: Reader,
}

impl Visitor for Lists<'_> {
    fn visit<K: Watched>(&mut self) {
        if K::WATCHING != Watching::Custom || INDISPENSABLE.contains(&K::KIND) {
            let reader = Reader::of::<K>(self.client);
            self.all.push(List {
                kind: K::KIND,
                watching: K::WATCHING,
                is_namespaced: K::IS_NAMESPACED,
                reader,
            });
        }
    }
}

pub struct Inputs {
    world: World,
    of_files: Vec<Document>,
}

impl Inputs {
    pub fn new(options: compile::Options, flags: Vec<(&'static dyn Entry, String)>) -> Self {
        Self {
            world: World::new(options, flags),
            of_files: Vec::new(),
        }
    }

    /// Fails only when the paths give nothing at all.
    pub fn read_files(
        &mut self,
        paths: &[PathBuf],
        namespace: &str,
        variables: &Variables,
        stage: &dyn Fn(String),
    ) -> anyhow::Result<()> {
        let Files { documents, leftovers } = Files::read(paths, variables, stage);
        let has_any = documents.iter().any(|document| document.json.is_object());
        if !has_any && !paths.is_empty() && (leftovers.skipped.is_empty() || !leftovers.problems.is_empty()) {
            match leftovers.problems.iter().chain(&leftovers.passed_over).next() {
                Some(problem) => bail!("{problem}"),
                None => bail!("the input has no Kubernetes object"),
            }
        }
        (self.of_files, self.world.leftovers) = (documents, leftovers);
        self.of_files
            .retain(|document| !document.kind().is_empty() || document.json.get("metadata").is_some());
        for document in &mut self.of_files {
            if let Some(Json::Object(metadata)) = document.json.get_mut("metadata")
                && metadata
                    .get("namespace")
                    .is_none_or(|given| given.is_null() || given == "")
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
            let mut fetches = stream::iter(wanted)
                .map(|each| self.fetch(client, scope, each))
                .buffered(FETCHES_AT_ONCE);
            while let Some(answer) = fetches.next().await {
                count += 1;
                stage(format!("reading Secret or ConfigMap {count} of {total}"));
                answers.push(answer?);
            }
            drop(fetches);
            for (event, is_forbidden) in answers {
                if let (Event::Deleted(kind, key), true) = (&event, is_forbidden) {
                    self.world.unknown.objects.insert(ObjectRef::new(*kind, key));
                }
                self.world.compiler.apply(event);
            }
        }
    }

    async fn list(&mut self, client: &Client, scope: &Scope, stage: &dyn Fn(String)) -> Result<(), Failure> {
        let mut lists = Lists {
            client,
            all: Vec::new(),
        };
        visit_kinds(&mut lists);
        let mut unknown = BTreeSet::new();
        for List {
            kind,
            watching,
            is_namespaced,
            reader,
        } in lists.all
        {
            stage(format!("listing {}", reader.resource.plural));
            let namespace = if is_namespaced {
                scope.namespace.as_deref()
            } else {
                None
            };
            match reader.list(namespace, None).await {
                Ok(documents) => {
                    for document in documents {
                        self.world.add(document);
                    }
                }
                Err(Failure { status: Some(404), .. })
                    if matches!(watching, Watching::IfInstalled | Watching::WithGatewayApi) => {}
                Err(Failure { status: Some(403), .. }) if !INDISPENSABLE.contains(&kind) => {
                    unknown.insert(kind);
                }
                Err(failure) => return Err(failure),
            }
        }
        if let Some(selector) = &scope.selector {
            let selected = self.world.selected_namespaces.insert(BTreeSet::new());
            for namespace in Reader::of::<Namespace>(client).list(None, Some(selector)).await? {
                selected.insert(namespace.key().name.clone());
                self.world
                    .compiler
                    .apply(Event::NamespaceSelected(namespace.key().name.clone(), true));
            }
        }
        self.world.unknown = Unknown {
            kinds: unknown,
            objects: BTreeSet::new(),
            records: true,
        };
        self.list_claims(client).await
    }

    /// What decides who owns a host. For a user who may not read it, age does.
    async fn list_claims(&mut self, client: &Client) -> Result<(), Failure> {
        let unless_forbidden = |listed| match listed {
            Err(Failure { status: Some(403), .. }) => Ok(Vec::new()),
            listed => listed,
        };
        self.world.compiler.apply(Event::Clock(Timestamp::now()));
        for namespace in unless_forbidden(Reader::of::<Namespace>(client).list(None, None).await)? {
            self.world.add(namespace);
        }
        let config = self
            .world
            .document(Kind::ProxyConfig, &Key::cluster_scoped(self.world.own_config()));
        let install = config.and_then(|config| config.json["status"]["controller"].as_str()?.split_once('/'));
        let Some((namespace, install)) = install else {
            return Ok(());
        };
        let registry = Registry {
            namespace: namespace.into(),
            install: install.into(),
        };
        let listed = Reader::of::<ConfigMap>(client)
            .list(Some(&registry.namespace), Some(&registry.selector()))
            .await;
        if listed.is_ok() {
            self.world.unknown.records = false;
        }
        for record in unless_forbidden(listed)? {
            if let Ok(Some(Object::ConfigMap(map))) = record.object() {
                self.world
                    .compiler
                    .apply(Event::Record(record.key().name.clone(), Some(map)));
            }
        }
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
        if of_files.is_some()
            || scope
                .namespace
                .as_ref()
                .is_some_and(|watched| *watched != key.namespace)
        {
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
        let (ingresses, others) = self
            .of_files
            .drain(..)
            .partition::<Vec<_>, _>(|document| document.kind() == "Ingress");
        for mut document in others {
            self.keep_age(&mut document);
            self.world.add(document);
        }
        let is_default = |class: &&Document| class.json["metadata"]["annotations"][DEFAULT_CLASS] == "true";
        let default_class = self
            .world
            .documents(Kind::IngressClass)
            .find(is_default)
            .map(|class| class.key().name.clone());
        for mut ingress in ingresses {
            self.admit(&mut ingress, default_class.as_deref());
            self.world.add(ingress);
        }
    }

    /// An object of the files that the cluster has too stays as old as it is. Returns that of the cluster.
    fn keep_age(&self, document: &mut Document) -> Option<&Document> {
        let live = self
            .world
            .document(document.kind().parse().ok()?, &document.key())
            .filter(|live| live.file.is_empty())?;
        let metadata = document.json["metadata"].as_object_mut()?;
        metadata.insert(
            "creationTimestamp".into(),
            live.json["metadata"]["creationTimestamp"].clone(),
        );
        Some(live)
    }

    /// Does what the API server would: an Ingress keeps its age, and a new one gets the default class.
    fn admit(&self, ingress: &mut Document, default_class: Option<&str>) {
        let live = self.keep_age(ingress);
        let class = live.map_or(default_class, |live| live.json["spec"]["ingressClassName"].as_str());
        let has_annotation = ingress.json["metadata"]["annotations"].get(LEGACY_CLASS).is_some();
        if let (Some(class), false, Some(spec)) = (class, has_annotation, ingress.json["spec"].as_object_mut()) {
            spec.entry("ingressClassName").or_insert(class.into());
        }
    }
}
