//! Redirects.

use super::Options;
use crate::model::route::{HttpsRedirect, Replies};
use crate::settings::Settings;
use crate::settings::table::responses::*;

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
