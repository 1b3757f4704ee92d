//! What the old controller allowed and tidegate's defaults do not. It is written out, so that a move changes nothing.

use serde_json::json;

use super::{Loss, Migration};
use crate::compile::{Compiler, Event, Options};
use crate::model::hosts::owners::ANY;
use crate::settings::table::clients::{ENABLE_REAL_IP, PROXY_REAL_IP_CIDR, USE_FORWARDED_HEADERS, USE_PROXY_PROTOCOL};
use crate::settings::table::owners::{HOST_OWNERS, HostOwnersEntry};
use crate::sources::manifest::{Document, items};

/// ingress-nginx's default for `proxy-real-ip-cidr`.
const ALL_OF_IPV4: &str = "0.0.0.0/0";

impl Migration {
    /// Writes out ingress-nginx's default for the trusted proxies, where some peer is believed about the client's
    /// address.
    pub(super) fn keep_trusted_proxies(&mut self) {
        let switches = [&USE_FORWARDED_HEADERS, &ENABLE_REAL_IP, &USE_PROXY_PROTOCOL];
        let is_on = |field: Option<&str>| {
            field
                .and_then(|field| self.spec.get(field))
                .is_some_and(|value| value == true)
        };
        let mut streams = self.spec.get("tcpServices").into_iter().flat_map(items);
        let believes_peers = switches.iter().any(|switch| is_on(switch.declaration.field))
            || streams.any(|service| service["acceptProxyProtocol"] == true);
        let key = PROXY_REAL_IP_CIDR.declaration.key;
        // A list that could not be carried over must not become "everyone".
        let was_given = self.spec.contains_key("proxyRealIPCIDR")
            || self
                .notes
                .iter()
                .any(|note| note.loss == Loss::Guard && note.setting.ends_with(key));
        if believes_peers && !was_given {
            self.set(key, &PROXY_REAL_IP_CIDR, Ok(json!([ALL_OF_IPV4])));
            let reason = "as in ingress-nginx, it trusts all of IPv4, so any client that reaches the proxy can state any \
                          address and pass any allow list; narrow it to your load balancers";
            self.note(Loss::Opening, "proxyRealIPCIDR", reason);
        }
    }

    /// Lets any namespace have a share in any host, for when the cluster's Ingresses are not known.
    pub fn share_every_host(&mut self) {
        let reason = "as before, any namespace can add a path to another's host, and so get its cookies; to list only \
                      the hosts that are shared, run `tidegate check` on the cluster before you apply this, and put \
                      what it prints in place of this field";
        self.set_host_owners(
            &[HostOwnersEntry {
                hosts: vec![ANY.into()],
                namespaces: [ANY.into()].into(),
            }],
            reason,
        );
    }

    /// Lists the hosts that are shared today. `documents` are the cluster's Ingresses and IngressClasses.
    pub fn share_hosts_of(&mut self, documents: &[Document]) {
        let mut compiler = Compiler::new(self.compile_options());
        let objects = documents.iter().filter_map(|document| document.object().ok()?);
        for object in objects {
            compiler.apply(Event::Applied(object));
        }
        compiler.compile();
        let entries = compiler.missing_host_owners();
        if !entries.is_empty() {
            let reason = "these hosts are used by several namespaces, each of which can add any path to them, and so get \
                          the others' cookies; remove a namespace that should not";
            self.set_host_owners(&entries, reason);
        }
    }

    fn set_host_owners(&mut self, entries: &[HostOwnersEntry], reason: &str) {
        self.set("hostOwners", &HOST_OWNERS, Ok(json!(entries)));
        self.note(Loss::Opening, "hostOwners", reason);
    }

    /// What the flags say of which Ingresses are the controller's.
    fn compile_options(&self) -> Options {
        let flag = |name: &str| self.flag_value(name);
        let is_on = |name| flag(name) == Some("true");
        let mut options = Options {
            from_files: true,
            ..Options::default()
        };
        options.selection.controller_class =
            flag("controller-class").map_or(options.selection.controller_class, Into::into);
        options.selection.ingress_class = flag("ingress-class").map_or(options.selection.ingress_class, Into::into);
        options.ingress.annotations_prefix =
            flag("annotations-prefix").map_or(options.ingress.annotations_prefix, Into::into);
        options.watch_namespace = flag("watch-namespace").filter(|name| !name.is_empty()).map(Into::into);
        options.selection.class_by_name = is_on("ingress-class-by-name");
        options.selection.without_class = is_on("watch-ingress-without-class");
        options.selection.disable_catch_all = is_on("disable-catch-all");
        options
    }
}
