//! The flags that bear on how an Ingress is read.

pub const DEFAULT_PREFIX: &str = "nginx.ingress.kubernetes.io";

#[derive(Clone)]
pub struct Options {
    pub annotations_prefix: String,
    /// Whether values must pass ingress-nginx's validation too.
    pub validate_annotations: bool,
    /// Whether hosts, paths and Secret names are searched for attempts at injection.
    pub deep_inspect: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            annotations_prefix: DEFAULT_PREFIX.into(),
            validate_annotations: true,
            deep_inspect: true,
        }
    }
}
