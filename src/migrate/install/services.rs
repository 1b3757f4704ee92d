//! The Services in front of the controller. What keeps people away from their load balancers is a guard.

use serde_json::{Map, Value as Json, json};

use super::values::Conversion;
use crate::migrate::nginx::is_empty;
use crate::migrate::{Loss, Migration, Note};
use crate::settings::declaration::scalar_text;
use crate::sources::manifest::{entries, items, merge_values};

/// The keys that a Service has in both charts, and in its own spec.
pub const FIELDS: &str = "type externalTrafficPolicy loadBalancerClass loadBalancerIP loadBalancerSourceRanges externalIPs \
    ipFamilyPolicy ipFamilies sessionAffinity trafficDistribution allocateLoadBalancerNodePorts";
const OTHER_KEYS: &str =
    "enabled labels clusterIP healthCheckNodePort appProtocol ports enableHttp enableHttps withoutPorts";

/// In the name of an annotation, each of these shows that some cloud keeps its load balancer private, or filters clients.
const GUARD_WORDS: [&str; 12] = [
    "internal",
    "private",
    "source-ranges",
    "allowed-",
    "allow-rules",
    "deny-rules",
    "security-group",
    "prefix-lists",
    "-acl",
    "firewall",
    "disable-public",
    "address-pool",
];
const GUARD_VALUES: [&str; 3] = ["internal", "intranet", "private"];
const PUT_IT_ON_OURS: &str =
    "tidegate's load balancer would be open without it; give --chart-values FILE, or put it on tidegate's Service";

pub fn carry(migration: &mut Migration, conversion: &mut Conversion) {
    let ports = Ports::read(migration, conversion);
    let is_on = |conversion: &mut Conversion, path: &str| conversion.take(&format!("controller/{path}")) != false;
    let has_any = is_on(conversion, "service/enabled");
    let has_external = is_on(conversion, "service/external/enabled") && has_any;
    let publishes = is_on(conversion, "publishService/enabled");
    let has_internal = has_any && conversion.old_value("controller/service/internal/enabled") == true;

    if has_internal {
        carry_service(migration, conversion, "service/internal", &ports);
    }
    if has_external {
        carry_service(migration, conversion, "service", &ports);
    } else {
        conversion.set("service/enabled", false.into());
        conversion.section("controller/service", "service", "type ports enableHttp enableHttps");
        carry_target_ports(migration, conversion, "service", &ports);
    }
    if !(publishes && (has_external || has_internal)) && conversion.new_value("status/address").is_null() {
        conversion.set("status/address", "nodes".into());
    }
    let is_unusual = !has_external
        || conversion
            .new_value("service/type")
            .as_str()
            .is_some_and(|kind| kind != "LoadBalancer");
    if is_unusual {
        let reason =
            "the input shows no public load balancer, and tidegate's manifests make one; give --chart-values FILE";
        migration
            .only_in_chart_values
            .push(Note::new(Loss::Setting, "the type of the Service", reason));
    }
}

