//! FastCGI backends. ingress-nginx gives them none of its `proxy_*` settings, so nginx's own defaults hold.

use std::sync::Arc;

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::model::route::fastcgi::{FastCgi, Parameter};
use crate::model::route::proxying::{Protocol, Proxying, ResponseBuffering};
use crate::references::Reference;
use crate::settings::table::controller::ALLOW_CROSS_NAMESPACE_RESOURCES;
use crate::settings::table::extensions::{FASTCGI_INDEX, FASTCGI_PARAMS_CONFIGMAP};

/// The prefixes of the annotations that have no effect on a FastCGI backend.
const ONLY_FOR_HTTP: [&str; 13] = [
    "proxy-buffer",
    "proxy-connect-",
    "proxy-cookie-",
    "proxy-max-temp-",
    "proxy-next-",
    "proxy-read-",
    "proxy-redirect-",
    "proxy-request-",
    "proxy-send-",
    "upstream-vhost",
    "x-forwarded-prefix",
    "auth-tls-pass-",
    "auth-response-headers",
];

/// Turns the settings of an HTTP backend into those of FastCGI, if that is the protocol.
pub fn adapt(http: Proxying, reader: &mut Reader<'_>) -> Proxying {
    if http.protocol != Protocol::FastCgi {
        reader.warn_unread("backend-protocol is FCGI", "fastcgi-");
        return http;
    }
    for start in ONLY_FOR_HTTP {
        reader.warn_unread("backend-protocol is not FCGI", start);
    }
    let fastcgi = FastCgi {
        index: reader.settings.value(&FASTCGI_INDEX),
        of_config_map: parameters(reader).unwrap_or_default(),
        ..FastCgi::default()
    };
    Proxying {
        protocol: Protocol::FastCgi,
        fastcgi: Some(Arc::new(fastcgi)),
        sets_affinity: http.sets_affinity,
        // For the default backend, which speaks HTTP.
        headers: http.headers,
        response_buffering: ResponseBuffering {
            is_unsaid: false,
            enabled: true,
            memory: 32 << 10,
            disk: 1 << 30,
        },
        ..Proxying::as_nginx()
    }
}

/// Reads the parameters from the ConfigMap that `fastcgi-params-configmap` names.
fn parameters(reader: &mut Reader<'_>) -> Option<Vec<Parameter>> {
    let setting = &FASTCGI_PARAMS_CONFIGMAP;
    let own = &reader.key.namespace;
    let named = reader.settings.get(setting)?;
    let (namespace, name) = named.split_once('/').unwrap_or(("", named));
    if !namespace.is_empty() && namespace != own {
        let (severity, cause) = if reader.settings.value(&ALLOW_CROSS_NAMESPACE_RESOURCES) {
            (
                Severity::Warning,
                format!("as in ingress-nginx, the ConfigMap {name} of {own} is read in its place"),
            )
        } else {
            (Severity::Closes, format!("ConfigMap {named} is in another namespace"))
        };
        reader.report(
            severity,
            Code::RefNotPermitted,
            setting,
            cause,
            format!("name one in {own}"),
        );
        if severity == Severity::Closes {
            return None;
        }
    }
    let reference = Reference::ConfigMap(Key::new(own, name));
    let declared = reader.declared.clone();
    let parameter = |(name, value): (&String, &Vec<u8>)| {
        let has_only =
            |text: &[u8], others: &[u8]| text.iter().all(|b| b.is_ascii_alphanumeric() || others.contains(b));
        if !has_only(name.as_bytes(), b"._-") || !has_only(value, b"._-${}/") {
            return Err(format!(
                "{name:?} or its value has more than letters, digits and ._-${{}}/"
            ));
        }
        let value = declared
            .template(&String::from_utf8_lossy(value))
            .map_err(|cause| format!("{name}: {cause}"))?;
        Ok(Parameter {
            name: name.clone(),
            value,
            if_not_empty: false,
        })
    };
    reader.fetch(reference, reader.field(setting), Severity::Closes, |map| {
        Ok(map.data.iter().map(parameter).collect::<Result<_, _>>()?)
    })
}
