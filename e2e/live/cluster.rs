//! The way to the replicas through a real API server, with its RBAC. A kubelet that only forwards ports stands in for
//! the node.

use std::net::SocketAddr;
use std::path::Path;

use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::handshake::server::{Request as Asked, Response as Answer};

use super::browser::Browser;
use super::page::start_ui;
use super::*;

const KUBELET_PORT: u16 = 10250;

/// Forwards one websocket to the port of loopback that its query names. A frame starts with its channel's number.
async fn forward(stream: TcpStream) -> anyhow::Result<()> {
    let stream = tokio_rustls::TlsAcceptor::from(backend_config()).accept(stream).await?;
    let mut port = 0_u16;
    let accept = |asked: &Asked, mut answer: Answer| {
        port = asked
            .uri()
            .query()
            .unwrap()
            .rsplit('=')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        answer
            .headers_mut()
            .insert("sec-websocket-protocol", "v4.channel.k8s.io".parse().unwrap());
        Ok(answer)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(stream, accept).await?;
    for channel in [0, 1] {
        socket
            .send(Frame::binary([&[channel][..], &port.to_le_bytes()].concat()))
            .await?;
    }
    let (mut pod, mut buffer) = (TcpStream::connect(("127.0.0.1", port)).await?, [0; 8192]);
    loop {
        tokio::select! {
            frame = socket.next() => match frame.transpose()? {
                Some(Frame::Binary(data)) => pod.write_all(&data[1..]).await?,
                _ => return Ok(()),
            },
            count = pod.read(&mut buffer) => match count? {
                0 => return Ok(()),
                count => socket.send(Frame::binary([&[0], &buffer[..count]].concat())).await?,
            },
        }
    }
}

fn start_node(cluster: &Cluster) -> tokio::runtime::Runtime {
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": network::NODE}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET_PORT}},
    });
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}, "status": status});
    assert_eq!(cluster.request("POST", "/api/v1/nodes", Some(&node)).0, 201);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(TcpListener::bind((network::NODE, KUBELET_PORT)))
        .unwrap();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(forward(stream));
        }
    });
    runtime
}

fn add_pod(cluster: &Cluster, name: &str, release: &str, admin: SocketAddr) {
    let container =
        json!({"name": "tidegate", "image": "tidegate", "ports": [{"name": "admin", "containerPort": admin.port()}]});
    let labels = json!({"app.kubernetes.io/name": "tidegate", "app.kubernetes.io/instance": release});
    let fields = json!({"metadata": {"labels": labels}, "spec": {"nodeName": "node", "containers": [container]}});
    cluster.apply(objects::object("v1", "Pod", &format!("tidegate/{name}"), fields));
    let running = json!({"status": {"phase": "Running"}});
    cluster.request(
        "PATCH",
        &format!("/api/v1/namespaces/tidegate/pods/{name}/status"),
        Some(&running),
    );
}

/// The exit status, and all that was written.
fn routes(kubeconfig: &Path, more: &[&str]) -> (Option<i32>, String) {
    let output = tidegate()
        .env("KUBECONFIG", kubeconfig)
        .arg("routes")
        .args(more)
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn a_kubeconfig_is_enough_and_the_right_to_forward_is_needed() {
    in_private_network(|| {
        let (cluster, pod) = (Cluster::start(), Backend::named("web"));
        let _node = start_node(&cluster);
        cluster.apply_all(objects::service("web", &[&pod]));
        cluster.apply_all([
            objects::namespace("tidegate", json!({})),
            objects::proxy_config("default", json!({})),
            Ingress::new("app").into(),
        ]);
        assert!(routes(&cluster.kubeconfig(), &[]).1.contains("no running pod"));
        let replicas = ["one", "two"].map(|name| {
            let replica = cluster
                .launch()
                .env("POD_NAME", name)
                .env("POD_NAMESPACE", "tidegate")
                .start();
            add_pod(&cluster, name, "tidegate", replica.admin);
            replica
        });

        as_a_plugin_of_kubectl(&cluster);
        let (browser, (_ui, url)) = (
            Browser::start(),
            start_ui(tidegate().env("KUBECONFIG", cluster.kubeconfig()).arg("ui")),
        );
        browser.open(&url);
        browser.wait_for_text(&[
            "Cluster test",
            "Every live replica serves this generation",
            "ready\tone",
            "ready\ttwo",
        ]);
        browser.picture("cluster-overview-light");
        browser.open(&format!("{url}explain?url=app.example.com"));
        browser.wait_for_text(&["Service app/web:80", "As one serves it"]);
        only_with_the_right_to_forward(&cluster);

        add_pod(&cluster, "other", "internal", replicas[0].admin);
        assert!(
            routes(&cluster.kubeconfig(), &[])
                .1
                .contains("--controller: tidegate/internal, tidegate/tidegate")
        );
        assert!(
            routes(&cluster.kubeconfig(), &["--controller=tidegate/internal"])
                .1
                .contains("1/1")
        );
    });
}

fn as_a_plugin_of_kubectl(cluster: &Cluster) {
    let folder = tempfile::TempDir::new().unwrap();
    std::os::unix::fs::symlink(tidegate().get_program(), folder.path().join("kubectl-tidegate")).unwrap();
    let table = stdout_of(
        cluster
            .tool("kubectl")
            .env("PATH", folder.path())
            .args(["tidegate", "routes", "-n", "app"]),
    );
    assert!(table.contains("app.example.com") && table.contains("2/2"), "{table}");
}

fn only_with_the_right_to_forward(cluster: &Cluster) {
    let grant = |name, verb, resource| {
        cluster.kubectl(&[
            "-n",
            "tidegate",
            "create",
            "role",
            name,
            "--verb",
            verb,
            "--resource",
            resource,
        ]);
        cluster.kubectl(&[
            "-n",
            "tidegate",
            "create",
            "rolebinding",
            name,
            "--role",
            name,
            "--serviceaccount=app:viewer",
        ]);
    };
    cluster.apply(objects::object("v1", "ServiceAccount", "viewer", json!({})));
    let kubeconfig = cluster.kubeconfig_for(Cluster::ADDRESS, &cluster.token("app/viewer"));
    grant("list", "list", "pods");
    wait_until("the pods are found, and not reached", || {
        let (code, said) = routes(&kubeconfig, &[]);
        code == Some(2) && said.contains("cannot port-forward") && said.contains("pods/portforward")
    });
    grant("forward", "get,create", "pods/portforward");
    wait_until("they are reached", || routes(&kubeconfig, &[]).1.contains("2/2"));
}
