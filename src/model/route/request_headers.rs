//! The headers that go upstream.

use std::sync::Arc;

use http::{HeaderName, header};

use crate::base::headers::{frames_body, write_name};
use crate::script::template::{Part, Template};
use crate::script::variable::{Builtin, Variable};

/// nginx's `proxy_set_header`. A name that is listed never passes from the client, and an empty value is not sent.
#[derive(Clone, Debug, Default)]
pub struct RequestHeaders {
    pub listed: Arc<Vec<Listed>>,
    /// The [`length_bit`] of every listed name. Most of the client's headers miss it, and so need no search of the
    /// list.
    pub lengths: u64,
    /// Whether all of the client's headers are dropped.
    pub without_clients: bool,
}

/// One header that the proxy sets.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: HeaderName,
    /// The start of the header's line in HTTP/1, written in advance.
    pub start: Arc<[u8]>,
    pub value: Template,
    /// A mask of [`length_bit`]s. If it is given, the value is empty unless the client sent a header with one of them.
    pub needs: Option<u64>,
}

/// Works out [`Listed::needs`] for a value.
fn needs(value: &Template) -> Option<u64> {
    match value.parts() {
        [] => Some(0),
        [Part::Variable(Variable::Header(name))] => Some(length_bit(&name.0)),
        [Part::Variable(Variable::Builtin(Builtin::ConnectionUpgrade))] => Some(length_bit(&header::UPGRADE)),
        _ => None,
    }
}

/// The bit that stands for the length of a header's name, in a mask of lengths.
pub fn length_bit(name: &HeaderName) -> u64 {
    1 << (name.as_str().len() % 64)
}

impl RequestHeaders {
    /// Lists a header beside any others of that name. A header that frames the body is ignored.
    pub fn add(&mut self, name: HeaderName, value: Template) {
        if !frames_body(&name) {
            let mut start = Vec::new();
            write_name(&name, &mut start);
            self.lengths |= length_bit(&name);
            Arc::make_mut(&mut self.listed).push(Listed {
                name,
                start: start.into(),
                needs: needs(&value),
                value,
            });
        }
    }

    pub fn lists(&self, name: &HeaderName) -> bool {
        self.listed.iter().any(|each| each.name == *name)
    }

    /// Lists a header in place of any others of that name.
    pub fn replace(&mut self, name: HeaderName, value: Template) {
        Arc::make_mut(&mut self.listed).retain(|listed| listed.name != name);
        self.add(name, value);
    }
}
