//! What becomes of each flag of ingress-nginx. `run`, `migrate` and the reference page all read this table.

use Fate::{Honoured, Ignored, Refused};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Honoured,
    /// Accepted with a warning that gives this reason.
    Ignored(&'static str),
    /// It stops the start, and this says what to do instead.
    Refused(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub struct Flag {
    pub name: &'static str,
    /// It stands alone, or takes its value after `=`.
    pub is_switch: bool,
    pub fate: Fate,
}

struct Group {
    fate: Fate,
    switches: &'static str,
    others: &'static str,
}

const fn group(fate: Fate, switches: &'static str, others: &'static str) -> Group {
    Group { fate, switches, others }
}

const GROUPS: &[Group] = &[
    group(
        Honoured,
        "ingress-class-by-name watch-ingress-without-class disable-catch-all disable-svc-external-name \
         report-node-internal-ip-address update-status disable-leader-election disable-sync-events version \
         enable-annotation-validation enable-topology-aware-routing deep-inspect enable-metrics metrics-per-host \
         metrics-per-undefined-host report-status-classes enable-ssl-passthrough",
        "apiserver-host certificate-authority kubeconfig controller-class ingress-class watch-namespace \
         watch-namespace-selector default-backend-service default-ssl-certificate publish-service \
         publish-status-address status-update-interval election-id election-ttl http-port https-port healthz-host \
         healthz-port health-check-path shutdown-grace-period v annotations-prefix time-buckets length-buckets \
         size-buckets exclude-socket-metrics validating-webhook validating-webhook-certificate validating-webhook-key \
         maxmind-edition-ids",
    ),
    group(
        Refused("settings are in a ProxyConfig, which `tidegate migrate` makes from the ConfigMap"),
        "",
        "configmap",
    ),
    group(
        Ignored("a change costs no reload; --throttle-duration sets a least time between two"),
        "",
        "sync-rate-limit",
    ),
    group(
        Ignored("the ports are tcpServices and udpServices of the ProxyConfig, which `tidegate migrate` fills in"),
        "",
        "tcp-services-configmap udp-services-configmap",
    ),
    group(Ignored("watches keep every object current"), "", "sync-period"),
    group(
        Ignored("a status is never cleared on shutdown"),
        "update-status-on-shutdown",
        "",
    ),
    group(
        Ignored("the webhook compiles only the hosts of the Ingress"),
        "disable-full-test",
        "",
    ),
    group(
        Ignored("put the intermediate certificates in the Secret"),
        "enable-ssl-chain-completion",
        "",
    ),
    group(
        Ignored("there are no native histograms"),
        "",
        "bucket-factor max-buckets",
    ),
    group(
        Ignored("nothing is downloaded; have geoipupdate write the databases to --geoip-dir"),
        "",
        "maxmind-license-key maxmind-mirror maxmind-retries-count maxmind-retries-timeout",
    ),
    group(
        Ignored("it only tunes the link between ingress-nginx and nginx"),
        "",
        "default-server-port dynamic-configuration-retries health-check-timeout internal-logger-address \
         monitor-max-batch-size post-shutdown-grace-period ssl-passthrough-proxy-port status-port stream-port",
    ),
    group(
        Ignored("there is no Go profiler"),
        "profiling",
        "profiler-address profiler-port",
    ),
    group(
        Ignored("logs go to stderr, as --v and --log-format say"),
        "add_dir_header alsologtostderr legacy_stderr_threshold_behavior logtostderr one_output skip_headers \
         skip_log_headers",
        "alsologtostderrthreshold log_backtrace_at log_dir log_file log_file_max_size stderrthreshold vmodule",
    ),
];

pub fn all() -> impl Iterator<Item = Flag> {
    GROUPS.iter().flat_map(|group| {
        let flags = |names: &'static str, is_switch| {
            names.split_whitespace().map(move |name| Flag {
                name,
                is_switch,
                fate: group.fate,
            })
        };
        flags(group.switches, true).chain(flags(group.others, false))
    })
}

pub fn find(name: &str) -> Option<Flag> {
    all().find(|flag| flag.name == name)
}

pub fn is_switch(name: &str) -> bool {
    find(name).is_some_and(|flag| flag.is_switch)
}
