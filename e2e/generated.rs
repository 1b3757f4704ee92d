//! What `make generate` writes is up to date.

use std::fs;

use crate::support::{stdout_of, tidegate};

#[test]
fn the_crd_and_the_reference_pages_are_fresh() {
    let mut files = Vec::new();
    for name in ["proxyconfigs", "routepolicies"] {
        files.push((format!("crd/{name}.yaml"), stdout_of(tidegate().args(["crd", name]))));
    }
    for name in ["fields", "annotations", "policy", "flags", "snippets"] {
        files.push((
            format!("docs/reference/{name}.md"),
            stdout_of(tidegate().args(["reference", name])),
        ));
    }
    let reasons = stdout_of(tidegate().args(["reference", "reasons"]));
    assert!(
        include_str!("../docs/troubleshooting.md").contains(&reasons),
        "the reasons are stale: run `make generate`"
    );
    for (path, fresh) in files {
        assert!(
            fs::read_to_string(&path).is_ok_and(|stored| stored == fresh),
            "{path} is stale: run `make generate`"
        );
    }
}
