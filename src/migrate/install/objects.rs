//! Describes a workload, and the objects that select its pods, in the values of ingress-nginx's chart.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::services::{FIELDS, is_guarded};
use crate::migrate::input::Input;
use crate::migrate::nginx::is_empty;
use crate::migrate::workload::Workload;
use crate::migrate::{Loss, Migration};
use crate::sources::manifest::{Document, entries, items};

/// The starts of the labels and annotations that tools and controllers write, and that belong to the old objects.
const WRITTEN_BY_TOOLS: &str = "app.kubernetes.io/ helm.sh/ meta.helm.sh/ kubectl.kubernetes.io/ deployment.kubernetes.io/ \
    deprecated.daemonset checksum/ argocd.argoproj.io/ helm.toolkit.fluxcd.io/ kustomize.toolkit.fluxcd.io/ field.cattle.io/ \
    cloud.google.com/neg-status service.kubernetes.io/backend-service service.kubernetes.io/firewall-rule \
    service.kubernetes.io/healthcheck service.kubernetes.io/tcp-forwarding-rule metallb.io/ip-allocated \
    metallb.universe.tf/ip-allocated ingressclass.kubernetes.io/ pod-template- controller-revision-hash";
const POD_FIELDS: &str = "terminationGracePeriodSeconds priorityClassName runtimeClassName nodeSelector tolerations affinity \
    topologySpreadConstraints hostNetwork dnsPolicy dnsConfig hostAliases";

pub fn describe(migration: &mut Migration, input: &Input) -> Json {
    let mut values = json!({"controller": {}});
    if let Some(workload) = &input.workload {
        values["controller"] = of_workload(workload);
        values["imagePullSecrets"] = workload.pod["spec"]["imagePullSecrets"].clone();
        let account =
            beside(input, "ServiceAccount").find(|each| workload.pod["spec"]["serviceAccountName"] == each.key().name);
        values["serviceAccount"]["annotations"] = account.map(|each| users_own(each, "annotations")).into();
        add_scaling(migration, &mut values["controller"], input, workload);
        add_network_policies(migration, &mut values["controller"], input, workload);
    }
    add_services(migration, &mut values["controller"], input);
    add_classes(migration, &mut values["controller"], input);
    values
}

/// The objects of a kind in the controller's namespace. One in a file may have none.
fn beside<'a>(input: &'a Input, kind: &'a str) -> impl Iterator<Item = &'a Document> {
    input.documents.iter().filter(move |each| {
        let namespaces = each.json["metadata"]["namespace"]
            .as_str()
            .zip(input.namespace.as_deref());
        each.kind() == kind && namespaces.is_none_or(|(its, ours)| its == ours)
    })
}

/// Whether labels select the controller's pods. Without its workload, their names are all there is to go by.
fn selects(input: &Input, selector: &Json) -> bool {
    match &input.workload {
        Some(workload) => matches(selector, &workload.pod["metadata"]["labels"]),
        None => {
            let text = selector.to_string();
            (text.contains("nginx") || text.contains("traefik")) && !text.contains("default-backend")
        }
    }
}

fn matches(selector: &Json, labels: &Json) -> bool {
    !is_empty(selector) && entries(selector).all(|(name, value)| labels[name] == *value)
}

fn users_own(document: &Document, part: &str) -> Json {
    without_tools(&document.json["metadata"][part])
}

fn without_tools(names: &Json) -> Json {
    let is_users =
        |name: &str| name != "app" && !WRITTEN_BY_TOOLS.split_whitespace().any(|start| name.starts_with(start));
    let own = entries(names).filter(|(name, _)| is_users(name));
    own.map(|(name, value)| (name.clone(), value.clone()))
        .collect::<Map<_, _>>()
        .into()
}

/// The fields, with spaces between their names, that an object has.
fn picked(object: &Json, fields: &str) -> Map<String, Json> {
    let field = |name: &str| Some((name.to_owned(), object.get(name)?.clone()));
    fields.split_whitespace().filter_map(field).collect()
}

