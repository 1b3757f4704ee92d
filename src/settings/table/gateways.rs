//! Where the Gateways of a class get their addresses, and who may have one.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use schemars::{Schema, json_schema};
use serde_json::Value as Json;

use crate::settings::declaration::{Kind, key, scalar_text, settings};
use crate::settings::kinds::{Choice, List, TEXT, Text};

const MAX_ANNOTATIONS: usize = 64;

const PORT_RANGE: Text<RangeInclusive<u16>> = Text::new("two ports, such as 20000-29999", |text| {
    let ends = text
        .split_once('-')
        .and_then(|(first, last)| Some((first.trim().parse().ok()?, last.trim().parse().ok()?)));
    match ends {
        Some((first @ 1024.., last)) if first <= last => Ok(first..=last),
        _ => Err(format!("{text:?} is not a range of ports from 1024 up")),
    }
})
.matching("^[0-9]+-[0-9]+$");

settings! {
    /// Own gives each Gateway a Service and an address. Shared puts Gateways on the address of the Ingresses.
    GATEWAY_ADDRESS: Choice = Choice::exactly(&["Own", "Shared"]),
        key("gateway-address").default("Own").route_field("gatewayAddress").not_in_config_map();
    /// Ingress has Gateways answer as Ingresses do, on the shared address, with ingress-nginx's defaults and paths.
    GATEWAY_DIALECT: Choice = Choice::exactly(&["Standard", "Ingress"]),
        key("gateway-dialect").default("Standard").route_field("gatewayDialect").not_in_config_map();
    /// The type of each Gateway's Service.
    GATEWAY_SERVICE_TYPE: Choice = Choice::exactly(&["LoadBalancer", "NodePort", "ClusterIP"]),
        key("gateway-service-type").default("LoadBalancer").route_field("gatewayServiceType").not_in_config_map();
    /// Annotations for each Gateway's Service. They beat those of its spec.infrastructure.
    GATEWAY_SERVICE_ANNOTATIONS: Annotations = Annotations,
        key("gateway-service-annotations").route_field("gatewayServiceAnnotations").not_in_config_map();
    /// What the labels and annotations of a Gateway's spec.infrastructure must start with. Unset, all are allowed.
    GATEWAY_ALLOWED_METADATA: List<Text<String>> = List(TEXT),
        key("gateway-allowed-metadata").route_field("gatewayAllowedMetadata").not_in_config_map();
    /// The namespaces that may have Gateways. Unset, all may.
    GATEWAY_NAMESPACES: List<Text<String>> = List(TEXT),
        key("gateway-namespaces").route_field("gatewayNamespaces").not_in_config_map();
    /// The ports of the replicas that the Services of Gateways lead to.
    GATEWAY_PORT_RANGE: Text<RangeInclusive<u16>> = PORT_RANGE,
        key("gateway-port-range").default("20000-29999").route_field("gatewayPortRange").not_in_config_map();
}

/// The kind of a field that holds the annotations of another object.
pub struct Annotations;

impl Kind for Annotations {
    type Value = BTreeMap<String, String>;

    fn expects(&self) -> String {
        "a map from the names of annotations to text".into()
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        Err(format!("{text:?} is not a map"))
    }

    fn schema(&self) -> Schema {
        json_schema!({"type": "object", "maxProperties": MAX_ANNOTATIONS, "additionalProperties": TEXT.schema()})
    }

    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        let map = json.as_object().filter(|map| map.len() <= MAX_ANNOTATIONS);
        let map = map.ok_or_else(|| format!("it is not a map of {MAX_ANNOTATIONS} annotations at most"))?;
        let entry = |(name, value): (&String, &Json)| {
            Ok((
                name.clone(),
                scalar_text(value).map_err(|cause| format!("{name}: {cause}"))?,
            ))
        };
        map.iter().map(entry).collect()
    }
}
