//! What `compare` finds, by Ingress. This is also the form of its JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::report::{Target, printable};

/// How many requests of one Ingress the text shows.
const LISTED: usize = 5;
/// How many characters of a value the text shows.
const SHOWN: usize = 300;

#[derive(Default, Serialize)]
pub struct Report {
    pub totals: Totals,
    /// The requests with a difference, by `namespace/name`. Those that no Ingress takes are under the empty name.
    ingresses: BTreeMap<String, Vec<Different>>,
    /// The requests that could not be compared, each with the cause.
    unsteady: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub requests: usize,
    pub same: usize,
    pub different: usize,
    pub unsteady: usize,
    /// Those of the same that got 429 or 5xx.
    pub failing: usize,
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
    /// Why it could not be compared.
    pub obstacle: Option<String>,
    /// It got 429 or 5xx.
    pub is_failure: bool,
}

impl Report {
    pub fn add(
        &mut self,
        Outcome {
            target,
            differences,
            obstacle,
            is_failure,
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
        } else if let Some(obstacle) = obstacle {
            self.totals.unsteady += 1;
            self.unsteady
                .push(format!("{} {}: {obstacle}", target.method, target.url));
        } else {
            self.totals.same += 1;
            self.totals.failing += usize::from(is_failure);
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
                    let [old, new] = shortened([old, new].map(|value| value.as_deref().unwrap_or("(none)")));
                    writeln!(f, "    {aspect}\n      old: {old}\n      new: {new}")?;
                }
            }
            more(f, requests.len())?;
        }
        if !self.unsteady.is_empty() {
            writeln!(f, "not compared")?;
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
            ..
        } = self.totals;
        let plural = if requests == 1 { "" } else { "s" };
        writeln!(
            f,
            "{requests} request{plural}: {same} same, {different} different, {unsteady} not compared"
        )
    }
}

/// Of two long values, the parts around the first character in which they differ.
fn shortened(values: [&str; 2]) -> [String; 2] {
    let alike = values[0]
        .chars()
        .zip(values[1].chars())
        .take_while(|(old, new)| old == new);
    let start = alike.count().saturating_sub(SHOWN / 2);
    values.map(|value| {
        let part = String::from_iter(value.chars().skip(start).take(SHOWN));
        format!("{}{}", if start > 0 { "…" } else { "" }, printable(&part))
    })
}