fn of_workload(workload: &Workload) -> Json {
    let Workload {
        document,
        pod,
        container,
        ..
    } = *workload;
    let (spec, ports) = (&document.json["spec"], items(&container["ports"]));
    let mut controller = Json::from(picked(&pod["spec"], POD_FIELDS));
    // The old Services must not select tidegate's pods, should both share a namespace.
    let mut labels = without_tools(&pod["metadata"]["labels"]);
    if let Some(labels) = labels.as_object_mut() {
        labels.retain(|name, _| spec["selector"]["matchLabels"].get(name).is_none());
    }
    let sysctl = |each: &Json| Some((each["name"].as_str()?.to_owned(), each["value"].clone()));
    let port = |each: &Json| Some((each["name"].as_str()?.to_owned(), each["containerPort"].clone()));
    let others = items(&pod["spec"]["containers"])
        .iter()
        .filter(|other| *other != container);
    // The chart's own bring modules for nginx.
    let preparers = items(&pod["spec"]["initContainers"])
        .iter()
        .filter(|each| !each["image"].to_string().contains("ingress-nginx/opentelemetry"));
    for (key, value) in [
        ("kind", (document.kind() == "DaemonSet").then_some("DaemonSet").into()),
        ("replicaCount", spec["replicas"].clone()),
        ("minReadySeconds", spec["minReadySeconds"].clone()),
        ("annotations", users_own(document, "annotations")),
        ("labels", users_own(document, "labels")),
        ("podAnnotations", without_tools(&pod["metadata"]["annotations"])),
        ("podLabels", labels),
        (
            "sysctls",
            items(&pod["spec"]["securityContext"]["sysctls"])
                .iter()
                .filter_map(sysctl)
                .collect::<Map<_, _>>()
                .into(),
        ),
        ("resources", container["resources"].clone()),
        ("extraEnvs", container["env"].clone()),
        ("envFrom", container["envFrom"].clone()),
        ("extraVolumeMounts", container["volumeMounts"].clone()),
        ("extraVolumes", pod["spec"]["volumes"].clone()),
        ("extraContainers", others.cloned().collect()),
        ("extraInitContainers", preparers.cloned().collect()),
        (
            "containerPort",
            ports.iter().filter_map(port).collect::<Map<_, _>>().into(),
        ),
    ] {
        controller[key] = value;
    }
    for port in ports
        .iter()
        .filter(|port| port["hostPort"].is_u64() && pod["spec"]["hostNetwork"] != true)
    {
        if let Some(scheme) = scheme_of(port) {
            controller["hostPort"]["enabled"] = true.into();
            controller["hostPort"]["ports"][scheme] = port["hostPort"].clone();
        }
    }
    if workload.is_nginx {
        controller["publishService"]["enabled"] = workload.flag("publish-service").is_some().into();
    }
    controller
}

/// Which of the two ports of a pod or a Service this is.
fn scheme_of(port: &Json) -> Option<&'static str> {
    match (port["name"].as_str().unwrap_or_default(), port["port"].as_u64()) {
        ("http" | "web", _) => Some("http"),
        ("https" | "websecure", _) => Some("https"),
        (_, Some(80)) if port["protocol"] != "UDP" => Some("http"),
        (_, Some(443)) if port["protocol"] != "UDP" && !port["targetPort"].to_string().contains("webhook") => {
            Some("https")
        }
        _ => None,
    }
}

fn add_scaling(migration: &mut Migration, controller: &mut Json, input: &Input, workload: &Workload) {
    let scales_it = |each: &&Document| each.json["spec"]["scaleTargetRef"]["name"] == workload.key.name;
    let autoscaler = beside(input, "HorizontalPodAutoscaler").find(scales_it);
    // KEDA's autoscaler reads metrics that exist only for the old workload.
    let of_keda = autoscaler.filter(|each| each.key().name.starts_with("keda-hpa-"));
    if let Some(scaler) = beside(input, "ScaledObject").find(scales_it).or(of_keda) {
        let spec = &scaler.json["spec"];
        controller["replicaCount"] = spec.get("minReplicaCount").unwrap_or(&spec["minReplicas"]).clone();
        let reason =
            "the values have its least number of replicas; make a ScaledObject for tidegate, and set replicas to null";
        migration.leave(&format!("{} {}", scaler.kind(), scaler.key()), reason);
    } else if let Some(autoscaler) = autoscaler {
        let spec = &autoscaler.json["spec"];
        let mut autoscaling = picked(spec, "minReplicas maxReplicas behavior targetCPUUtilizationPercentage");
        autoscaling.insert("enabled".into(), true.into());
        controller["autoscaling"] = autoscaling.into();
        controller["autoscalingTemplate"] = spec["metrics"].clone();
        controller["replicaCount"] = Json::Null;
    }
    let mut budgets = beside(input, "PodDisruptionBudget").map(|budget| &budget.json["spec"]);
    if let Some(budget) = budgets.find(|spec| selects(input, &spec["selector"]["matchLabels"])) {
        for (key, value) in picked(budget, "minAvailable maxUnavailable unhealthyPodEvictionPolicy") {
            controller[key] = value;
        }
    }
}

