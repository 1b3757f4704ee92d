//! What the fuzz targets check. tidegate exports none of its modules, so those under test are compiled in here.
#![allow(dead_code, unused_imports, reason = "the rest of tidegate, which uses these items, is left out")]

#[path = "../../src/compile/mod.rs"]
mod compile;
#[path = "../../src/ingress/mod.rs"]
mod ingress;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/panics.rs"]
mod panics;
#[path = "../../src/settings/mod.rs"]
mod settings;
#[path = "../../src/snippet/mod.rs"]
mod snippet;

mod annotations;
mod paths;
mod site;
mod snippets;

pub use annotations::check_annotations;
pub use paths::check_path;
pub use snippets::check_snippet;
