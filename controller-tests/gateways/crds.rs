//! Clusters whose CRDs of Gateway API are missing, older or new.

use super::*;

#[test]
fn a_cluster_that_gains_the_crds_and_upgrades_them_needs_no_restart() {
    in_private_network(|| {
        let install = Install::with_gateway_api(None);
        set_replicas(&install, &[("a", true)]);
        install.apply(Ingress::new("old"));
        let replica = replica(&install, "a").start();
        assert_eq!(replica.status("http://old.example.com/"), 200);

        install.install_gateway_crds("oldest/gateway-api");
        let (edge, app) = (
            gateway("edge", [listener("HTTP", 80), listener("TCP", 5432)]),
            http_route("app", to("web")),
        );
        install.apply_all([class("tidegate", None), edge.clone(), app.clone()]);
        condition(&install, &app, "/parents/0", "Accepted=True Accepted");
        condition(&install, &edge, "", "Programmed=False AddressNotAssigned");
        let traffic = Traffic::start(&at(port_of(&install, "edge"), APP));
        // These CRDs drop some fields of the status, which must not make it be written again and again.
        install.assert_idle();

        install.install_gateway_crds("gateway-api");
        let database = route("TCPRoute", "db", &[], json!([to("web")]));
        install.apply(database.clone());
        condition(&install, &database, "/parents/0", "Accepted=True Accepted");
        traffic.assert_unharmed();
    });
}

/// Each field of a spec that the CRDs have is read, or it would be reported as unknown.
#[test]
fn every_field_of_the_standard_channel_is_known() {
    fn filled(schema: &Value) -> Value {
        match schema["type"].as_str().unwrap() {
            "object" => Value::Object(
                schema["properties"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(name, inner)| (name.clone(), filled(inner)))
                    .collect(),
            ),
            "array" => json!([filled(&schema["items"])]),
            "integer" => json!(1),
            "boolean" => json!(true),
            _ => json!("a"),
        }
    }
    let mut objects = vec![
        gateway("edge", [listener("HTTP", 80)]).and("spec.allowedListeners.namespaces.from", "All"),
        http_route("app", to("a")),
    ];
    for file in std::fs::read_dir(tools_folder().join("gateway-api")).unwrap() {
        let documents =
            serde_saphyr::from_multiple::<Value>(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap();
        for crd in documents
            .iter()
            .filter(|each| each["kind"] == "CustomResourceDefinition")
        {
            let version = crd["spec"]["versions"]
                .as_array()
                .unwrap()
                .iter()
                .find(|each| each["name"] == "v1")
                .unwrap();
            let mut spec = filled(&version["schema"]["openAPIV3Schema"]["properties"]["spec"]);
            let ours = [
                ("controllerName", json!("tidegate.dev/gateway")),
                ("gatewayClassName", json!("tidegate")),
                ("parentRef", reference("edge")),
                ("parentRefs", json!([reference("edge"), spec["parentRefs"][0]])),
                (
                    "targetRefs",
                    json!([{"kind": "Service", "name": "a"}, spec["targetRefs"][0]]),
                ),
            ];
            for (field, value) in ours {
                spec.get_mut(field).into_iter().for_each(|given| *given = value.clone());
            }
            objects.push(object(crd["spec"]["names"]["kind"].as_str().unwrap(), "full", spec));
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        String::from_iter(objects.iter().map(|each| format!("---\n{each}\n"))),
    )
    .unwrap();
    let output = tidegate().args(["check", "-ojson"]).arg(file.path()).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (
            &report["totals"]["problems"],
            &report["totals"]["gatewayAPI"]["ignored"]
        ),
        (&json!(0), &json!(0)),
        "{report:#}"
    );
    assert_eq!(report["gatewayAPI"].as_array().unwrap().len(), 11);
    assert!(!report.to_string().contains("UnknownName"), "{report:#}");
}
