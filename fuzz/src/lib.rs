//! What the fuzz targets check. tidegate exports none of its modules, so those under test are compiled in here.
#![allow(dead_code, unused_imports, reason = "the rest of tidegate, which uses these items, is left out")]

#[path = "../../src/compile/mod.rs"]
mod compile;
#[path = "../../src/geoip/mod.rs"]
mod geoip;
#[path = "../../src/ingress/mod.rs"]
mod ingress;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/panics.rs"]
mod panics;
#[path = "../../src/proxy/upstream/http1/response/mod.rs"]
mod response;
#[path = "../../src/settings/mod.rs"]
mod settings;
#[path = "../../src/snippet/mod.rs"]
mod snippet;
#[path = "../../src/waf/mod.rs"]
mod waf;

mod annotations;
mod paths;
mod site;
mod snippets;

pub use annotations::check_annotations;
pub use paths::check_path;
#[cfg(fuzzing)]
pub use response::oracle::compare as check_response;
pub use snippets::check_snippet;
