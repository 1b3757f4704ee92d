//! Writes families in the text format, under the chosen prefix and with the replica's labels.

use std::io;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use crate::telemetry::Options;

/// A family can run to tens of megabytes, so it is encoded this many series at a time.
const SERIES_AT_ONCE: usize = 64;

pub struct Exposition<'a> {
    options: &'a Options,
    out: &'a mut dyn io::Write,
    text: String,
}

impl<'a> Exposition<'a> {
    pub fn new(options: &'a Options, out: &'a mut dyn io::Write) -> Self {
        Self {
            options,
            out,
            text: String::new(),
        }
    }

    pub fn unchanged(&mut self, families: &[MetricFamily]) -> io::Result<()> {
        self.out.write_all(
            TextEncoder
                .encode_to_string(families)
                .map_err(io::Error::other)?
                .as_bytes(),
        )
    }

    /// For a family that was registered without a prefix.
    pub fn adopt(&mut self, mut family: MetricFamily) -> io::Result<()> {
        let series = family.take_metric();
        self.family(family.name(), family.help(), family.get_field_type(), series)
    }

    pub fn single(&mut self, name: &str, help: &str, kind: MetricType, value: f64) -> io::Result<()> {
        self.family(name, help, kind, [sample(Vec::new(), value)])
    }

    pub fn by_label(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        label: &str,
        values: impl IntoIterator<Item = (&'static str, u64)>,
    ) -> io::Result<()> {
        let series = values
            .into_iter()
            .map(|(text, value)| sample(labels([(label, text)]), value as f64));
        self.family(name, help, kind, series)
    }

    pub fn family(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = Metric>,
    ) -> io::Result<()> {
        let replica = labels([
            ("controller_class", &self.options.controller_class),
            ("controller_namespace", &self.options.pod_namespace),
            ("controller_pod", &self.options.pod_name),
        ]);
        let labelled = series.into_iter().map(|mut each| {
            let mut all = [replica.clone(), each.take_label()].concat();
            all.sort();
            each.set_label(all);
            each
        });
        self.family_without_replica(name, help, kind, labelled)
    }

    /// A family without series is left out.
    pub fn family_without_replica(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = Metric>,
    ) -> io::Result<()> {
        let mut family = MetricFamily::default();
        family.set_name(format!("{}_{name}", self.options.prefix));
        family.set_help(help.into());
        family.set_field_type(kind);
        let mut series = series.into_iter().peekable();
        let mut described = false;
        while series.peek().is_some() {
            family.set_metric(series.by_ref().take(SERIES_AT_ONCE).collect());
            self.text.clear();
            TextEncoder
                .encode_utf8(std::slice::from_ref(&family), &mut self.text)
                .map_err(io::Error::other)?;
            let mut text = self.text.as_str();
            // The encoder starts every batch with the HELP and TYPE lines, which belong only before the first.
            while described && text.starts_with('#') {
                text = text.split_once('\n').unwrap_or_default().1;
            }
            self.out.write_all(text.as_bytes())?;
            described = true;
        }
        Ok(())
    }
}

pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> Vec<LabelPair> {
    let pair = |name: &str, value: &str| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    pairs
        .into_iter()
        .map(|(name, value)| pair(name, value.as_ref()))
        .collect()
}

/// For a counter or a gauge: the family's type says which.
pub fn sample(labels: Vec<LabelPair>, value: f64) -> Metric {
    let mut metric = Metric::from_label(labels);
    let mut counter = Counter::default();
    let mut gauge = Gauge::default();
    counter.set_value(value);
    gauge.set_value(value);
    metric.set_counter(counter);
    metric.set_gauge(gauge);
    metric
}
