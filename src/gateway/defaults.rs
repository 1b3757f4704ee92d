//! What a `ProxyConfig` means for Gateways: its fields, over defaults that are not ingress-nginx's.

use std::sync::Arc;

use crate::config::controller::ControllerConfig;
use crate::config::profile::Profile;
use crate::model::gateway::listener::Dialect;
use crate::model::hosts::host::Host;
use crate::model::hosts::router::Router;
use crate::model::hosts::table::{CATCH_ALL, HostTable};
use crate::model::reason::Reason;
use crate::model::route::steps::Step;
use crate::model::route::{HeaderNames, Route};
use crate::model::tls::TlsPolicy;
use crate::settings::table::clients::{ENABLE_UNDERSCORES_IN_HEADERS, IGNORE_INVALID_HEADERS};
use crate::settings::table::gateways::GATEWAY_DIALECT;
use crate::settings::table::responses::{HSTS, SSL_REDIRECT};
use crate::settings::table::upstream::PROXY_BODY_SIZE;
use crate::settings::{Entry, Settings, Values};

/// The values that hold while the `ProxyConfig` leaves these fields out.
const WITHOUT_QUIRKS: [(&dyn Entry, &str); 5] = [
    (&PROXY_BODY_SIZE, "0"),
    (&SSL_REDIRECT, "false"),
    (&HSTS, "false"),
    (&ENABLE_UNDERSCORES_IN_HEADERS, "true"),
    (&IGNORE_INVALID_HEADERS, "false"),
];

/// The default of a setting for Gateways, where that is not its default for Ingresses.
pub fn own_default(setting: &dyn Entry) -> Option<&'static str> {
    let found = WITHOUT_QUIRKS
        .into_iter()
        .find(|(entry, _)| entry.declaration().key == setting.declaration().key);
    found.map(|(_, text)| text)
}

/// What all the hosts and routes of a class start from.
pub struct Defaults {
    pub profile: Profile,
    pub controller: Arc<ControllerConfig>,
    pub dialect: Dialect,
    /// A host with what the global snippets give each.
    pub host: Host,
}

impl Defaults {
    /// `fields` are those of the class's `ProxyConfig` over the controller's.
    pub fn new(fields: &Values, controller: &Arc<ControllerConfig>) -> Self {
        let dialect = match Settings::global(fields).value(&GATEWAY_DIALECT) {
            "Ingress" => Dialect::Ingress,
            _ => Dialect::Standard,
        };
        let mut below = Values::default();
        for (entry, text) in WITHOUT_QUIRKS.into_iter().filter(|_| dialect == Dialect::Standard) {
            // These are constants, and tests show the effect of each.
            let _ = below.set_text(entry, text);
        }
        let profile = Profile::new(fields.over(&below), &controller.profile.environment);
        let (settings, server) = (profile.settings(), &controller.profile.snippets.server);
        let mut base = Route::clone(&controller.host_base);
        base.header_names = HeaderNames {
            drop_invalid: Some(settings.value(&IGNORE_INVALID_HEADERS)),
            underscores_are_valid: Some(settings.value(&ENABLE_UNDERSCORES_IN_HEADERS)),
        };
        base.script.extend_from_slice(server.script());
        server.apply(&mut base, &[]);
        let mut tls = controller.tls.clone();
        controller.profile.snippets.http.edit_tls(&mut tls);
        server.edit_tls(&mut tls);
        Self {
            host: Host {
                router: Router::new(server.locations(&base)),
                named: server.named_locations(&base).into(),
                base: Arc::new(base),
                tls,
                ..Host::default()
            },
            controller: controller.clone(),
            dialect,
            profile,
        }
    }
}

/// The table of a Gateway's own port. It takes the names that no listener has, and refuses them.
pub fn without_hosts(controller: &ControllerConfig) -> HostTable {
    let mut base = Route::clone(&controller.host_base);
    base.script.push(Step::reply(Reason::NoMatchingRule));
    let catch_all = Host {
        name: CATCH_ALL.into(),
        base: Arc::new(base),
        tls: Arc::new(TlsPolicy {
            reject_handshake: true,
            ..TlsPolicy::default()
        }),
        ..Host::default()
    };
    HostTable {
        catch_all: Arc::new(catch_all),
        ..HostTable::default()
    }
}
