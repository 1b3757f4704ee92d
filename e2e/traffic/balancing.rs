//! Which pod takes a request: in turn, by hash, by latency, by zone, or as the cluster IP decides.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::{annotated, answers, numbered, url};
use crate::support::*;

fn placement(site: &Site) -> Vec<String> {
    (0..100)
        .map(|key| site.get(&url(&format!("/?user={key}"))).text())
        .collect()
}

#[test]
fn pods_take_turns() {
    let pods = numbered::<3>();
    let site = Site::serving(&pods.each_ref()).start();
    let request = site.request(APP);
    let mut wire = request.connect().unwrap();
    for _ in 0..30 {
        request.send_on(&mut wire).unwrap();
    }
    assert_eq!(pods.each_ref().map(Backend::requests), [10; 3]);
}

#[test]
fn a_key_has_one_pod_on_every_replica_and_moves_only_when_that_pod_is_lost() {
    let [a, b, c, lost] = numbered();
    let hashed = annotated("app", &[("upstream-hash-by", "$arg_user"), ("load-balance", "ewma")]);
    let mut site = Site::serving(&[&a, &b, &c, &lost]).with(hashed.clone()).start();
    let before = placement(&site);
    assert_eq!(before.iter().collect::<BTreeSet<_>>().len(), 4);
    assert_eq!(
        placement(&Site::serving(&[&lost, &c, &b, &a]).with(hashed).start()),
        before
    );

    drop(lost);
    let only_its_keys_moved = |after: Vec<String>| {
        before.iter().zip(after).all(|(old, new)| {
            if old == "from 3" {
                new.starts_with("from ")
            } else {
                *old == new
            }
        })
    };
    assert!(
        only_its_keys_moved(placement(&site)),
        "while the dead pod is still listed"
    );
    site.set_pods("web", &[&a, &b, &c]);
    assert!(only_its_keys_moved(placement(&site)));
}

#[test]
fn every_subset_is_full_even_when_the_pods_do_not_divide() {
    let pods = numbered::<5>();
    let mut site = Site::serving(&pods.each_ref()).start();
    let subsets = annotated(
        "app",
        &[("upstream-hash-by", "$arg_user"), ("upstream-hash-by-subset", "true")],
    );
    for (size, expected) in [("0", 3), ("2", 2), ("1", 1)] {
        site.apply(subsets.clone().annotation("upstream-hash-by-subset-size", size));
        for key in 0..3 {
            let request = site.request(&url(&format!("/?user={key}")));
            assert_eq!(answers(&request).len(), expected, "size {size}");
        }
    }
    site.apply(subsets.annotation("upstream-hash-by-subset-size", "2000000000"));
    assert_eq!(site.status(APP), 200);
}

#[test]
fn ewma_avoids_a_slow_pod() {
    let (slow, quick) = (
        Backend::always(Reply::ok("slow").after(Duration::from_millis(400))),
        Backend::named("quick"),
    );
    let mut site = Site::serving(&[&slow, &quick])
        .spec(json!({"loadBalance": "ewma"}))
        .start();
    let slow_ones = |site: &Site, count| {
        let request = site.request(APP);
        let mut wire = request.connect().unwrap();
        (0..count)
            .filter(|_| request.send_on(&mut wire).unwrap().text() == "slow")
            .count()
    };
    assert!(slow_ones(&site, 60) < 8);
    site.annotate(&[("load-balance", "round_robin")]);
    assert_eq!(slow_ones(&site, 4), 2);
    site.configure(json!({}));
    site.annotate(&[("load-balance", "ewma")]);
    assert!(slow_ones(&site, 60) < 8);
}

#[test]
fn the_cluster_ip_can_stand_in_for_the_pods() {
    let (pod, virtual_ip) = (Backend::named("pod"), Backend::named("cluster IP"));
    let service = |address: &str| {
        let spec = json!({"clusterIP": address, "ports": [{"name": "http", "port": virtual_ip.address.port()}]});
        objects::object("v1", "Service", "web", json!({"spec": spec}))
    };
    let site = Site::serving(&[&pod])
        .with(service("127.0.0.1"))
        .with(Ingress::new("app").to("web:http"));
    let mut site = site.spec(json!({"serviceUpstream": true})).start();
    assert_eq!(site.get(APP).text(), "from cluster IP");
    for off in ["false", "yes"] {
        site.annotate(&[("service-upstream", off)]);
        assert_eq!(site.get(APP).text(), "from pod", "{off}");
    }
    site.annotate(&[]);
    site.apply(service("None"));
    assert_eq!(site.get(APP).text(), "from pod");
}

#[test]
fn a_service_can_keep_traffic_in_the_zone_or_on_the_node_of_the_replica() {
    in_private_network(|| {
        let (cluster, pods) = (Cluster::start(), numbered::<2>());
        let hint = |index: usize, zone: &str, node: &str| {
            let mut slice = objects::endpoint_slice("web", index, &pods[index], json!({"ready": true}));
            slice["endpoints"][0]["hints"] = json!({"forZones": [{"name": zone}], "forNodes": [{"name": node}]});
            cluster.apply(slice);
        };
        let service = |annotations: Value, distribution: Value| {
            let mut service = objects::service("web", &[]).remove(0);
            service["metadata"]["annotations"] = annotations;
            service["spec"]["trafficDistribution"] = distribution;
            cluster.apply(service);
        };
        let node = json!({"name": "one", "labels": {"topology.kubernetes.io/zone": "east"}});
        cluster.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": node}));
        cluster.apply(objects::namespace("app", json!({})));
        cluster.apply(Ingress::new("app"));
        hint(0, "east", "two");
        hint(1, "west", "one");
        service(json!({"service.kubernetes.io/topology-mode": "Auto"}), Value::Null);

        let proxy = cluster
            .launch()
            .flag("--enable-topology-aware-routing")
            .env("NODE_NAME", "one")
            .start();
        let reaches = |pods: &[&str]| wait_until(&format!("{pods:?} answer"), || answers(&proxy.request(APP)) == pods);
        reaches(&["from 0"]);
        service(json!({}), Value::Null);
        reaches(&["from 0", "from 1"]);
        service(json!({}), json!("PreferClose"));
        reaches(&["from 0"]);
        service(json!({}), json!("PreferSameNode"));
        reaches(&["from 1"]);
        hint(1, "west", "three");
        reaches(&["from 0"]);
        hint(0, "north", "two");
        reaches(&["from 0", "from 1"]);
    });
}
