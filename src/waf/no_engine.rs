//! The engine in a build without the feature `waf`. No rules load, so nothing else can be reached.

use super::message::{Finding, Step};

pub const IS_BUILT_IN: bool = false;

pub enum RuleSet {}

pub struct Instance;

pub struct Transaction<'a>(&'a RuleSet);

impl Instance {
    pub fn new() -> Self {
        Self
    }
}

impl RuleSet {
    pub(super) fn load(_: &[String]) -> Result<Self, String> {
        Err("this build of tidegate has no ModSecurity".into())
    }

    pub(super) fn begin(&self, _: &Instance, _: Option<&str>, _: impl Fn(&str)) -> Transaction<'_> {
        Transaction(self)
    }
}

impl Transaction<'_> {
    pub fn take(&mut self, _: &Step) -> Result<Finding, String> {
        match *self.0 {}
    }

    pub fn held(&self) -> u64 {
        match *self.0 {}
    }

    pub fn end(self) -> i64 {
        match *self.0 {}
    }
}
