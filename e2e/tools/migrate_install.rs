//! `tidegate migrate` carries the install into values for the chart, and loses no guard on the way.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::migrate_nginx::deployment;
use super::migrate_versions::helm_release;
use super::{Ran, run, yaml};
use crate::support::*;

const PRODUCTION: &str = include_str!("testdata/prod-values.yaml");
const INTERNAL: &str = include_str!("testdata/internal-values.yaml");
const AWS: &str = include_str!("testdata/aws-nlb-tls-values.yaml");

/// A migration with `--chart-values`, and what the chart makes of those.
struct Moved {
    ran: Ran,
    objects: Vec<Value>,
}

impl Moved {
    #[track_caller]
    fn from(text: &str, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("values.yaml");
        let ran = run(
            &[&["migrate", "-", "--chart-values", file.to_str().unwrap()], flags].concat(),
            &[("-", text)],
        );
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        let rendered = stdout_of(
            tool("helm")
                .args(["template", "tidegate", "manifests/chart", "-f"])
                .arg(file),
        );
        Self {
            ran,
            objects: serde_saphyr::from_multiple(&rendered).unwrap(),
        }
    }

    #[track_caller]
    fn get(&self, kind: &str, name: &str) -> &Value {
        self.objects
            .iter()
            .find(|each| each["kind"] == kind && each["metadata"]["name"] == name)
            .expect(name)
    }
}

fn migrate(text: &str) -> Ran {
    run(&["migrate", "-"], &[("-", text)])
}

fn service(name: &str, annotations: Value, mut spec: Value) -> Value {
    spec["selector"] = json!({"app": "edge"});
    spec["ports"] =
        json!([{"name": "http", "port": 80, "targetPort": 80, "nodePort": 31080}, {"name": "https", "port": 443}]);
    objects::object(
        "v1",
        "Service",
        name,
        json!({"metadata": {"uid": "1", "annotations": annotations}, "spec": spec}),
    )
}

#[test]
fn a_production_install_is_carried_over_whole() {
    let moved = Moved::from(PRODUCTION, &["--namespace=ingress-nginx"]);
    let (public, internal) = (
        moved.get("Service", "tidegate"),
        moved.get("Service", "tidegate-internal"),
    );
    let scheme = "service.beta.kubernetes.io/aws-load-balancer-scheme";
    assert_eq!(
        [
            &public["metadata"]["annotations"][scheme],
            &internal["metadata"]["annotations"][scheme]
        ],
        ["internet-facing", "internal"]
    );
    assert_eq!(
        public["spec"]["loadBalancerSourceRanges"],
        json!(["192.0.2.0/24", "10.0.0.0/8"])
    );
    assert_eq!(
        [
            &public["spec"]["ipFamilyPolicy"],
            &public["metadata"]["labels"]["exposure"]
        ],
        ["PreferDualStack", "public"]
    );
    assert_eq!(internal["spec"]["ports"].as_array().unwrap().len(), 5);
    let workload = &moved.get("Deployment", "tidegate")["spec"];
    let pod = &workload["template"]["spec"];
    assert_eq!(
        json!([
            workload["replicas"],
            workload["minReadySeconds"],
            pod["terminationGracePeriodSeconds"]
        ]),
        json!([null, 10, 600])
    );
    assert!(
        pod["affinity"].to_string().contains("tidegate") && !pod.to_string().contains("\"ingress-nginx\""),
        "{pod}"
    );
    assert_eq!(
        moved.get("HorizontalPodAutoscaler", "tidegate")["spec"]["maxReplicas"],
        12
    );
    assert_eq!(moved.get("PodDisruptionBudget", "tidegate")["spec"]["minAvailable"], 2);
    assert_eq!(
        moved.get("ValidatingWebhookConfiguration", "tidegate-webhook")["webhooks"][0]["failurePolicy"],
        "Fail"
    );
    assert_eq!(
        moved.get("ServiceMonitor", "tidegate")["metadata"]["labels"]["release"],
        "kube-prometheus-stack"
    );
    assert!(
        moved
            .get("PrometheusRule", "tidegate")
            .to_string()
            .contains("nginx_ingress_controller_requests")
    );
    moved.get("NetworkPolicy", "tidegate");
    moved.get("IngressClass", "nginx-legacy");
    assert!(
        moved
            .objects
            .iter()
            .all(|each| each["metadata"]["labels"]["cost-center"] == "4711")
    );
    assert!(!moved.ran.stderr.contains("no such value"), "{}", moved.ran.stderr);
    for (what, command) in [
        ("default certificate", "get secret wildcard-tls"),
        ("default backend", "helm get manifest"),
        ("regcred", "get secret regcred"),
    ] {
        moved.ran.says(&["goes with the old install", what]);
        moved.ran.says(&["to save it", command]);
    }

    let flags = moved
        .ran
        .stderr
        .lines()
        .next()
        .unwrap()
        .strip_prefix("flags to use: ")
        .unwrap();
    let files = [(
        "-",
        yaml([moved.ran.parsed(), Ingress::new("app").class("nginx-legacy").into()]),
    )];
    run(&[vec!["check", "-"], flags.split(' ').collect()].concat(), &files).says(&["1 served"]);
}

