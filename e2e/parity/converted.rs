//! Hands a case's Ingresses over to what `tidegate convert` makes of them, as its user would.

use serde_json::{Value, json};

use super::case::Case;
use super::{Replay, SYSTEM};
use crate::support::gateways::{self, And};
use crate::support::{Ingress, PATIENCE, holds_within};

/// The kinds that every case shares, so they stay.
const OF_CLASS: [&str; 3] = ["ProxyConfig", "GatewayClass", "Gateway"];

impl Replay<'_> {
    /// Returns why some host stays on its Ingresses, if one does.
    pub(super) fn hand_over(&mut self, case: &Case) -> Result<Option<String>, String> {
        let mut command = crate::support::tidegate();
        command.env("KUBECONFIG", self.cluster.kubeconfig());
        let output = command
            .args(["convert", "--gateway-namespace", SYSTEM])
            .args(&case.flags)
            .output()
            .unwrap();
        let (objects, advice) = (
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        );
        let applied = self
            .cluster
            .try_kubectl(&["apply", "--server-side", "-f", "-"], &objects);
        if !applied.status.success() {
            return Err(format!("{advice}{}", String::from_utf8_lossy(&applied.stderr)));
        }
        let mut printed: Vec<Value> = serde_saphyr::from_multiple(&objects).unwrap();
        printed.retain(|each| OF_CLASS.iter().all(|kind| each["kind"] != *kind));
        self.world.adopt(printed);
        self.wait_for_routes(case)?;

        for words in advice.lines().map(|line| Vec::from_iter(line.split_whitespace())) {
            if let ["kubectl", "-n", namespace, "delete", "ingress", name, ..] = words[..] {
                self.cluster.delete(Ingress::new(&format!("{namespace}/{name}")));
            }
        }
        if output.status.success() {
            let (_, left) = self
                .cluster
                .request("GET", "/apis/networking.k8s.io/v1/ingresses", None);
            assert_eq!(left["items"], json!([]), "{}: {advice}", case.name);
        }
        self.settle(case)?;
        Ok(advice.find("Not converted").map(|start| advice[start..].into()))
    }

    /// Adds one more object of each kind, last, and waits until they are served.
    fn wait_for_routes(&mut self, case: &Case) -> Result<(), String> {
        let name = format!("ready-{}", self.markers);
        let (host, elsewhere) = (format!("route-{name}.parity.test"), format!("{SYSTEM}/{name}"));
        let gateway = gateways::reference(&format!("{SYSTEM}/nginx"));
        let listener = gateways::listener("HTTP", 80).and("hostname", &*host);
        let rule = gateways::to(&format!("app/{name}")).and("filters", gateways::naming(&name));
        let from = json!([{"group": gateways::GROUP, "kind": "HTTPRoute", "namespace": SYSTEM}]);
        let route = gateways::route("HTTPRoute", &elsewhere, &[&host], json!([rule]));
        for object in [
            gateways::grant(&name, "HTTPRoute", "Service").and("spec.from", from),
            gateways::object(
                "ListenerSet",
                &elsewhere,
                json!({"parentRef": gateway, "listeners": [listener]}),
            ),
            gateways::route_policy(&elsewhere, &[], json!({"enableGlobalAuth": false})),
            route.and("spec.parentRefs", json!([{"kind": "ListenerSet", "name": name}])),
        ] {
            self.world.apply(object)?;
        }
        let is_served = || super::ask(case, format!("http://{host}/")).response.text() == format!("from {name}");
        if holds_within(PATIENCE, is_served) {
            Ok(())
        } else {
            Err("a route added after the converted ones was not served".into())
        }
    }
}
