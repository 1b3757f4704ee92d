//! The annotations for traces.

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::config::telemetry::annotated_switch;
use crate::script::template::Part;
use crate::settings::Entry;
use crate::settings::table::telemetry::*;

/// Warns of the annotations that are not read. As in ingress-nginx, the span's name is validated only when it is read.
pub fn check(reader: &mut Reader<'_>) {
    let annotations = reader.settings.annotations;
    let name = annotations.get(&OPENTELEMETRY_OPERATION_NAME);
    if annotated_switch(annotations) != Some(true) {
        if name.is_some() {
            warn_of_unread(reader, &OPENTELEMETRY_OPERATION_NAME);
        }
        if annotations.get(&OPENTELEMETRY_TRUST_INCOMING_SPAN).is_some() {
            warn_of_unread(reader, &OPENTELEMETRY_TRUST_INCOMING_SPAN);
        }
        return;
    }
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_- ".contains(&byte);
    let is_plain = |part: &Part| matches!(part, Part::Text(text) if text.bytes().all(in_word));
    if reader.options.validate_annotations && name.is_some_and(|name| !name.parts().iter().all(is_plain)) {
        let cause = "ingress-nginx's validation allows only letters, digits, spaces, _ and -";
        let fix = "change it, or run with --enable-annotation-validation=false";
        reader.report(
            Severity::Refuses,
            Code::InvalidValue,
            &OPENTELEMETRY_OPERATION_NAME,
            cause,
            fix,
        );
    }
}

fn warn_of_unread(reader: &mut Reader<'_>, setting: &dyn Entry) {
    let cause = "it is read only beside enable-opentelemetry: \"true\"";
    let fix = "add that annotation, or remove this one";
    reader.report(Severity::Warning, Code::NoEffect, setting, cause, fix);
}
