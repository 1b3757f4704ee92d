//! Names the fields of a policy in what the families say of annotations.

use crate::base::diagnostic::{Diagnostic, Field};
use crate::settings::policy::{self, in_own_words};

pub fn path_of(key: &str) -> String {
    format!("spec.{}", policy::field_of(key).map_or(key, |field| &field.name))
}

/// Rewrites what was found of an annotation for the field that stands for it.
pub fn in_policy(diagnostic: Diagnostic) -> Diagnostic {
    Diagnostic {
        field: diagnostic
            .field
            .annotation_name()
            .map_or_else(|| diagnostic.field.clone(), |key| Field::Path(path_of(key))),
        cause: in_own_words(&diagnostic.cause),
        fix: in_own_words(&diagnostic.fix),
        ..diagnostic
    }
}
