//! The engine in a build without the feature `waf`. No rules load, and nothing can be inspected.

use std::marker::PhantomData;

use super::message::{Finding, Step};

pub const IS_BUILT_IN: bool = false;

/// Only a report has one, where it stands for the rules that another build would load.
pub struct RuleSet;

const ABSENT: &str = "this build of tidegate has no ModSecurity";

pub struct Instance;

pub struct Transaction<'a>(PhantomData<&'a RuleSet>);

impl Instance {
    pub fn new() -> Self {
        Self
    }
}

impl RuleSet {
    pub(super) fn load(_: &[String]) -> Result<Self, String> {
        Err(ABSENT.into())
    }

    pub(super) fn begin(&self, _: &Instance, _: Option<&str>, _: impl Fn(&str)) -> Transaction<'_> {
        Transaction(PhantomData)
    }
}

impl Transaction<'_> {
    pub fn take(&mut self, _: &Step) -> Result<Finding, String> {
        Err(ABSENT.into())
    }

    pub fn held(&self) -> u64 {
        0
    }

    pub fn end(self) -> i64 {
        0
    }
}
