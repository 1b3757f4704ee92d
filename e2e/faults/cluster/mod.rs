//! The faults that need an API server. One test runs them all, to share the cost of starting it.

mod churn;
mod front;
mod guards;
mod hiccups;
mod outage;
mod relay;

use super::drill::PROMPT_ALLOCATOR;
use crate::support::*;

#[test]
fn faults_in_a_cluster() {
    in_private_network(|| {
        let (cluster, pod) = (Cluster::start(), Backend::named("web"));
        crate::cluster::serve(&cluster, "app", &pod);
        churn::traffic_survives_a_hundred_changes(&cluster, &pod);
        guards::a_guard_holds_from_the_first_request(&cluster);
        guards::a_guard_whose_secret_is_deleted_lets_nobody_in(&cluster);
        #[cfg(debug_assertions)]
        outage::a_watch_that_panics_stops_the_replica(&cluster);
        outage::etcd_restarts_and_the_leader_is_killed(&cluster);
        outage::it_is_ready_only_with_the_whole_first_snapshot(&cluster);
        outage::it_keeps_serving_and_notices_what_it_missed(&cluster);
    });
}

fn replica(cluster: &Cluster) -> Launch {
    cluster.launch().env(PROMPT_ALLOCATOR.0, PROMPT_ALLOCATOR.1)
}