fn add_network_policies(migration: &mut Migration, controller: &mut Json, input: &Input, workload: &Workload) {
    let labels = Deserialize::deserialize(&workload.pod["metadata"]["labels"]).unwrap_or_default();
    for policy in beside(input, "NetworkPolicy") {
        let spec = &policy.json["spec"];
        // One that cannot be read may select the pods.
        let selector = LabelSelector::deserialize(&spec["podSelector"]).ok();
        let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
        if selector.is_some_and(|selector| !selector.matches(&labels)) {
            continue;
        }
        controller["networkPolicy"]["enabled"] = true.into();
        let limits = |rules, peers| items(&spec[rules]).iter().any(|rule| !is_empty(&rule[peers]));
        if limits("ingress", "from") || limits("egress", "to") {
            let reason = "it limits who reaches the old pods, or what they reach; make one like it for tidegate's";
            migration.note(Loss::Guard, &format!("NetworkPolicy {}", policy.key()), reason);
        }
    }
}

fn add_services(migration: &mut Migration, controller: &mut Json, input: &Input) {
    let all = beside(input, "Service").filter(|service| selects(input, &service.json["spec"]["selector"]));
    let serves_http = |service: &&Document| {
        items(&service.json["spec"]["ports"])
            .iter()
            .any(|port| scheme_of(port).is_some())
    };
    let is_exposed =
        |service: &Document| matches!(service.json["spec"]["type"].as_str(), Some("LoadBalancer" | "NodePort"));
    let (mut fronts, others): (Vec<_>, Vec<_>) = all.partition(|service| serves_http(service) || is_exposed(service));
    let published = input
        .workload
        .as_ref()
        .and_then(|workload| workload.flag("publish-service"))
        .unwrap_or_default();
    fronts.sort_by_key(|service| {
        let name = service.key().name.clone();
        (
            !published.ends_with(&format!("/{name}")),
            !is_exposed(service),
            !serves_http(service),
            name.ends_with("-internal"),
        )
    });

    let mut fronts = fronts.into_iter();
    let is_on_nodes = controller["hostNetwork"] == true || controller["hostPort"]["enabled"] == true;
    match fronts.next() {
        Some(main) => controller["service"] = of_service(migration, main),
        None if is_on_nodes && published.is_empty() => controller["service"]["enabled"] = false.into(),
        None if !published.is_empty() && input.values.is_null() => {
            let reason = "it is not in the input, and may have source ranges or be internal, so the chart's values make no load balancer; add it";
            migration.leave(&format!("Service {published}"), reason);
        }
        None => {}
    }
    for service in fronts {
        let mut values = of_service(migration, service);
        let is_guarded = is_guarded(&values);
        let is_second = controller["service"]["internal"].is_null() && serves_http(&service);
        if is_second && (is_guarded || values["type"] != "LoadBalancer" || !is_empty(&values["loadBalancerClass"])) {
            values["enabled"] = true.into();

            controller["service"]["internal"] = values;
        } else {
            let reason = "tidegate's chart makes one Service and an internal one; copy this with tidegate's labels as its selector";
            migration.note(Loss::of(is_guarded), &format!("Service {}", service.key()), reason);
        }
    }
    add_metrics(controller, input, &others);
}

