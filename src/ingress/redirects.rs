//! Redirects.

use super::Options;
use super::reader::Reader;
use crate::model::diagnostic::Severity;
use crate::model::route::{HttpsRedirect, Replies};
use crate::model::script::{Condition, Step};
use crate::model::template::Template;
use crate::model::variable::{Builtin, Variable};
use crate::settings::Settings;
use crate::settings::table::clients::USE_FORWARDED_HEADERS;
use crate::settings::table::responses::*;
use crate::settings::table::routing::*;

pub fn to_https(settings: Settings<'_>, options: &Options) -> Option<HttpsRedirect> {
    let forced = settings.value(&FORCE_SSL_REDIRECT);
    (forced || settings.value(&SSL_REDIRECT)).then(|| HttpsRedirect {
        status: settings.value(&HTTP_REDIRECT_CODE),
        forced,
        keep_trailing_slash: settings.value(&PRESERVE_TRAILING_SLASH),
        port: settings.value(&USE_PORT_IN_REDIRECTS).then_some(options.https_port),
    })
}

pub fn replies(settings: Settings<'_>) -> Replies {
    Replies {
        default_type: settings.get(&DEFAULT_TYPE).cloned(),
        relative_redirects: settings.value(&RELATIVE_REDIRECTS)
            || settings.fields.get(&RELATIVE_REDIRECTS) == Some(&true),
        port_in_redirects: settings.value(&USE_PORT_IN_REDIRECTS),
    }
}

/// `temporal-redirect`, else `permanent-redirect`.
pub(super) fn fixed(reader: &mut Reader<'_>) -> Option<Step> {
    let is_temporal = reader.settings.get(&TEMPORAL_REDIRECT).is_some();
    let (url, code, highest) = match is_temporal {
        true => (&TEMPORAL_REDIRECT, &TEMPORAL_REDIRECT_CODE, 307),
        false => (&PERMANENT_REDIRECT, &PERMANENT_REDIRECT_CODE, 308),
    };
    if is_temporal {
        reader.warn_unread("temporal-redirect is absent", "permanent-redirect");
    }
    if drops_redirects(reader.settings) {
        let cause = "it is not an http or https URL, so no redirect annotation has any effect";
        reader.report(Severity::Warning, url, cause, "write the whole URL");
        return None;
    }
    let text = reader.template(url)?;
    let (mut status, usual) = (reader.settings.value(code), code.default_value().copied().unwrap_or_default());
    if !(300..=highest).contains(&status) {
        reader.report(
            Severity::Warning,
            code,
            format!("{status} is out of range, so it is {usual}"),
            format!("write 300 to {highest}"),
        );
        status = usual;
    }
    Some(Step::Return { status: status as u16, text: Some(text) })
}

/// ingress-nginx reads all redirect annotations together, and a bad `temporal-redirect` loses them all.
fn drops_redirects(settings: Settings<'_>) -> bool {
    settings.get(&TEMPORAL_REDIRECT).is_some_and(|url| !url.to_ascii_lowercase().starts_with("http"))
}

pub fn wants_www(settings: Settings<'_>) -> bool {
    settings.value(&FROM_TO_WWW_REDIRECT) && !drops_redirects(settings)
}

/// The name that redirects to `host`, and its step. The port is always written out (`ngx_srv_redirect.lua`).
pub fn www(host: &str, settings: Settings<'_>) -> (String, Step) {
    let from = host.strip_prefix("www.").map_or_else(|| format!("www.{host}"), Into::into);
    let forwarded = settings.value(&USE_FORWARDED_HEADERS);
    let (scheme, port) =
        if forwarded { (Builtin::PassAccessScheme, Builtin::PassPort) } else { (Builtin::Scheme, Builtin::ServerPort) };
    let location = Template::from(scheme).then(&*format!("://{host}:")).then(port).then(Builtin::TrimmedRequestUri);
    (from, Step::Return { status: settings.value(&HTTP_REDIRECT_CODE), text: Some(location) })
}

/// A step for the host's script.
pub(super) fn app_root(reader: &mut Reader<'_>) -> Option<Step> {
    let root = reader.settings.get(&APP_ROOT)?;
    if !root.starts_with('/') {
        reader.report(
            Severity::Warning,
            &APP_ROOT,
            format!("{root:?} is not a path, so it is ignored"),
            "start it with /",
        );
        return None;
    }
    let location = reader.parse_template(&format!("$scheme://$http_host{root}"));
    let is_root = Condition::Equals(Variable::Builtin(Builtin::Uri), Template::literal("/"));
    Some(Step::when(is_root, Step::Return { status: 302, text: Some(reader.or_refuse(&APP_ROOT, location)?) }))
}
