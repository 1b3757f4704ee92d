//! Many changes in a short time.

use serde_json::json;

use crate::faults::drill::{Level, assert_no_post_came_twice};
use crate::support::*;

pub fn traffic_survives_a_hundred_changes(cluster: &Cluster, pod: &Backend) {
    let proxy = super::replica(cluster).start();
    let (traffic, mut tunnel) = (Traffic::with_posts(&proxy.request(APP)), proxy.request(APP).upgrade());
    let (spare, level) = (Backend::named("web"), Level::of(&proxy));
    let neighbour = |change: usize| format!("neighbour-{}", change / 5);
    let url = |change| format!("http://{}.example.com/", neighbour(change));
    for change in 0..100 {
        match change % 5 {
            0 => {
                cluster.apply(objects::proxy_config(
                    "default",
                    json!({"addHeaders": {"X-Tag": change.to_string()}}),
                ));
                wait_until("the spec is served", || {
                    proxy.get(APP).header("x-tag") == Some(&change.to_string())
                });
            }
            1 => {
                cluster.apply(Ingress::new(&neighbour(change)));
                proxy.wait_for_status(&url(change), 200);
            }
            2 => {
                let published = proxy.publications();
                cluster.apply(Ingress::new("app").annotation("proxy-read-timeout", &(100 + change).to_string()));
                wait_until("the edit is published", || proxy.publications() > published);
            }
            3 => {
                cluster.delete(Ingress::new(&neighbour(change)));
                proxy.wait_for_status(&url(change), 404);
            }
            _ => {
                let next = if change % 10 == 4 { &spare } else { pod };
                let before = next.requests();
                cluster.apply_all(objects::service("web", &[next]));
                wait_until("the other pod takes over", || next.requests() > before);
            }
        }
        assert!(tunnel.echoes(), "change {change} closed the websocket");
    }
    traffic.assert_unharmed();
    assert_no_post_came_twice([pod, &spare]);
    level.assert_regained(&proxy);
}
