//! The flags that say which Ingresses are served, and how they are read.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use clap::Args;

use super::values::{Switch, given};
use crate::config::environment::Environment;
use crate::gateway::classes::USUAL_CONTROLLER;
use crate::ingress::classes::Selection;
use crate::settings::table::{controller, responses, streams, upstream};
use crate::settings::{Entry, Values};
use crate::sources::cluster::Scope;
use crate::{compile, families, geoip, waf};

pub const GATEWAY_API: &str = "Gateway API";

#[derive(Args, Clone)]
#[command(next_help_heading = "Ingresses")]
pub struct CompileFlags {
    /// The ProxyConfig to use, which must exist. Without this it is `default` if that exists, else the defaults.
    #[arg(long, env = "TIDEGATE_CONFIG", value_name = "NAME")]
    config: Option<String>,
    /// Serve the IngressClasses that have this `spec.controller`.
    #[arg(
        long,
        env = "TIDEGATE_CONTROLLER_CLASS",
        value_name = "NAME",
        default_value = "k8s.io/ingress-nginx"
    )]
    pub controller_class: String,
    /// Serve the Ingresses that have this in the annotation `kubernetes.io/ingress.class`.
    #[arg(long, env = "TIDEGATE_INGRESS_CLASS", value_name = "NAME", default_value = "nginx")]
    ingress_class: String,
    /// Also serve the IngressClass that --ingress-class names, whatever its controller.
    #[arg(long, env = "TIDEGATE_INGRESS_CLASS_BY_NAME", switch = false)]
    ingress_class_by_name: bool,
    /// Classes, with commas between, that count as this controller's when files lack their IngressClass or GatewayClass.
    #[arg(long, env = "TIDEGATE_ASSUME_CLASS", value_name = "NAMES", value_delimiter = ',')]
    pub assume_class: Vec<String>,
    /// Also serve Ingresses that name no class.
    #[arg(long, env = "TIDEGATE_WATCH_INGRESS_WITHOUT_CLASS", switch = false)]
    watch_ingress_without_class: bool,
    /// Serve only this namespace, and read nothing from any other.
    #[arg(long, env = "TIDEGATE_WATCH_NAMESPACE", value_name = "NAMESPACE")]
    watch_namespace: Option<String>,
    /// Serve only the namespaces whose labels match, such as `team in (a,b)`. It needs list and watch on namespaces.
    #[arg(long, env = "TIDEGATE_WATCH_NAMESPACE_SELECTOR", value_name = "SELECTOR")]
    pub watch_namespace_selector: Option<String>,
    /// Leave out every Ingress that has `spec.defaultBackend`.
    #[arg(long, env = "TIDEGATE_DISABLE_CATCH_ALL", switch = false)]
    disable_catch_all: bool,
    /// The prefix of the annotations.
    #[arg(long, env = "TIDEGATE_ANNOTATIONS_PREFIX", value_name = "PREFIX")]
    #[arg(default_value = "nginx.ingress.kubernetes.io")]
    annotations_prefix: String,
    /// Check the values of annotations as ingress-nginx does. Risk levels are checked either way.
    #[arg(long, env = "TIDEGATE_ENABLE_ANNOTATION_VALIDATION", switch = true)]
    enable_annotation_validation: bool,
    /// Refuse an Ingress whose host, path or Secret name looks like an nginx directive, Lua or a system file.
    #[arg(long, env = "TIDEGATE_DEEP_INSPECT", switch = true)]
    deep_inspect: bool,
    /// The path that answers 200 on the admin listener, and on the others for unknown hosts.
    #[arg(
        long,
        env = "TIDEGATE_HEALTH_CHECK_PATH",
        value_name = "PATH",
        default_value = "/healthz"
    )]
    pub health_check_path: String,
    /// The value of `defaultBackendService` while the ProxyConfig has none.
    #[arg(long, env = "TIDEGATE_DEFAULT_BACKEND_SERVICE", value_name = "NAMESPACE/NAME")]
    default_backend_service: Option<String>,
    /// The value of `defaultSSLCertificate` while the ProxyConfig has none.
    #[arg(long, env = "TIDEGATE_DEFAULT_SSL_CERTIFICATE", value_name = "NAMESPACE/NAME")]
    default_ssl_certificate: Option<String>,
    /// The value of `disableSvcExternalName` while the ProxyConfig has none.
    #[arg(long, env = "TIDEGATE_DISABLE_SVC_EXTERNAL_NAME", switch = false)]
    disable_svc_external_name: bool,
    /// The value of `enableSSLPassthrough` while the ProxyConfig has none.
    #[arg(long, env = "TIDEGATE_ENABLE_SSL_PASSTHROUGH", switch = false)]
    enable_ssl_passthrough: bool,
    /// The folder that stands for /etc/nginx, where `modsecurity/` and `owasp-modsecurity-crs/` may be mounted.
    #[arg(long, env = "TIDEGATE_WAF_DIR", value_name = "FOLDER", default_value = waf::Loader::ROOT)]
    waf_dir: PathBuf,
    /// The most different sets of rules with the Core Rule Set. Each holds a copy of it.
    #[arg(long, env = "TIDEGATE_MAX_WAF_RULE_SETS", value_name = "COUNT", default_value_t = waf::Loader::MAX_COPIES)]
    max_waf_rule_sets: usize,
    /// The folder of the GeoIP2 databases, each named after its edition, as in GeoLite2-City.mmdb.
    #[arg(
        long,
        env = "TIDEGATE_GEOIP_DIR",
        value_name = "FOLDER",
        default_value = geoip::USUAL_FOLDER
    )]
    geoip_dir: PathBuf,
    /// The GeoIP2 databases to read, with commas between.
    #[arg(long, env = "TIDEGATE_MAXMIND_EDITION_IDS", value_name = "EDITIONS")]
    #[arg(default_value = geoip::USUAL_EDITIONS)]
    maxmind_edition_ids: String,
    /// Serve the cluster's Gateways and their routes too. Those in files are served either way.
    #[arg(long, env = "TIDEGATE_GATEWAY_API", switch = false, help_heading = GATEWAY_API)]
    pub gateway_api: bool,
    /// Serve the GatewayClasses that have this `spec.controllerName`. No two installs may have the same.
    #[arg(long, env = "TIDEGATE_GATEWAY_CONTROLLER_NAME", value_name = "NAME", help_heading = GATEWAY_API)]
    #[arg(default_value = USUAL_CONTROLLER)]
    gateway_controller_name: String,
    /// Put every Gateway on the address of the Ingresses, whatever `gatewayAddress` says. A pod on the host's network needs it.
    #[arg(long, env = "TIDEGATE_GATEWAY_SHARED_ONLY", switch = false, help_heading = GATEWAY_API)]
    gateway_shared_only: bool,
}

