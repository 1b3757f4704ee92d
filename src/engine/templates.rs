//! Renders text with variables in it.

use std::borrow::Cow;

use super::exchange::Exchange;
use crate::script::template::{Part, Template};

impl Template {
    pub fn append_to(&self, exchange: &Exchange, out: &mut Vec<u8>) {
        for part in self.parts() {
            out.extend_from_slice(&part.value(exchange));
        }
    }

    pub fn render<'a>(&'a self, exchange: &'a Exchange) -> Cow<'a, [u8]> {
        if let [only] = self.parts() {
            return only.value(exchange);
        }
        let mut out = Vec::new();
        self.append_to(exchange, &mut out);
        out.into()
    }
}

impl Part {
    pub fn value<'a>(&'a self, exchange: &'a Exchange) -> Cow<'a, [u8]> {
        match self {
            Self::Text(text) => text.as_bytes().into(),
            Self::Variable(variable) => exchange.value(variable),
        }
    }
}
