//! A canary, as matches of headers and as weights.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::model::backend::{Backend, BackendKey, tag_of};
use crate::model::balancing::{Canary, HeaderTest};
use crate::script::variable::Variable;

/// As in the CRD.
const MAX_WEIGHT: u64 = 1_000_000;
const TO_MAIN: (u64, u64) = (1, 0);
const TO_CANARY: (u64, u64) = (0, 1);

/// One rule. The first whose header matches decides.
pub struct Choice {
    pub header: Option<Json>,
    /// Those of the main backend and of the canary.
    pub weights: (u64, u64),
}

/// The rules in ingress-nginx's order: an affinity cookie, the header, the cookie, and then the weight. `by_number` has
/// the two backends as routes name them.
pub fn choices(main: &Backend, canary: &Canary, by_number: [&BackendKey; 2]) -> Result<Vec<Choice>, String> {
    let (rule, mut tests) = (&canary.rule, Vec::new());
    if rule.total > MAX_WEIGHT {
        return Err(format!(
            "canary-weight-total is over {MAX_WEIGHT}, the greatest weight of a route"
        ));
    }
    if let Some(affinity) = &main.affinity {
        let bound_to = |keys: [&BackendKey; 2]| {
            let tags = BTreeSet::from_iter(keys.map(|key| tag_of(&key.upstream_name())));
            cookie(
                &affinity.name,
                &format!(r"[^;|]+\|(?:{})(?:\|[^;]*)?", Vec::from_iter(tags).join("|")),
            )
        };
        tests.push((bound_to([&main.key, by_number[0]]), TO_MAIN));
        if rule.sticky {
            tests.push((bound_to([&canary.backend, by_number[1]]), TO_CANARY));
        }
    }
    if let Some((Variable::Header(name), test)) = &rule.header {
        let equals = |value: &str| json!({"name": name.0.as_str(), "value": value});
        match test {
            HeaderTest::AlwaysOrNever => tests.extend([(equals("always"), TO_CANARY), (equals("never"), TO_MAIN)]),
            HeaderTest::Equals(value) => tests.push((equals(value), TO_CANARY)),
            HeaderTest::Matches(pattern) => tests.push((
                matches(name.0.as_str(), format!("(?=.).*?(?:{}).*", pattern.source())),
                TO_CANARY,
            )),
        }
    }
    if let Some(name) = &rule.cookie {
        tests.extend([(cookie(name, "always"), TO_CANARY), (cookie(name, "never"), TO_MAIN)]);
    }
    let share = rule.weight.min(rule.total);
    // What only leads where the last rule leads anyway is left out.
    while share == 0 && tests.pop_if(|(_, weights)| *weights == TO_MAIN).is_some() {}
    let by_weight = Choice {
        header: None,
        weights: (rule.total - share, share),
    };
    let by_header = tests.into_iter().map(|(header, weights)| Choice {
        header: Some(header),
        weights,
    });
    Ok(by_header.chain([by_weight]).collect())
}

fn matches(header: &str, regex: String) -> Json {
    json!({"type": "RegularExpression", "name": header, "value": regex})
}

/// Tests the first cookie of this name, in any case.
fn cookie(name: &str, value: &str) -> Json {
    let name = regex::escape(name);
    matches(
        "cookie",
        format!(r"(?i:(?:(?! *{name}=)[^;]*;)* *{name}=){value} *(?:;.*)?"),
    )
}