#[test]
fn a_second_controller_keeps_its_class_and_stays_internal() {
    let moved = Moved::from(INTERNAL, &["--name=internal"]);
    assert_eq!(moved.ran.parsed()["metadata"]["name"], "internal");
    moved.ran.says(&["flags to use", "--config=internal"]);
    let container = &moved.get("DaemonSet", "tidegate")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        json!([container["args"][1], container["ports"][1]["hostPort"]]),
        json!(["--config=internal", 443])
    );
    assert_eq!(
        moved.get("IngressClass", "nginx-internal")["spec"]["controller"],
        "k8s.io/ingress-nginx-internal"
    );
    assert_eq!(
        moved.get("Service", "tidegate")["metadata"]["annotations"]
            .as_object()
            .unwrap()
            .len(),
        3
    );
    migrate(INTERNAL).says(&["overwrite", "--name"]);
}

#[test]
fn objects_give_the_same_as_values() {
    let mut workload = deployment(
        "edge/nginx",
        &["/nginx-ingress-controller", "--publish-service=$(POD_NAMESPACE)/nginx"],
    );
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["containers"][0]["resources"] = json!({"requests": {"memory": "2Gi"}});
    pod["nodeSelector"] = json!({"pool": "edge"});
    let scaling = json!({"scaleTargetRef": {"name": "nginx"}, "minReplicas": 3, "maxReplicas": 9});
    let moved = Moved::from(
        &yaml([
            workload,
            service(
                "edge/a-private",
                json!({"networking.gke.io/load-balancer-type": "Internal"}),
                json!({"type": "LoadBalancer"}),
            ),
            service(
                "edge/nginx",
                json!({"meta.helm.sh/release-name": "a"}),
                json!({"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]}),
            ),
            service("other/nginx", json!({}), json!({"type": "NodePort"})),
            objects::object(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                "edge/nginx",
                json!({"spec": scaling}),
            ),
        ]),
        &[],
    );
    let public = moved.get("Service", "tidegate");
    assert_eq!(public["spec"]["loadBalancerSourceRanges"][0], "192.0.2.0/24");
    assert_eq!(public["spec"]["externalTrafficPolicy"], "Cluster");
    assert!(
        public["metadata"]["annotations"].is_null() && public["spec"]["ports"][0]["nodePort"].is_null(),
        "{public}"
    );
    assert!(
        moved
            .get("Service", "tidegate-internal")
            .to_string()
            .contains("Internal")
    );
    assert_eq!(
        moved.get("HorizontalPodAutoscaler", "tidegate")["spec"]["minReplicas"],
        3
    );
    let pod = &moved.get("Deployment", "tidegate")["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"]["pool"], "edge");
    assert_eq!(
        pod["containers"][0]["resources"]["limits"]["memory"],
        Value::Null,
        "the request is above the usual limit"
    );
}

#[test]
fn a_guard_that_is_in_no_output_fails_the_command() {
    let workload = || deployment("edge/nginx", &["/nginx-ingress-controller"]);
    let of_values = |service: Value| yaml([json!({"controller": {"service": service}})]);
    let ranges = json!({"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]});
    let traefik = json!({"providers": {"kubernetesIngressNGINX": {"enabled": true}}, "service": {"spec": ranges}});
    let mut of_services = vec![
        of_values(ranges.clone()),
        yaml([workload(), service("edge/nginx", json!({}), ranges.clone())]),
        yaml([helm_release(
            "edge",
            "ingress-nginx",
            "4.12.1",
            json!({"controller": {"service": ranges}}),
        )]),
        yaml([traefik]),
    ];
    for (name, value) in [
        ("service.beta.kubernetes.io/aws-load-balancer-scheme", json!("internal")),
        ("service.beta.kubernetes.io/azure-load-balancer-internal", json!(true)),
        ("cloud.google.com/load-balancer-type", json!("Internal")),
        (
            "service.beta.kubernetes.io/load-balancer-source-ranges",
            json!("192.0.2.0/24"),
        ),
        (
            "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type",
            json!("intranet"),
        ),
    ] {
        of_services.push(of_values(json!({"annotations": {name: value}})));
        of_services.push(of_values(
            json!({"external": {"enabled": false}, "internal": {"enabled": true, "annotations": {name: value}}}),
        ));
    }
    for text in &of_services {
        let ran = migrate(text);
        assert_eq!(ran.code, 1, "{text}");
        ran.says(&["GUARD NOT CARRIED OVER", "--chart-values"]);
        let moved = Moved::from(text, &[]);
        let mut balancers = moved
            .objects
            .iter()
            .filter(|each| each["spec"]["type"] == "LoadBalancer");
        let is_guarded = |each: &Value| {
            each["metadata"]["annotations"].is_object() || each["spec"]["loadBalancerSourceRanges"].is_array()
        };
        assert!(balancers.clone().count() == 1 && balancers.all(is_guarded), "{text}");
    }
    assert_eq!(
        migrate(&of_values(
            json!({"annotations": {"service.beta.kubernetes.io/azure-load-balancer-internal": "false"}})
        ))
        .code,
        0
    );

    let mut incomplete = helm_release("edge", "ingress-nginx", "4.12.1", json!({}));
    incomplete["spec"]["valuesFrom"] = json!([{"kind": "ConfigMap", "name": "more"}]);
    let policy = json!({"spec": {"podSelector": {}, "ingress": [{"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}]}});
    let mut by_expression = policy.clone();
    by_expression["spec"]["podSelector"] = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    let (mut patched, mut twice_incomplete) = (incomplete.clone(), incomplete.clone());
    patched["spec"]["valuesFrom"] = Value::Null;
    patched["spec"]["postRenderers"] = json!([{"kustomize": {}}]);
    twice_incomplete["spec"]["valuesFrom"] =
        json!([{"kind": "ConfigMap", "name": "a"}, {"kind": "Secret", "name": "b"}]);
    for documents in [
        vec![json!({"controller": {"config": {"plugins": "crowdsec"}}})],
        vec![objects::config_map("edge/nginx", json!({"plugins": "crowdsec"}))],
        vec![
            json!({"controller": {"extraVolumeMounts": [{"name": "a", "mountPath": "/etc/nginx/lua/plugins/crowdsec"}]}}),
        ],
        vec![json!({"controller": {"service": {"annotations": {"a/load-balancer-scheme": "{{ .Values.scheme }}"}}}})],
        vec![
            workload(),
            objects::object("networking.k8s.io/v1", "NetworkPolicy", "edge/office", policy),
        ],
        vec![
            workload(),
            objects::object("networking.k8s.io/v1", "NetworkPolicy", "edge/office", by_expression),
        ],
        vec![json!({"controller": {"service": {"annotations": {"a/load-balancer-type": "{{ .Values.kind }}"}}}})],
        vec![patched],
        vec![twice_incomplete, json!({"controller": {"replicaCount": 3}})],
        vec![incomplete.clone()],
    ] {
        let ran = run(
            &["migrate", "-", "--chart-values=new.yaml"],
            &[("-", yaml(documents.clone()))],
        );
        assert_eq!(ran.code, 1, "{documents:?}");
        ran.says(&["GUARD NOT CARRIED OVER"]);
    }
    let more = objects::config_map(
        "more",
        json!({"values.yaml": "controller: {config: {block-cidrs: 192.0.2.1}}"}),
    );
    let ran = migrate(&yaml([incomplete, more]));
    assert_eq!(
        (ran.code, &ran.parsed()["spec"]["blockCIDRs"][0]),
        (0, &json!("192.0.2.1"))
    );
}

#[test]
fn a_result_that_would_not_be_accepted_fails_the_command() {
    for controller in [
        json!({"config": {"http-snippet": "init_by_lua_block { x = 1 }"}}),
        json!({"config": {"http-snippet": "server { listen 2443; return 200; }"}}),
        json!({"extraArgs": {"time-buckets": "2,1"}}),
        json!({"service": {"loadBalancerSourceRanges": ["${OFFICE}"]}}),
        json!({"config": {"http-snippet": "server { listen 80; return 301 https://$host$request_uri; }"}}),
        json!({"config": {"http-snippet": "server { listen 127.0.0.1:2443; return 301 https://$host$request_uri; }"}}),
        json!({"extraArgs": {"shutdown-grace-period": "soon"}}),
    ] {
        let ran = migrate(&yaml([json!({"controller": controller})]));
        assert_eq!(ran.code, 1, "{controller}");
        ran.says(&["NOT ACCEPTED"]);
    }
}

#[test]
fn the_recipe_for_tls_on_aws_becomes_a_port_that_redirects() {
    let moved = Moved::from(AWS, &[]);
    let spec = &moved.ran.parsed()["spec"];
    assert_eq!(
        json!([spec["httpsRedirectPort"], spec["httpSnippet"]]),
        json!([2443, null])
    );
    let ports = &moved.get("Service", "tidegate")["spec"]["ports"];
    assert_eq!([&ports[0]["targetPort"], &ports[1]["targetPort"]], ["redirect", "http"]);
    let of_pod = &moved.get("Deployment", "tidegate")["spec"]["template"]["spec"]["containers"][0]["ports"];
    assert_eq!(of_pod[4], json!({"name": "redirect", "containerPort": 2443}));

    let (before, after) = ("# é\nmap $host $a { default é; } ", "map $host $b { default 1; }");
    let snippet = format!(
        "{before}server {{\n listen 8000; listen [::]:8000;\n return 301 'https://$host$request_uri'; }}\n{after}"
    );
    let spec = &migrate(&yaml([objects::config_map("c", json!({"http-snippet": snippet}))])).parsed()["spec"];
    assert_eq!(
        json!([spec["httpsRedirectPort"], spec["httpsRedirectPortCode"]]),
        json!([8000, 301])
    );
    assert_eq!(spec["httpSnippet"], [before, after].concat());
}

#[test]
fn values_are_read_as_helm_reads_them() {
    let text = "controller:\n  config: {use-gzip: true}\n  config:\n    use-geoip2: true\n    log-format-upstream: $geoip2_city_country_code\n";
    let ran = migrate(text);
    let spec = &ran.parsed()["spec"];
    assert_eq!(
        json!([ran.code, spec["useGzip"], spec["logFormatUpstream"]]),
        json!([0, null, "$geoip2_city_country_code"])
    );
    ran.says(&["stdin:3", "the last value counts"]);

    let scoped = json!({"controller": {"scope": {"enabled": true}, "extraArgs": {"default-ssl-certificate": "$(POD_NAMESPACE)/tls"}}, "defaultBackend": {"enabled": true}});
    let ran = migrate(&yaml([helm_release("edge/in", "ingress-nginx", "4.12.1", scoped)]));
    ran.says(&["--watch-namespace=edge"]);
    let spec = &ran.parsed()["spec"];
    assert_eq!(
        [&spec["defaultSSLCertificate"], &spec["defaultBackendService"]],
        ["edge/tls", "edge/in-ingress-nginx-defaultbackend"]
    );

    let both = yaml(["a", "b"].map(|name| {
        helm_release(
            name,
            "ingress-nginx",
            "4.12.1",
            json!({"controller": {"ingressClass": name}}),
        )
    }));
    migrate(&both).says(&["several releases", "app/a, app/b"]);
    run(&["migrate", "-", "--controller=app/b"], &[("-", both)]).says(&["--ingress-class=b"]);
}

#[test]
fn only_its_own_result_is_overwritten() {
    let folder = TempDir::new().unwrap();
    let (old, new) = (folder.path().join("old.yaml"), folder.path().join("new.yaml"));
    fs::write(&old, AWS).unwrap();
    let write_to = |file| {
        tidegate()
            .arg("migrate")
            .arg(folder.path())
            .arg("--chart-values")
            .arg(file)
            .output()
            .unwrap()
    };
    assert_eq!(write_to(&old).status.code(), Some(2));
    assert_eq!(fs::read_to_string(&old).unwrap(), AWS);
    let first = write_to(&new);
    assert!(first.status.success());
    assert_eq!(write_to(&new), first);
}

#[test]
fn nothing_is_reachable_that_was_not() {
    let workload = |flag| deployment("edge/nginx", &["/nginx-ingress-controller", flag]);
    let traefik = |more: Value| {
        let mut values = more;
        values["providers"] = json!({"kubernetesIngressNGINX": {"enabled": true}});
        values
    };
    let hidden = json!({"expose": {"default": false}});
    for input in [
        workload("--v=2"),
        workload("--publish-service=edge/absent"),
        json!({"controller": {"service": {"enabled": null}}}),
        traefik(json!({"service": {"enabled": false}})),
        traefik(json!({"ports": {"web": hidden, "websecure": hidden}})),
    ] {
        let moved = Moved::from(&yaml([input.clone()]), &[]);
        assert!(
            moved.objects.iter().all(|each| each["spec"]["type"] != "LoadBalancer"),
            "{input}"
        );
    }

    let balancer = || json!({"type": "LoadBalancer"});
    let mut private = service("edge/nginx-internal", json!({"a/internal": "true"}), balancer());
    private["spec"]["ports"][0] = json!({"name": "database", "port": 5432});
    let moved = Moved::from(
        &yaml([
            workload("--tcp-services-configmap=edge/tcp"),
            objects::config_map(
                "edge/tcp",
                json!({"5432": "app/database:5432", "6379": "app/cache:6379"}),
            ),
            service("edge/nginx", json!({}), balancer()),
            private,
        ]),
        &[],
    );
    let ports = |name| {
        let ports = moved.get("Service", name)["spec"]["ports"].as_array().unwrap();
        Value::from_iter(ports.iter().map(|port| port["port"].clone()))
    };
    assert_eq!(
        [ports("tidegate"), ports("tidegate-internal")],
        [json!([80, 443]), json!([443, 5432])]
    );

    let mut release = helm_release("edge", "ingress-nginx", "4.12.1", json!({}));
    let path = "controller.service.loadBalancerSourceRanges";
    release["spec"]["valuesFrom"] = json!([{"kind": "ConfigMap", "name": "a", "valuesKey": "b", "targetPath": path}]);
    let moved = Moved::from(
        &yaml([release, objects::config_map("a", json!({"b": "{192.0.2.0/24}"}))]),
        &[],
    );
    assert_eq!(
        moved.get("Service", "tidegate")["spec"]["loadBalancerSourceRanges"],
        json!(["192.0.2.0/24"])
    );
}

#[test]
fn what_the_old_chart_took_the_new_one_takes() {
    let from = |controller: Value| Moved::from(&yaml([json!({"controller": controller})]), &[]);
    from(json!({"kind": "DaemonSet", "autoscaling": {"enabled": true}})).get("DaemonSet", "tidegate");
    let moved = from(json!({"replicaCount": "3", "minAvailable": "1", "extraArgs": {"https-port": 8443}}));
    assert_eq!(moved.get("Deployment", "tidegate")["spec"]["replicas"], 3);
    let moved = from(json!({"autoscaling": {"enabled": true, "targetCPUUtilizationPercentage": null}}));
    let metrics = &moved.get("HorizontalPodAutoscaler", "tidegate")["spec"]["metrics"];
    assert_eq!(
        json!([metrics[0]["resource"]["name"], metrics[1]]),
        json!(["memory", null])
    );
}
