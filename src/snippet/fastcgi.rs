//! The `fastcgi_*` directives that have no twin. They do nothing for a backend of another protocol.

use std::sync::Arc;

use super::block::Group;
use super::compiler::{Compiler, Outcome, Place};
use super::directives::{LEVELS, Row, row};
use super::syntax::Directive;
use crate::base::pattern::Pattern;
use crate::model::route::fastcgi::{FastCgi, Parameter};
use crate::model::route::proxying::{Protocol, Proxying};

pub(super) const ROWS: &[Row] = &[
    row("fastcgi_param", LEVELS, 2..=3, |compiler, Directive { args, .. }| {
        if args.get(2).is_some_and(|flag| flag != "if_not_empty") {
            return Err("only if_not_empty may follow the value".to_owned().into());
        }
        if compiler.place != Place::Location {
            let cause = "fastcgi_param has no effect here, as in ingress-nginx, whose locations have their own";
            return compiler.note(cause.into(), "move it to a configuration-snippet");
        }
        let parameter = Parameter {
            name: args[0].clone(),
            value: compiler.template(&args[1])?,
            if_not_empty: args.len() > 2,
        };
        set(compiler, parameter, |proxying, parameter| {
            fastcgi_mut(proxying).of_snippet.push(parameter)
        })
    }),
    row("fastcgi_index", LEVELS, 1..=1, |compiler, directive| {
        set(compiler, directive.args[0].clone(), |proxying, index| {
            fastcgi_mut(proxying).index = index
        })
    }),
    row("fastcgi_split_path_info", LEVELS, 1..=1, |compiler, directive| {
        set(compiler, Pattern::new(&directive.args[0], false)?, |proxying, it| {
            fastcgi_mut(proxying).split_path = Some(it)
        })
    }),
    row("fastcgi_hide_header", LEVELS, 1..=1, |compiler, directive| {
        set(
            compiler,
            super::compiler::header_name(&directive.args[0])?,
            |proxying, name| {
                proxying.hidden_headers = proxying.hidden_headers.iter().cloned().chain([name]).collect();
            },
        )
    }),
];

/// Adds an edit that stores a copy of `value`, but only in a route that speaks FastCGI.
fn set<T: Clone + Send + Sync + 'static>(
    compiler: &mut Compiler<'_>,
    value: T,
    store: fn(&mut Proxying, T),
) -> Outcome {
    compiler.edit(Group::Value, move |route| {
        if let Some(proxying) = &mut route.proxying
            && proxying.protocol == Protocol::FastCgi
        {
            store(proxying, value.clone());
        }
    })
}

fn fastcgi_mut(proxying: &mut Proxying) -> &mut FastCgi {
    Arc::make_mut(proxying.fastcgi.get_or_insert_default())
}
