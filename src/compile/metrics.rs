//! The compiler's state as gauges.

use std::sync::LazyLock;

use prometheus::{IntGauge, IntGaugeVec, register_int_gauge, register_int_gauge_vec};

use super::publication::Change;
use super::state::Compiler;
use crate::base::diagnostic::Verdict;
use crate::base::key::Key;
use crate::base::object::ObjectRef;

struct Gauges {
    ingresses: IntGaugeVec,
    gateway_objects: IntGaugeVec,
    orphans: IntGaugeVec,
    generation: IntGauge,
    accepted: IntGaugeVec,
    unresolved: IntGaugeVec,
    on_trial: IntGauge,
}

static GAUGES: LazyLock<prometheus::Result<Gauges>> = LazyLock::new(|| {
    Ok(Gauges {
        ingresses: register_int_gauge_vec!("ingresses", "Ingresses of our classes, by verdict.", &["verdict"])?,
        gateway_objects: register_int_gauge_vec!(
            "gateway_objects",
            "Objects of Gateway API that are ours, by kind and verdict.",
            &["kind", "verdict"]
        )?,
        orphans: register_int_gauge_vec!(
            "orphan_ingress",
            "1 while an Ingress has a backend with no Service or no endpoint.",
            &["namespace", "ingress", "type"]
        )?,
        generation: register_int_gauge!(
            "config_generation",
            "Generation of the ProxyConfig that is being served."
        )?,
        accepted: register_int_gauge_vec!(
            "config_accepted",
            "1 if the latest spec of a ProxyConfig is accepted, else 0.",
            &["name"]
        )?,
        unresolved: register_int_gauge_vec!(
            "unresolved_references",
            "The objects that an Ingress, a ProxyConfig or an object of Gateway API names, and that are missing or unusable.",
            &["kind", "namespace", "name"]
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
    let on_trial = compiler.on_trial().count() as i64;
    gauges.on_trial.set(on_trial.max(gauges.on_trial.get()));
}

/// Updates the gauges after a publication.
pub fn record(compiler: &Compiler, changes: &[Change]) {
    let Ok(gauges) = &*GAUGES else { return };
    gauges.on_trial.set(compiler.on_trial().count() as i64);
    let verdicts = [Verdict::Served, Verdict::Warned, Verdict::Closed, Verdict::Refused];
    for (verdict, count) in verdicts.into_iter().zip(compiler.verdict_counts()) {
        gauges
            .ingresses
            .with_label_values(&[verdict.as_str()])
            .set(count as i64);
    }
    for ((kind, verdict), count) in &compiler.gateway_api.verdict_counts {
        set(
            &gauges.gateway_objects,
            &[kind.into(), verdict.as_str()],
            Some(*count as i64),
        );
    }
    for change in changes {
        match change {
            Change::Config(name) => gauges.record_config(compiler, name),
            Change::Ingress(key) => gauges.record_ingress(compiler, key),
            Change::GatewayApi(object) => gauges.record_gateway_object(compiler, object),
            _ => {}
        }
    }
}

impl Gauges {
    fn record_config(&self, compiler: &Compiler, name: &str) {
        let report = compiler.config(name);
        let is_accepted = report.as_ref().map(|report| report.problems.is_empty().into());
        // Once its own has been deleted, a replica serves a spec that its successor cannot read.
        let is_lost = name == compiler.own_config() && self.generation.get() > 0;
        set(&self.accepted, &[name], is_accepted.or(is_lost.then_some(0)));
        let unresolved = report.as_ref().map(|report| report.unresolved.len() as i64);
        set(&self.unresolved, &["ProxyConfig", "", name], unresolved);
        if let Some((generation, _)) = report.filter(|report| report.is_own).and_then(|report| report.serving) {
            self.generation.set(generation);
        }
    }

    fn record_gateway_object(&self, compiler: &Compiler, object: &ObjectRef) {
        let diagnostics = compiler.gateway_diagnostics(object);
        let count = diagnostics.iter().filter(|each| each.code.is_about_reference()).count() as i64;
        set(
            &self.unresolved,
            &[object.kind.into(), &object.key.namespace, &object.key.name],
            Some(count).filter(|count| *count > 0),
        );
    }

    /// An Ingress has series only while something is wrong.
    fn record_ingress(&self, compiler: &Compiler, key: &Key) {
        let (namespace, name) = (key.namespace.as_str(), key.name.as_str());
        let summary = compiler.ingresses.get(key).and_then(|entry| entry.summary);
        let lacks = summary.map_or([false; 2], |each| [each.lacks_service, each.lacks_endpoints]);
        for (kind, is_lacking) in ["no-service", "no-endpoint"].into_iter().zip(lacks) {
            set(&self.orphans, &[namespace, name, kind], is_lacking.then_some(1));
        }
        let unresolved = summary.map(|each| each.unresolved.into()).filter(|count| *count > 0);
        set(&self.unresolved, &["Ingress", namespace, name], unresolved);
    }
}

/// Without a value, the series goes.
fn set(gauges: &IntGaugeVec, labels: &[&str], value: Option<i64>) {
    match value {
        Some(value) => gauges.with_label_values(labels).set(value),
        // It fails only for a series that was never there.
        None => _ = gauges.remove_label_values(labels),
    }
}
