//! The control plane against a real API server. Each test runs several checks, to share the cost of starting one.

mod connection;
mod outage;
mod relay;
mod watching;

use serde_json::json;

use crate::support::*;

#[test]
fn watching_a_cluster() {
    in_private_network(|| {
        let (cluster, pod) = (Cluster::start(), Backend::named("web"));
        serve(&cluster, "app", &pod);
        watching::a_config_applies_live_and_becomes_ready(&cluster);
        watching::the_schema_refuses_bad_values(&cluster);
        watching::traffic_survives_a_hundred_changes(&cluster, &pod);
        watching::referenced_objects_are_followed(&cluster);
        watching::an_external_name_cannot_lead_to_loopback(&cluster);
        watching::the_selector_follows_labels(&cluster, &pod);
        watching::the_throttle_merges_a_burst_and_keeps_its_end(&cluster);
    });
}

#[test]
fn reaching_and_losing_the_api_server() {
    in_private_network(|| {
        let (cluster, pod) = (Cluster::start(), Backend::named("web"));
        serve(&cluster, "app", &pod);
        connection::each_way_to_connect_beats_the_next(&cluster);
        outage::it_is_ready_only_with_the_whole_first_snapshot(&cluster);
        outage::it_keeps_serving_and_notices_what_it_missed(&cluster);
    });
}

/// Sends `NAMESPACE.example.com` to `pod`, through an Ingress and a Service in that namespace.
fn serve(cluster: &Cluster, namespace: &str, pod: &Backend) {
    cluster.apply(objects::namespace(namespace, json!({})));
    cluster.apply_all(objects::service(&format!("{namespace}/web"), &[pod]));
    cluster.apply(Ingress::new(&format!("{namespace}/{namespace}")));
}