/// `path` is that of the Service in tidegate's values, and under `controller` in the old ones.
fn carry_service(migration: &mut Migration, conversion: &mut Conversion, path: &str, ports: &Ports) {
    let (from, name) = (
        format!("controller/{path}"),
        format!("controller.{}", path.replace('/', ".")),
    );
    let is_described = !is_empty(conversion.old_value(&from));
    conversion.section(&from, path, FIELDS);
    conversion.section(&from, path, OTHER_KEYS);
    // This is the default of Kubernetes and of the old chart, and not that of tidegate's.
    let policy = format!("{path}/externalTrafficPolicy");
    if is_described && conversion.new_value(&policy).is_null() {
        conversion.set(&policy, "Cluster".into());
    }
    check_ranges(
        migration,
        conversion.new_value(&format!("{path}/loadBalancerSourceRanges")),
        &name,
    );

    let mut annotations = Map::new();
    for (key, value) in entries(&conversion.take(&format!("{from}/annotations"))).filter(|(_, value)| !value.is_null())
    {
        let (setting, text) = (
            format!("{name}.annotations.{key}"),
            scalar_text(value).unwrap_or_default(),
        );
        let is_guard = is_guard(key, &text);
        if text.contains("{{") {
            let reason = "it is a Helm template; give the output of `helm template` instead";
            let may_guard = key.ends_with("-scheme") || key.ends_with("-type") || path != "service";
            migration.note(Loss::of(is_guard || may_guard), &setting, reason);
            continue;
        }
        if ["loadbalancer-id", "load-balancer-id", "elb.id"]
            .iter()
            .any(|end| key.ends_with(end))
        {
            let reason = "with service.fixedAddress=false the cloud makes a new load balancer; if this one is private, add the annotation that makes that so too";
            migration.note(Loss::Nuance, &setting, reason);
        }
        if is_guard {
            migration
                .only_in_chart_values
                .push(Note::new(Loss::Guard, &setting, PUT_IT_ON_OURS));
        }
        annotations.insert(key.clone(), text.into());
    }
    conversion.set(&format!("{path}/annotations"), annotations.into());

    let node_ports = conversion.take(&format!("{from}/nodePorts"));
    let number = |value: &Json| scalar_text(value).ok().and_then(|text| text.parse::<u16>().ok()).into();
    for scheme in ["http", "https"] {
        conversion.set(&format!("{path}/nodePorts/{scheme}"), number(&node_ports[scheme]));
    }
    for transport in ["tcp", "udp"] {
        for (port, node_port) in entries(&node_ports[transport]) {
            conversion.set(&format!("{path}/nodePorts/{transport}-{port}"), number(node_port));
        }
    }
    carry_target_ports(migration, conversion, path, ports);

    let fixed = [
        "loadBalancerIP",
        "externalIPs",
        "clusterIP",
        "nodePorts",
        "healthCheckNodePort",
    ];
    let fixed: Vec<_> = fixed
        .into_iter()
        .filter(|key| !conversion.new_value(&format!("{path}/{key}")).is_null())
        .collect();
    if !fixed.is_empty() {
        let reason = "only one Service can hold them; install with service.fixedAddress=false while the old one exists";
        migration.note(Loss::Nuance, &format!("{name}: {}", fixed.join(", ")), reason);
    }
}

fn check_ranges(migration: &mut Migration, ranges: &Json, service: &str) {
    if ranges.is_null() {
        return;
    }
    let setting = format!("{service}.loadBalancerSourceRanges");
    let is_range = |range: &Json| {
        range
            .as_str()
            .is_some_and(|text| text.trim().parse::<ipnet::IpNet>().is_ok())
    };
    if !ranges.is_array() || !items(ranges).iter().all(is_range) {
        let reason = format!("{ranges} is no list of address ranges; if it has a placeholder, fill that in first");
        migration.note(Loss::Refusal, &setting, reason);
    }
    migration
        .only_in_chart_values
        .push(Note::new(Loss::Guard, &setting, PUT_IT_ON_OURS));
}

/// Whether a Service, in the form of the old chart's values, keeps anyone out.
pub fn is_guarded(service: &Json) -> bool {
    let is_private =
        entries(&service["annotations"]).any(|(name, value)| is_guard(name, &scalar_text(value).unwrap_or_default()));
    is_private || !is_empty(&service["loadBalancerSourceRanges"])
}

fn is_guard(annotation: &str, value: &str) -> bool {
    let (name, value) = (annotation.to_lowercase(), value.to_lowercase());
    let is_named = GUARD_WORDS.iter().any(|word| name.contains(word)) && !name.starts_with("external-dns.");
    (is_named && !matches!(value.as_str(), "" | "false")) || GUARD_VALUES.contains(&value.as_str())
}

