//! Documents as the compiler's objects.

use kube::Resource;
use serde::de::DeserializeOwned;

use super::{Document, Problem};
use crate::compile::Object;

const INGRESS_API: &str = "networking.k8s.io/v1";

impl Document {
    /// `None` for a kind that has no bearing on routes.
    pub fn object(&self) -> Result<Option<Object>, Problem> {
        let api = self.json["apiVersion"].as_str().unwrap_or_default();
        Ok(Some(match (api, self.kind()) {
            (INGRESS_API, "Ingress") => Object::Ingress(self.namespaced()?),
            (INGRESS_API, "IngressClass") => Object::Class(self.typed()?),
            ("v1", "Service") => Object::Service(self.namespaced()?),
            ("v1", "Secret") => Object::Secret(self.namespaced()?),
            ("v1", "ConfigMap") => Object::ConfigMap(self.namespaced()?),
            ("discovery.k8s.io/v1", "EndpointSlice") => Object::Slice(self.namespaced()?),
            ("tidegate.dev/v1", "ProxyConfig") => {
                self.check_metadata()?;
                Object::Config(self.json.clone())
            }
            ("extensions/v1beta1" | "networking.k8s.io/v1beta1", "Ingress" | "IngressClass") => {
                let cause = format!("{api} was removed in Kubernetes 1.22; convert it to {INGRESS_API}");
                return Err(self.fault(&["apiVersion"], &cause));
            }
            ("" | "v1" | "networking.k8s.io", "Ingress") => {
                return Err(self.fault(&["apiVersion"], &format!("its apiVersion must be {INGRESS_API}")));
            }
            (_, "ProxyConfig") if api.is_empty() || api.starts_with("tidegate.dev") => {
                return Err(self.fault(&["apiVersion"], "its apiVersion must be tidegate.dev/v1"));
            }
            _ => return Ok(None),
        }))
    }

    fn namespaced<K: Resource + DeserializeOwned>(&self) -> Result<Box<K>, Problem> {
        let mut object = self.typed::<K>()?;
        object.meta_mut().namespace = Some(self.key().namespace);
        Ok(object)
    }

    fn typed<K: DeserializeOwned>(&self) -> Result<Box<K>, Problem> {
        self.check_metadata()?;
        K::deserialize(&self.json).map(Box::new).map_err(|error| self.fault(&[], &error.to_string()))
    }

    fn check_metadata(&self) -> Result<(), Problem> {
        if self.key().name.is_empty() {
            return Err(self.problem(&["metadata"], format!("this {} has no metadata.name", self.kind())));
        }
        let mut annotations = self.json["metadata"]["annotations"].as_object().into_iter().flatten();
        match annotations.find(|(_, value)| !value.is_string()) {
            Some((name, value)) => {
                let cause = format!("{name}: {value} is not a string, so Kubernetes refuses it; put it in quotes");
                Err(self.fault(&["metadata", "annotations", name], &cause))
            }
            None => Ok(()),
        }
    }

    fn fault(&self, path: &[&str], cause: &str) -> Problem {
        self.problem(path, format!("{} {}: {cause}", self.kind(), self.key().name))
    }
}
