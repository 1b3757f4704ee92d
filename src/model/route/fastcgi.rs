//! The parameters of a FastCGI request.

use crate::base::pattern::Pattern;
use crate::script::template::Template;

/// nginx's `fastcgi_param`.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub value: Template,
    pub if_not_empty: bool,
}

/// The FastCGI settings of a route.
#[derive(Clone, Debug, Default)]
pub struct FastCgi {
    pub index: String,
    /// A regex whose two groups are the script's name and the path after it.
    pub split_path: Option<Pattern>,
    /// A snippet's parameters. As in ingress-nginx's template they are sent first, then the standard ones, then the
    /// ConfigMap's. Of two with one name, PHP takes the later.
    pub of_snippet: Vec<Parameter>,
    pub of_config_map: Vec<Parameter>,
}
