//! The `grpc_*` and `fastcgi_*` directives that do for their protocol what a `proxy_*` one does.

use super::block::Group;
use super::compiler::{Compiler, Outcome};
use super::directives::{self, LEVELS, MANY, Row, row};
use super::syntax::Directive;
use crate::model::route::RouteEdit;
use crate::model::route::proxying::Protocol;

pub(super) const ROWS: &[Row] = &[
    of_value("grpc_connect_timeout"),
    of_list("grpc_ignore_headers"),
    of_value("grpc_intercept_errors"),
    of_list("grpc_next_upstream"),
    of_value("grpc_next_upstream_timeout"),
    of_value("grpc_next_upstream_tries"),
    of_value("grpc_pass_header"),
    of_value("grpc_read_timeout"),
    of_value("grpc_send_timeout"),
    of_value("grpc_ssl_ciphers"),
    of_value("grpc_ssl_name"),
    of_list("grpc_ssl_protocols"),
    of_value("grpc_ssl_server_name"),
    of_value("grpc_ssl_verify_depth"),
    of_value("fastcgi_buffering"),
    of_value("fastcgi_connect_timeout"),
    of_value("fastcgi_ignore_client_abort"),
    of_list("fastcgi_ignore_headers"),
    of_value("fastcgi_intercept_errors"),
    of_list("fastcgi_next_upstream"),
    of_value("fastcgi_next_upstream_timeout"),
    of_value("fastcgi_next_upstream_tries"),
    of_value("fastcgi_pass_header"),
    of_value("fastcgi_pass_request_body"),
    of_value("fastcgi_pass_request_headers"),
    of_value("fastcgi_read_timeout"),
    of_value("fastcgi_send_timeout"),
];

/// The only ones that ingress-nginx's template sets in its locations, which then inherit none of them.
const NEVER_INHERITED: [&str; 3] = ["grpc_connect_timeout", "grpc_read_timeout", "grpc_send_timeout"];

const fn of_value(name: &'static str) -> Row {
    row(name, LEVELS, 1..=1, compile_as_twin)
}

const fn of_list(name: &'static str) -> Row {
    row(name, LEVELS, 1..=MANY, compile_as_twin)
}

/// Compiles the `proxy_*` directive of the same name, and holds its edits to the routes that speak this one's protocol.
fn compile_as_twin(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let (module, rest) = directive.name.split_once('_').unwrap_or_default();
    let protocol = if module == "grpc" {
        Protocol::Grpc
    } else {
        Protocol::FastCgi
    };
    let twin = directives::find(&format!("proxy_{rest}")).ok_or("it has no counterpart".to_owned())?;
    let earlier = compiler.block.edits.len();
    (twin.compile)(compiler, directive)?;
    for (group, edit) in &mut compiler.block.edits[earlier..] {
        if !NEVER_INHERITED.contains(&directive.name.as_str()) {
            *group = Group::Value;
        }
        let of_twin = edit.clone();
        *edit = RouteEdit::new(move |route| {
            if route
                .proxying
                .as_ref()
                .is_some_and(|proxying| proxying.protocol == protocol)
            {
                of_twin.apply(route);
            }
        });
    }
    Ok(())
}