/// The ports of the old pods, by name, and what listened on each number.
struct Ports {
    named: Json,
    listeners: Vec<(u64, &'static str)>,
}

impl Ports {
    fn read(migration: &Migration, conversion: &mut Conversion) -> Self {
        let mut named = json!({"http": 80, "https": 443});
        merge_values(&mut named, &conversion.take("controller/containerPort"));
        let own = |name, usual| {
            conversion
                .new_value(&format!("containerPort/{name}"))
                .as_u64()
                .unwrap_or(usual)
        };
        let mut listeners = vec![(own("http", 80), "http"), (own("https", 443), "https")];
        if let Some(port) = migration.spec.get("httpsRedirectPort").and_then(Json::as_u64) {
            conversion.set("containerPort/redirect", port.into());
            listeners.push((port, "redirect"));
        }
        Self { named, listeners }
    }

    /// tidegate's name for the port that a Service targets.
    fn listener(&self, target: &Json) -> Option<&'static str> {
        let number = target.as_str().map_or(target, |name| &self.named[name]).as_u64();
        let number = number.or_else(|| target.as_str()?.parse().ok())?;
        self.listeners
            .iter()
            .find(|(port, _)| *port == number)
            .map(|(_, name)| *name)
    }
}

fn carry_target_ports(migration: &mut Migration, conversion: &mut Conversion, path: &str, ports: &Ports) {
    let targets = conversion.take(&format!("controller/{path}/targetPorts"));
    let is_internal = path != "service";
    for scheme in ["http", "https"] {
        let (usual, target) = (Json::from(scheme), targets.get(scheme));
        match (ports.listener(target.unwrap_or(&usual)), target) {
            // The internal Service follows the other, unless it has targets of its own.
            (_, None) if is_internal => {}
            (Some(listener), _) if listener != scheme || is_internal => {
                conversion.set(&format!("{path}/targetPorts/{scheme}"), listener.into())
            }
            (Some(_), _) | (None, None) => {}
            // It leads to another container, which may be what authenticates the clients.
            (None, Some(target)) => {
                let number = target.as_str().and_then(|name| ports.named.get(name)).unwrap_or(target);
                conversion.set(&format!("{path}/targetPorts/{scheme}"), number.clone());
                let reason = format!("tidegate does not listen on {target}, so another container of the pod must");
                migration.note(
                    Loss::Nuance,
                    &format!("the target of the Service's port {scheme}"),
                    reason,
                );
            }
        }
    }
}

/// The main Service of Traefik's chart, in the form of ingress-nginx's.
pub fn of_traefik(migration: &mut Migration, values: &Json) -> Json {
    let mut service = of_traefiks_service(&values["service"]);
    for (port, switch) in [("web", "enableHttp"), ("websecure", "enableHttps")] {
        let exposed = &values["ports"][port]["expose"];
        if *exposed == false || exposed["default"] == false {
            service[switch] = false.into();
        }
    }
    if service["enableHttp"] == false && service["enableHttps"] == false {
        service["enabled"] = false.into();
    }
    for (name, other) in entries(&values["service"]["additionalServices"]) {
        let loss = Loss::of(is_guarded(&of_traefiks_service(other)));
        let reason =
            "give the output of `helm template` instead, or describe it in service.internal of tidegate's chart";
        migration.note(loss, &format!("service.additionalServices.{name}"), reason);
    }
    service
}

/// Newer versions of the chart keep most of it under `spec`.
fn of_traefiks_service(service: &Json) -> Json {
    let keys = FIELDS.split_whitespace().chain(["enabled", "annotations", "labels"]);
    let value = |key: &str| service["spec"].get(key).or(service.get(key)).cloned();
    let mut converted: Json = keys
        .filter_map(|key| Some((key.to_owned(), value(key)?)))
        .collect::<Map<_, _>>()
        .into();
    if service["annotationsTCP"].is_object() {
        merge_values(&mut converted["annotations"], &service["annotationsTCP"]);
    }
    converted
}
