//! The settings of gzip and Brotli.

use std::sync::Arc;

use crate::model::route::body_filters::{BodyFilters, Compression, MediaTypes};
use crate::settings::Settings;
use crate::settings::table::routing::*;

pub fn gzip(settings: Settings<'_>) -> Compression {
    Compression {
        enabled: settings.value(&USE_GZIP),
        level: settings.value(&GZIP_LEVEL) as u32,
        min_length: settings.value(&GZIP_MIN_LENGTH),
        types: MediaTypes(settings.value(&GZIP_TYPES)),
        unfit_agents: settings.get(&GZIP_DISABLE).cloned(),
        vary: settings.value(&USE_GZIP),
    }
}

pub fn brotli(settings: Settings<'_>) -> Compression {
    Compression {
        enabled: settings.value(&ENABLE_BROTLI),
        level: settings.value(&BROTLI_LEVEL) as u32,
        min_length: settings.value(&BROTLI_MIN_LENGTH),
        types: MediaTypes(settings.value(&BROTLI_TYPES)),
        unfit_agents: None,
        vary: settings.value(&USE_GZIP),
    }
}

/// The body filters that every route starts with: the compressions that are turned on.
pub fn filters(settings: Settings<'_>) -> BodyFilters {
    let mut filters = BodyFilters::default();
    if settings.value(&USE_GZIP) {
        filters.gzip = Some(Arc::new(gzip(settings)));
    }
    if settings.value(&ENABLE_BROTLI) {
        filters.brotli = Some(Arc::new(brotli(settings)));
    }
    filters
}
