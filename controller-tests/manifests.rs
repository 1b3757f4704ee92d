//! The overlays, `install.yaml` and the chart say the same, and say it in the binary's words.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{stdout_of, tidegate, tool};

/// Each overlay, and the chart values that stand for it.
const OVERLAYS: [(&str, &[&str]); 6] = [
    ("gateway-api", &["gatewayAPI.enabled=true"]),
    ("load-balancer", &[]),
    (
        "node-port",
        &[
            "service.type=NodePort",
            "service.externalTrafficPolicy=",
            "status.address=nodes",
        ],
    ),
    (
        "host-network",
        &["hostNetwork=true", "service.type=ClusterIP", "status.address=nodes"],
    ),
    ("one-namespace", &["watchNamespace=default"]),
    (
        "beside-ingress-nginx",
        &[
            "ingressClass.create=false",
            "status.update=false",
            "webhook.enabled=false",
        ],
    ),
];

/// The objects by kind and name, with variables in a fixed order.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let documents = serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter();
    let named = documents.map(|mut object| {
        if let Some(Value::Array(variables)) = object.pointer_mut("/spec/template/spec/containers/0/env") {
            variables.sort_by_key(|variable| variable["name"].to_string());
        }
        (
            format!(
                "{}/{}",
                object["kind"].as_str().unwrap(),
                object["metadata"]["name"].as_str().unwrap()
            ),
            object,
        )
    });
    named.collect()
}

fn overlay(name: &str) -> BTreeMap<String, Value> {
    objects(&stdout_of(
        tool("kubectl").args(["kustomize", &format!("manifests/overlays/{name}")]),
    ))
}

pub fn chart(release: &str, values: &[&str]) -> BTreeMap<String, Value> {
    let mut helm = tool("helm");
    helm.args(["template", release, "manifests/chart", "--namespace=tidegate"]);
    objects(&stdout_of(
        helm.args(values.iter().map(|value| format!("--set={value}"))),
    ))
}

#[test]
fn the_chart_agrees_with_every_overlay() {
    assert_eq!(fs::read_dir("manifests/overlays").unwrap().count(), OVERLAYS.len());
    for (name, values) in OVERLAYS {
        let (mut kustomized, mut charted) = (overlay(name), chart("tidegate", values));
        // Helm makes the namespace itself.
        kustomized.remove("Namespace/tidegate").unwrap();
        for (_, class) in charted.iter_mut().filter(|(key, _)| key.contains("Class/")) {
            let annotations = class["metadata"].as_object_mut().unwrap().remove("annotations");
            assert_eq!(annotations, Some(json!({"helm.sh/resource-policy": "keep"})));
        }
        assert_eq!(
            Vec::from_iter(kustomized.keys()),
            Vec::from_iter(charted.keys()),
            "{name}"
        );
        for (key, object) in kustomized {
            assert_eq!(object.to_string(), charted[&key].to_string(), "{key} of {name}");
        }
    }
}

#[test]
fn the_chart_takes_more_volumes_and_containers() {
    let lists = [
        "extraVolumes",
        "extraVolumeMounts",
        "extraInitContainers",
        "extraContainers",
    ];
    let values = lists.map(|list| format!("{list}[0].name={list}"));
    let charted = chart("tidegate", &values.each_ref().map(String::as_str));
    let pod = &charted["Deployment/tidegate"]["spec"]["template"]["spec"];
    let places = [
        "volumes/1",
        "containers/0/volumeMounts/1",
        "initContainers/0",
        "containers/1",
    ];
    assert_eq!(
        places.map(|place| pod.pointer(&format!("/{place}/name")).unwrap()),
        lists
    );
}

