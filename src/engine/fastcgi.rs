//! Makes the parameters of a FastCGI request.

use std::sync::{Arc, LazyLock};

use http::{HeaderName, header};

use super::exchange::Exchange;
use crate::base::pattern::TooComplex;
use crate::model::route::fastcgi::{FastCgi, Parameter};
use crate::script::template::Template;
use crate::script::variable::Variable;

/// nginx's `fastcgi_params`. Applications such as WordPress look for nginx's name to tell what the server can do.
const STANDARD: [(&str, &str); 19] = [
    ("QUERY_STRING", "$args"),
    ("REQUEST_METHOD", "$request_method"),
    ("CONTENT_TYPE", "$content_type"),
    ("CONTENT_LENGTH", "$content_length"),
    ("SCRIPT_NAME", "$fastcgi_script_name"),
    ("REQUEST_URI", "$request_uri"),
    ("DOCUMENT_URI", "$uri"),
    ("DOCUMENT_ROOT", "$document_root"),
    ("SERVER_PROTOCOL", "$server_protocol"),
    ("REQUEST_SCHEME", "$scheme"),
    ("HTTPS", "$https"),
    ("GATEWAY_INTERFACE", "CGI/1.1"),
    ("SERVER_SOFTWARE", "nginx"),
    ("REMOTE_ADDR", "$remote_addr"),
    ("REMOTE_PORT", "$remote_port"),
    ("SERVER_ADDR", "$server_addr"),
    ("SERVER_PORT", "$server_port"),
    ("SERVER_NAME", "$server_name"),
    ("REDIRECT_STATUS", "200"),
];

impl FastCgi {
    pub fn of(exchange: &Exchange) -> &Self {
        static NONE: LazyLock<Arc<FastCgi>> = LazyLock::new(Arc::default);
        exchange
            .route
            .proxying
            .as_ref()
            .and_then(|proxying| proxying.fastcgi.as_ref())
            .unwrap_or(&NONE)
    }

    /// Splits the request's path into the script's name and what follows it.
    pub fn split<'a>(&self, exchange: &'a Exchange) -> (&'a [u8], &'a [u8]) {
        let path = exchange.path();
        let found = self
            .split_path
            .as_ref()
            .map(|pattern| pattern.groups(path, &exchange.match_budget));
        let groups = match found {
            Some(Ok(Some(groups))) => groups,
            Some(Ok(None)) | None => return (path, &[]),
            Some(Err(TooComplex)) => {
                exchange.variable_failed.set(true);
                return (&[], &[]);
            }
        };
        let group = |at: usize| {
            groups
                .get(at)
                .cloned()
                .flatten()
                .and_then(|span| path.get(span))
                .unwrap_or_default()
        };
        (group(1), group(2))
    }

    pub fn script_name(&self, exchange: &Exchange) -> Vec<u8> {
        let name = self.split(exchange).0;
        let index = if name.ends_with(b"/") { self.index.as_str() } else { "" };
        [name, index.as_bytes()].concat()
    }

    /// `length` is that of the body, which the client need not have announced.
    pub fn parameters(&self, exchange: &Exchange, length: Option<u64>) -> Vec<(String, Vec<u8>)> {
        static PARSED: LazyLock<Vec<Parameter>> = LazyLock::new(|| {
            let parse = |(name, value): (&str, _)| {
                Some(Parameter {
                    name: name.into(),
                    value: Template::parse(value).ok()?,
                    if_not_empty: name == "HTTPS",
                })
            };
            STANDARD.into_iter().filter_map(parse).collect()
        });
        let listed = || self.of_snippet.iter().chain(&*PARSED).chain(&self.of_config_map);
        let mut parameters = Vec::new();
        for parameter in listed() {
            let value = match length {
                Some(length) if parameter.name == "CONTENT_LENGTH" => length.to_string().into_bytes(),
                _ => parameter.value.render(exchange).into_owned(),
            };
            if parameter.if_not_empty && value.is_empty() {
                continue;
            }
            parameters.push((parameter.name.clone(), value));
        }
        if exchange
            .route
            .proxying
            .as_ref()
            .is_some_and(|proxying| proxying.headers.without_clients)
        {
            return parameters;
        }
        for header in exchange.headers.keys().filter(|name| is_passed_on(name)) {
            let name = format!("HTTP_{}", header.as_str().to_ascii_uppercase().replace('-', "_"));
            if !listed().any(|each| each.name.eq_ignore_ascii_case(&name)) {
                parameters.push((name, exchange.value(&Variable::header(header.clone())).into_owned()));
            }
        }
        parameters
    }
}

/// `HTTP_PROXY` would be taken for the proxy to use, and the others for what a client's certificate says.
fn is_passed_on(name: &HeaderName) -> bool {
    name != header::TRANSFER_ENCODING && name != "proxy" && !name.as_str().replace('_', "-").starts_with("ssl-client-")
}
