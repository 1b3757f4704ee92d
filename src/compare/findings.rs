//! What `compare` finds, by Ingress. This is also the form of its JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::report::{Target, printable};

/// How many requests of one Ingress the text shows.
const LISTED: usize = 5;

#[derive(Default, Serialize)]
pub struct Report {
    pub totals: Totals,
    /// The requests with a difference, by `namespace/name`. Those that no Ingress takes are under the empty name.
    ingresses: BTreeMap<String, Vec<Different>>,
    /// The requests whose status could not be compared.
    unsteady: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub requests: usize,
    pub same: usize,
    pub different: usize,
    pub unsteady: usize,
}

#[derive(Serialize)]
struct Different {
    method: String,
    url: String,
    differences: Vec<Difference>,
}

/// A value is `None` on the side that lacks it.
#[derive(Serialize)]
pub struct Difference {
    pub aspect: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

pub struct Outcome {
    pub target: Target,
    pub differences: Vec<Difference>,
    /// The old proxy's status varies, or neither proxy answers.
    pub is_unsteady: bool,
}

impl Difference {
    /// Whether it is worth telling beside a different status.
    pub fn outlasts_status(&self) -> bool {
        matches!(&*self.aspect, "status" | "redirect" | "certificate")
    }
}

impl Report {
    pub fn add(
        &mut self,
        Outcome {
            target,
            differences,
            is_unsteady,
        }: Outcome,
    ) {
        self.totals.requests += 1;
        if !differences.is_empty() {
            self.totals.different += 1;
            let (method, url) = (target.method.to_string(), target.url.to_string());
            self.ingresses.entry(target.ingress).or_default().push(Different {
                method,
                url,
                differences,
            });
        } else if is_unsteady {
            self.totals.unsteady += 1;
            self.unsteady.push(format!("{} {}", target.method, target.url));
        } else {
            self.totals.same += 1;
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = |f: &mut fmt::Formatter<'_>, count: usize| match count.saturating_sub(LISTED) {
            0 => writeln!(f),
            more => writeln!(f, "  and {more} more, which --output json lists\n"),
        };
        for (ingress, requests) in &self.ingresses {
            writeln!(
                f,
                "{}",
                printable(if ingress.is_empty() {
                    "without an Ingress"
                } else {
                    ingress
                })
            )?;
            for request in requests.iter().take(LISTED) {
                writeln!(f, "  {} {}", request.method, printable(&request.url))?;
                for Difference { aspect, old, new } in &request.differences {
                    let [old, new] = [old, new].map(|value| printable(value.as_deref().unwrap_or("(none)")));
                    writeln!(f, "    {aspect}\n      old: {old:.300}\n      new: {new:.300}")?;
                }
            }
            more(f, requests.len())?;
        }
        if !self.unsteady.is_empty() {
            writeln!(f, "not compared, since the old status varies or neither proxy answers")?;
            for request in self.unsteady.iter().take(LISTED) {
                writeln!(f, "  {}", printable(request))?;
            }
            more(f, self.unsteady.len())?;
        }
        let Totals {
            requests,
            same,
            different,
            unsteady,
        } = self.totals;
        writeln!(
            f,
            "{requests} requests: {same} same, {different} different, {unsteady} not compared"
        )
    }
}
