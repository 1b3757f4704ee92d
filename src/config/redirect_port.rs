//! The port that only redirects to HTTPS. ingress-nginx users made one with a `server` block in `http-snippet`.

use std::sync::Arc;

use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::model::hosts::host::Host;
use crate::model::hosts::table::{CATCH_ALL, HostTable};
use crate::model::reason::Reason;
use crate::model::route::Route;
use crate::model::route::steps::Step;
use crate::model::streams::{Port, Transport};
use crate::script::template::Template;
use crate::script::variable::Builtin;
use crate::settings::Settings;
use crate::settings::table::responses::{HTTPS_REDIRECT_PORT, HTTPS_REDIRECT_PORT_CODE};
use crate::settings::table::streams::TCP_SERVICES;

#[derive(Clone, Debug)]
pub struct RedirectPort {
    pub port: Port,
    /// It has the catch-all alone, so no Ingress is ever reached through this port.
    pub hosts: Arc<HostTable>,
}

fn port(settings: Settings<'_>) -> Option<Port> {
    Some(Port {
        transport: Transport::Tcp,
        number: u16::try_from(*settings.get(&HTTPS_REDIRECT_PORT)?).ok()?,
    })
}

/// `base` is the route that every host starts from.
pub fn read(settings: Settings<'_>, base: &Route) -> Option<RedirectPort> {
    let port = port(settings)?;
    let redirect = Step::Return {
        status: settings.value(&HTTPS_REDIRECT_PORT_CODE),
        reason: Reason::HttpsRedirect,
        text: Some(
            Template::literal("https://")
                .then(Builtin::Host)
                .then(Builtin::RequestUri),
        ),
    };
    let route = super::routes::only_answering(base, redirect);
    let catch_all = Host {
        name: CATCH_ALL.into(),
        base: Arc::new(route),
        ..Host::default()
    };
    let hosts = HostTable {
        catch_all: Arc::new(catch_all),
        ..HostTable::default()
    };
    Some(RedirectPort {
        port,
        hosts: Arc::new(hosts),
    })
}

/// Refuses a spec that gives the port to a TCP service too.
pub fn conflict(settings: Settings<'_>) -> Option<Diagnostic> {
    let port = port(settings)?;
    let rival = settings
        .get(&TCP_SERVICES)?
        .iter()
        .find(|service| service.port == port)?;
    Some(Diagnostic::new(
        Severity::Refuses,
        Code::InvalidValue,
        "spec.httpsRedirectPort",
        format!("{} has {port} too", rival.subject),
        "give one of them another port",
    ))
}
