//! The redirects that annotations ask for: to HTTPS, to a fixed URL, to or from `www.`, and to the application's root.

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::config::environment::Environment;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::reason::Reason;
use crate::model::route::HttpsRedirect;
use crate::model::route::steps::{Condition, Step};
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};
use crate::settings::Settings;
use crate::settings::table::clients::USE_FORWARDED_HEADERS;
use crate::settings::table::responses::*;
use crate::settings::table::routing::*;

pub fn to_https(settings: Settings<'_>, environment: &Environment) -> Option<HttpsRedirect> {
    let forced = settings.value(&FORCE_SSL_REDIRECT);
    if !forced && !settings.value(&SSL_REDIRECT) {
        return None;
    }
    Some(HttpsRedirect {
        status: settings.value(&HTTP_REDIRECT_CODE),
        forced,
        keep_trailing_slash: settings.value(&PRESERVE_TRAILING_SLASH),
        port: settings.value(&USE_PORT_IN_REDIRECTS).then_some(environment.https_port),
    })
}

/// Makes the step of `temporal-redirect`, or else of `permanent-redirect`.
pub fn fixed(reader: &mut Reader<'_>) -> Option<Step> {
    let is_temporal = reader.settings.get(&TEMPORAL_REDIRECT).is_some();
    let (url, code, highest) = if is_temporal {
        (&TEMPORAL_REDIRECT, &TEMPORAL_REDIRECT_CODE, 307)
    } else {
        (&PERMANENT_REDIRECT, &PERMANENT_REDIRECT_CODE, 308)
    };
    if is_temporal {
        reader.warn_unread("temporal-redirect is absent", "permanent-redirect");
    }
    if drops_redirects(reader.settings) {
        let cause = "it is not an http or https URL, so no redirect annotation has any effect";
        reader.report(Severity::Warning, Code::InvalidValue, url, cause, "write the whole URL");
        return None;
    }
    let text = reader.template(url)?;
    let mut status = reader.settings.value(code);
    let usual = code.default_value().copied().unwrap_or_default();
    if !(300..=highest).contains(&status) {
        reader.report(
            Severity::Warning,
            Code::InvalidValue,
            code,
            format!("{status} is out of range, so it is {usual}"),
            format!("write 300 to {highest}"),
        );
        status = usual;
    }
    Some(Step::Return {
        status: status as u16,
        reason: Reason::AnnotatedRedirect,
        text: Some(text),
    })
}

/// Whether the redirect annotations are all ignored. ingress-nginx reads all redirect annotations together, and a bad
/// `temporal-redirect` loses them all.
fn drops_redirects(settings: Settings<'_>) -> bool {
    settings
        .get(&TEMPORAL_REDIRECT)
        .is_some_and(|url| !url.to_ascii_lowercase().starts_with("http"))
}

pub fn wants_www(settings: Settings<'_>) -> bool {
    settings.value(&FROM_TO_WWW_REDIRECT) && !drops_redirects(settings)
}

/// The name that `from-to-www-redirect` leads to `host`, if it can have one.
pub fn www_name(host: &str) -> Option<String> {
    if host == CATCH_ALL || host.starts_with('*') {
        return None;
    }
    match host.strip_prefix("www.") {
        Some(bare) => Some(bare.into()),
        None => Some(format!("www.{host}")),
    }
}

/// Makes the step that redirects from the www name to `host`. The port is always written out (`ngx_srv_redirect.lua`).
pub fn www(host: &str, settings: Settings<'_>) -> Step {
    let forwarded = settings.value(&USE_FORWARDED_HEADERS);
    let (scheme, port) = if forwarded {
        (Builtin::PassAccessScheme, Builtin::PassPort)
    } else {
        (Builtin::Scheme, Builtin::ServerPort)
    };
    let location = Template::from(scheme)
        .then(&*format!("://{host}:"))
        .then(port)
        .then(Builtin::TrimmedRequestUri);
    Step::Return {
        status: settings.value(&HTTP_REDIRECT_CODE),
        reason: Reason::WwwRedirect,
        text: Some(location),
    }
}

/// Makes the step of the host's script that redirects `/` to `app-root`.
pub fn app_root(reader: &mut Reader<'_>) -> Option<Step> {
    let root = reader.settings.get(&APP_ROOT)?;
    if !root.starts_with('/') {
        reader.report(
            Severity::Warning,
            Code::InvalidValue,
            &APP_ROOT,
            format!("{root:?} is not a path, so it is ignored"),
            "start it with /",
        );
        return None;
    }
    let location = reader.parse_template(&format!("$scheme://$http_host{root}"));
    let is_root = Condition::Equals(Variable::Builtin(Builtin::Uri), Template::literal("/"));
    Some(Step::when(
        is_root,
        Step::Return {
            status: 302,
            reason: Reason::AppRootRedirect,
            text: Some(reader.or_refuse(&APP_ROOT, location)?),
        },
    ))
}
