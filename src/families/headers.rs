//! Headers that an Ingress takes from a ConfigMap.

use std::sync::Arc;

use super::reader::Reader;
use crate::model::route::response_headers::HeaderEdit;
use crate::references::{Contents, Reference};
use crate::script::template::Template;
use crate::settings::kinds::{MAX_HEADERS, parse_header_name};
use crate::settings::table::responses::*;

/// Reads the response headers from the ConfigMap that `custom-headers` names.
pub fn custom(reader: &mut Reader<'_>) -> Vec<HeaderEdit> {
    let Some(name) = reader.settings.get(&CUSTOM_HEADERS) else {
        return Vec::new();
    };
    let allowed = reader
        .settings
        .get(&GLOBAL_ALLOWED_RESPONSE_HEADERS)
        .map_or(&[][..], Vec::as_slice);
    let read = |contents: &Arc<Contents>| {
        let edit = |(name, value): (&String, &Vec<u8>)| {
            let header = parse_header_name(name)?;
            if !allowed.contains(name) {
                return Err(format!(
                    "{name} is not in the ProxyConfig's globalAllowedResponseHeaders"
                ));
            }
            if value.is_empty() || !value.iter().all(|b| (b' '..=b'~').contains(b)) {
                return Err(format!(
                    "the value of {name} is empty, or has more than printable ASCII"
                ));
            }
            Ok(HeaderEdit::set(
                header,
                Template::literal(String::from_utf8_lossy(value)),
            ))
        };
        Ok(headers_in(contents)?.map(edit).collect::<Result<_, _>>()?)
    };
    reader
        .fetch_named(&CUSTOM_HEADERS, name, Reference::ConfigMap, read)
        .unwrap_or_default()
}

/// The entries of a ConfigMap of headers, or an error if it has too many.
pub fn headers_in(contents: &Contents) -> Result<impl Iterator<Item = (&String, &Vec<u8>)>, String> {
    if contents.data.len() > MAX_HEADERS {
        Err(format!("it has more than {MAX_HEADERS} headers"))
    } else {
        Ok(contents.data.iter())
    }
}
