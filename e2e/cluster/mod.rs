//! The control plane against a real API server. One test runs all the checks, to share the cost of starting one.

mod connection;
mod egress;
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
        watching::referenced_objects_are_followed(&cluster);
        watching::an_external_name_cannot_lead_to_loopback(&cluster);
        watching::the_selector_follows_labels(&cluster, &pod);
        watching::the_throttle_merges_a_burst_and_keeps_its_end(&cluster);
        egress::a_proxy_is_chosen_as_kubectl_chooses_it(&cluster);
        connection::each_way_to_connect_beats_the_next(&cluster);
    });
}

/// Sends `NAMESPACE.example.com` to `pod`, through an Ingress and a Service in that namespace.
pub fn serve(cluster: &Cluster, namespace: &str, pod: &Backend) {
    cluster.apply(objects::namespace(namespace, json!({})));
    cluster.apply_all(objects::service(&format!("{namespace}/web"), &[pod]));
    cluster.apply(Ingress::new(&format!("{namespace}/{namespace}")));
}