fn of_service(migration: &mut Migration, service: &Document) -> Json {
    let spec = &service.json["spec"];
    let mut values = Json::from(picked(spec, FIELDS));
    values["type"] = spec["type"].as_str().unwrap_or("ClusterIP").into();
    values["annotations"] = users_own(service, "annotations");
    values["labels"] = users_own(service, "labels");
    (values["enableHttp"], values["enableHttps"]) = (false.into(), false.into());
    // The TCP and UDP ports that the ProxyConfig serves, until the Service is seen to have them.
    let mut absent = Vec::new();
    for transport in ["tcp", "udp"] {
        let streams = migration
            .spec
            .get(&format!("{transport}Services"))
            .map(items)
            .unwrap_or_default();
        absent.extend(streams.iter().map(|stream| format!("{transport}-{}", stream["port"])));
    }
    // A cluster has drawn the node ports of its load balancers.
    let has_chosen_ports = spec["type"] == "NodePort" || service.json["metadata"]["uid"].is_null();
    for port in items(&spec["ports"]) {
        let node_port = port.get("nodePort").filter(|_| has_chosen_ports).cloned();
        match scheme_of(port) {
            Some(scheme) => {
                values[if scheme == "http" { "enableHttp" } else { "enableHttps" }] = true.into();
                values["ports"][scheme] = port["port"].clone();
                values["targetPorts"][scheme] = port.get("targetPort").unwrap_or(&port["port"]).clone();
                values["nodePorts"][scheme] = node_port.into();
            }
            None => {
                let transport = if port["protocol"] == "UDP" { "udp" } else { "tcp" };
                let name = format!("{transport}-{}", port["port"]);
                if absent.contains(&name) {
                    absent.retain(|each| *each != name);
                    values["nodePorts"][transport][port["port"].to_string()] = node_port.into();
                } else {
                    let setting = format!("the port {} of Service {}", port["port"], service.key());
                    migration.leave(&setting, "the ProxyConfig serves no port of that number");
                }
            }
        }
    }
    values["withoutPorts"] = absent.into();
    values
}

fn add_metrics(controller: &mut Json, input: &Input, services: &[&Document]) {
    let has_metrics = |service: &&&Document| {
        items(&service.json["spec"]["ports"])
            .iter()
            .any(|port| port["name"] == "metrics")
    };
    let Some(service) = services.iter().find(has_metrics) else {
        return;
    };
    controller["metrics"] = json!({"enabled": true, "service": {"annotations": users_own(service, "annotations")}});
    let mut monitors = input.documents.iter().filter(|each| each.kind() == "ServiceMonitor");
    if let Some(monitor) = monitors.find(|each| {
        matches(
            &each.json["spec"]["selector"]["matchLabels"],
            &service.json["metadata"]["labels"],
        )
    }) {
        let endpoint = &monitor.json["spec"]["endpoints"][0];
        let mut values = Json::from(picked(endpoint, "scrapeTimeout relabelings metricRelabelings"));
        values["enabled"] = true.into();
        values["additionalLabels"] = users_own(monitor, "labels");
        values["scrapeInterval"] = endpoint["interval"].clone();
        controller["metrics"]["serviceMonitor"] = values;
    }
}

fn add_classes(migration: &Migration, controller: &mut Json, input: &Input) {
    let ours = migration
        .flag_value("controller-class")
        .unwrap_or("k8s.io/ingress-nginx");
    let is_ours = |each: &&Document| each.kind() == "IngressClass" && each.json["spec"]["controller"] == ours;
    let mut classes: Vec<_> = input.documents.iter().filter(is_ours).collect();
    let is_default = |class: &Document| {
        class.json["metadata"]["annotations"]["ingressclass.kubernetes.io/is-default-class"] == "true"
    };
    let usual = migration.flag_value("ingress-class").unwrap_or("nginx");
    classes.sort_by_key(|class| (!is_default(class), class.key().name != usual));
    if let [main, aliases @ ..] = &classes[..] {
        let aliases: Vec<_> = aliases.iter().map(|alias| alias.key().name.clone()).collect();
        controller["ingressClassResource"] =
            json!({"name": main.key().name, "default": is_default(main), "aliases": aliases});
    }
}