impl CompileFlags {
    pub fn scope(&self) -> Scope {
        Scope {
            namespace: given(&self.watch_namespace).map(Into::into),
            selector: given(&self.watch_namespace_selector).map(Into::into),
            has_gateway_api: self.gateway_api,
        }
    }

    pub fn options(&self, from_files: bool) -> anyhow::Result<compile::Options> {
        let Scope {
            namespace, selector, ..
        } = self.scope();
        ensure!(
            namespace.is_none() || selector.is_none(),
            "give --watch-namespace or --watch-namespace-selector, not both"
        );
        ensure!(
            !from_files || selector.is_none(),
            "--watch-namespace-selector needs a cluster; files have no labels"
        );
        if let Some(name) = &namespace {
            let is_name = name
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
            ensure!(
                is_name,
                "--watch-namespace: {name:?} is not one namespace; --watch-namespace-selector takes several"
            );
        }
        ensure!(
            self.health_check_path.starts_with('/'),
            "--health-check-path must start with /"
        );
        Ok(compile::Options {
            selection: Selection {
                controller_class: self.controller_class.clone(),
                ingress_class: self.ingress_class.clone(),
                class_by_name: self.ingress_class_by_name,
                without_class: self.watch_ingress_without_class,
                disable_catch_all: self.disable_catch_all,
                assumed_classes: self.assume_class.clone(),
            },
            config: given(&self.config).map(Into::into),
            watch_namespace: namespace,
            select_namespaces: selector.is_some(),
            from_files,
            remembers_claims: false,
            ingress: families::options::Options {
                annotations_prefix: self.annotations_prefix.clone(),
                validate_annotations: self.enable_annotation_validation,
                deep_inspect: self.deep_inspect,
            },
            environment: Environment {
                health_check_path: self.health_check_path.clone(),
                https_port: 443,
                waf: self.waf_loader()?.into(),
                geoip: geoip::Databases::open(&self.geoip_dir, &self.maxmind_edition_ids)
                    .map_err(|cause| anyhow!("--maxmind-edition-ids: {cause}"))?
                    .into(),
            },
            locality: Default::default(),
            gateways: compile::GatewayOptions {
                controller: self.gateway_controller_name.clone(),
                are_all_shared: self.gateway_shared_only,
                ..Default::default()
            },
            flag_settings: self.settings()?,
        })
    }

    pub fn waf_loader(&self) -> std::io::Result<waf::Loader> {
        Ok(waf::Loader::new(
            std::path::absolute(&self.waf_dir)?,
            self.max_waf_rule_sets,
        ))
    }

    /// The flags that stand for settings, where they are given.
    pub fn setting_texts(&self) -> Vec<(&'static dyn Entry, String)> {
        let flags: [(&dyn Entry, _); _] = [
            (
                &responses::DEFAULT_BACKEND_SERVICE,
                given(&self.default_backend_service),
            ),
            (
                &controller::DEFAULT_SSL_CERTIFICATE,
                given(&self.default_ssl_certificate),
            ),
            (
                &upstream::DISABLE_SVC_EXTERNAL_NAME,
                self.disable_svc_external_name.then_some("true"),
            ),
            (
                &streams::ENABLE_SSL_PASSTHROUGH,
                self.enable_ssl_passthrough.then_some("true"),
            ),
        ];
        flags
            .into_iter()
            .filter_map(|(entry, text)| Some((entry, text?.into())))
            .collect()
    }

    fn settings(&self) -> anyhow::Result<Values> {
        let mut values = Values::default();
        for (entry, text) in self.setting_texts() {
            values
                .set_text(entry, &text)
                .map_err(|cause| anyhow!("--{}: {cause}", entry.declaration().key))?;
        }
        Ok(values)
    }
}
