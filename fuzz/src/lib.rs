//! What the fuzz targets check. It builds only with `--cfg fuzzing`, which cargo-fuzz sets.

mod annotations;
mod paths;
mod site;
mod snippets;

pub use annotations::check_annotations;
pub use paths::check_path;
pub use snippets::check_snippet;
pub use tidegate::fuzzing::{check_chain, check_requests, check_response};
