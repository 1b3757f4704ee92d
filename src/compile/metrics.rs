//! The compiler's state as gauges.

use std::sync::LazyLock;

use prometheus::{IntGauge, IntGaugeVec, register_int_gauge, register_int_gauge_vec};

use super::publication::Change;
use super::state::Compiler;
use crate::base::diagnostic::Verdict;

struct Gauges {
    ingresses: IntGaugeVec,
    orphans: IntGaugeVec,
    generation: IntGauge,
    on_trial: IntGauge,
}

static GAUGES: LazyLock<prometheus::Result<Gauges>> = LazyLock::new(|| {
    Ok(Gauges {
        ingresses: register_int_gauge_vec!("ingresses", "Ingresses of our classes, by verdict.", &["verdict"])?,
        orphans: register_int_gauge_vec!(
            "orphan_ingress",
            "1 while an Ingress has a backend with no Service or no endpoint.",
            &["namespace", "ingress", "type"]
        )?,
        generation: register_int_gauge!(
            "config_generation",
            "Generation of the ProxyConfig that is being served."
        )?,
        on_trial: register_int_gauge!(
            "ingresses_on_trial",
            "Ingresses whose ModSecurity rules are being tried and loaded."
        )?,
    })
});

/// Counts new trials before a publication, so that the gauge is never zero while some change has yet to be served.
pub fn record_new_trials(compiler: &Compiler) {
    let Ok(gauges) = &*GAUGES else { return };
    let on_trial = compiler.on_trial().len() as i64;
    gauges.on_trial.set(on_trial.max(gauges.on_trial.get()));
}

/// Updates the gauges after a publication.
pub fn record(compiler: &Compiler, changes: &[Change]) {
    let Ok(gauges) = &*GAUGES else { return };
    gauges.on_trial.set(compiler.on_trial().len() as i64);
    let verdicts = [Verdict::Served, Verdict::Warned, Verdict::Closed, Verdict::Refused];
    for (verdict, count) in verdicts.into_iter().zip(compiler.verdict_counts()) {
        gauges
            .ingresses
            .with_label_values(&[verdict.as_str()])
            .set(count as i64);
    }
    for change in changes {
        match change {
            Change::Config(name) if name == compiler.own_config() => {
                if let Some((generation, _)) = compiler.config(name).and_then(|report| report.serving) {
                    gauges.generation.set(generation);
                }
            }
            Change::Ingress(key) => {
                let summary = compiler.ingresses.get(key).and_then(|entry| entry.summary);
                let lacks = summary.map_or([false; 2], |each| [each.lacks_service, each.lacks_endpoints]);
                for (kind, lacking) in ["no-service", "no-endpoint"].into_iter().zip(lacks) {
                    let labels = [key.namespace.as_str(), &key.name, kind];
                    if lacking {
                        gauges.orphans.with_label_values(&labels).set(1);
                    } else {
                        // It fails only for a series that was never there.
                        let _ = gauges.orphans.remove_label_values(&labels);
                    }
                }
            }
            _ => {}
        }
    }
}
