//! The metrics that ingress-nginx has for its nginx processes. Here they describe this one process.

use std::io;

use prometheus::proto::MetricFamily;
use prometheus::proto::MetricType::{COUNTER, GAUGE};

use super::exposition::{Exposition, labels, sample};

/// The standard process metrics, each with ingress-nginx's name for it.
const RENAMED: [(&str, &str); 4] = [
    ("process_cpu_seconds_total", "nginx_process_cpu_seconds_total"),
    ("process_resident_memory_bytes", "nginx_process_resident_memory_bytes"),
    ("process_virtual_memory_bytes", "nginx_process_virtual_memory_bytes"),
    ("process_start_time_seconds", "nginx_process_oldest_start_time_seconds"),
];

/// Writes the metrics. `process` has the standard ones, which some are copied from.
pub fn write(process: &[MetricFamily], page: &mut Exposition) -> io::Result<()> {
    let build = [
        ("release", env!("CARGO_PKG_VERSION")),
        ("build", ""),
        ("repository", env!("CARGO_PKG_REPOSITORY")),
    ];
    page.family(
        "build_info",
        "Always 1, with the version as a label.",
        GAUGE,
        [sample(labels(build), 1.0)],
    )?;
    page.single("nginx_process_num_procs", "Always 1: workers are threads.", GAUGE, 1.0)?;
    for (standard, name) in RENAMED {
        if let Some(family) = process.iter().find(|family| family.name() == standard) {
            page.family(
                name,
                family.help(),
                family.get_field_type(),
                family.get_metric().to_vec(),
            )?;
        }
    }
    // A kernel without I/O accounting has no such file.
    let storage = std::fs::read_to_string("/proc/self/io").unwrap_or_default();
    for (key, help) in [
        ("read_bytes", "Bytes read from storage."),
        ("write_bytes", "Bytes written to storage."),
    ] {
        if let Some(bytes) = storage
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(": ")?.parse().ok())
        {
            page.single(&format!("nginx_process_{key}_total"), help, COUNTER, bytes)?;
        }
    }
    Ok(())
}