#[test]
fn install_yaml_is_fresh_and_holds_no_settings() {
    let shipped = objects(&fs::read_to_string("manifests/install.yaml").unwrap());
    assert!(
        shipped == overlay("load-balancer"),
        "manifests/install.yaml is stale: run `make manifests`"
    );
    assert!(
        !shipped
            .keys()
            .any(|key| key.starts_with("CustomResourceDefinition/") || key.starts_with("ProxyConfig/"))
    );
    assert_eq!(
        shipped["Deployment/tidegate"]["spec"]["template"]["spec"]["containers"][0]["args"][1],
        "--config=default"
    );
    let about: Value = serde_saphyr::from_str(&fs::read_to_string("manifests/chart/Chart.yaml").unwrap()).unwrap();
    assert_eq!(about["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn every_variable_that_the_chart_sets_is_a_flag() {
    let help = stdout_of(tidegate().args(["run", "--help"]));
    let own_class = [
        "ingressClass.name=edge",
        "ingressClass.controller=example.com/edge",
        "status.address={a,b}",
    ];
    for values in [
        &own_class[..],
        &["watchNamespaceSelector=team", "topologyAwareRouting=true"],
        &["watchNamespace=a", "status.update=false"],
        &[
            "containerPort.http=81",
            "containerPort.https=82",
            "containerPort.admin=83",
            "metrics.prefix=nginx_ingress_controller",
        ],
    ] {
        let workload = chart("edge", &[values, &["kind=DaemonSet"]].concat())
            .remove("DaemonSet/edge-tidegate")
            .unwrap();
        for variable in workload["spec"]["template"]["spec"]["containers"][0]["env"]
            .as_array()
            .unwrap()
        {
            let name = variable["name"].as_str().unwrap();
            assert!(
                !name.starts_with("TIDEGATE_") || help.contains(&format!("[env: {name}")),
                "no flag reads {name}"
            );
        }
    }
}

#[test]
fn the_chart_exposes_the_ports_of_tcp_and_udp_services() {
    let objects = chart(
        "tidegate",
        &["tcpPorts={53,5432}", "udpPorts={53}", "service.nodePorts.udp-53=30053"],
    );
    let ports = objects["Service/tidegate"]["spec"]["ports"].as_array().unwrap();
    let udp = json!({"name": "udp-53", "port": 53, "targetPort": "udp-53", "protocol": "UDP", "nodePort": 30053});
    assert_eq!((ports.len(), &ports[4]), (5, &udp));
    let of_pods = objects["Deployment/tidegate"]["spec"]["template"]["spec"]["containers"][0]["ports"].as_array();
    for port in &ports[2..] {
        let target = json!({"name": port["targetPort"], "containerPort": port["port"], "protocol": port["protocol"]});
        assert!(of_pods.unwrap().contains(&target), "{target}");
    }
}

#[test]
fn the_image_is_non_root_and_holds_what_its_binary_links() {
    let folder = tempfile::tempdir().unwrap();
    // Any dynamically linked program will do, and a small one packs quickly.
    let mut build = Command::new("scripts/build-image");
    stdout_of(
        build
            .arg(folder.path().join("image.tar"))
            .env("TIDEGATE_BINARY", "/bin/sh")
            .env_remove("IMAGE"),
    );
    let inside = |program: &str| {
        let mut command = Command::new(program);
        command.current_dir(&folder);
        command
    };
    stdout_of(inside("tar").args(["-xf", "image.tar"]));
    let read = |path: &str| serde_json::from_slice::<Value>(&fs::read(folder.path().join(path)).unwrap()).unwrap();
    let blob = |descriptor: &Value| format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"));
    let entry = read("index.json")["manifests"][0].take();
    let deployment = overlay("load-balancer").remove("Deployment/tidegate").unwrap();
    let deployed = &deployment["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(entry["annotations"]["io.containerd.image.name"], *deployed);

    let manifest = read(&blob(&entry));
    assert_eq!(read(&blob(&manifest["config"]))["config"]["User"], "65532:65532");
    stdout_of(inside("tar").args(["--no-same-owner", "-xzf", &blob(&manifest["layers"][0])]));
    let run = [
        "--map-root-user",
        "--root=.",
        "/usr/local/bin/tidegate",
        "-c",
        "echo linked",
    ];
    assert_eq!(stdout_of(inside("unshare").args(run)), "linked\n");
}
