//! The order in which a way to the API server is chosen.

use std::fs;

use crate::support::*;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn each_way_to_connect_beats_the_next(cluster: &Cluster) {
    let serves = |launch: Launch| assert_eq!(launch.start().status(APP), 200);
    let dead = Backend::dead();
    let broken_kubeconfig = cluster.kubeconfig_for(dead.address, "wrong");
    let host = |address| format!("--apiserver-host=https://{address}");
    let in_pod = |launch: Launch, address: std::net::SocketAddr| {
        let launch = launch.env("KUBERNETES_SERVICE_HOST", address.ip().to_string());
        launch.env("KUBERNETES_SERVICE_PORT", address.port().to_string())
    };

    network::mount(&["-t", "tmpfs", "tmpfs", "/var/run"]);
    fs::create_dir_all(SERVICE_ACCOUNT).unwrap();
    fs::copy(cluster.certificate_authority(), format!("{SERVICE_ACCOUNT}/ca.crt")).unwrap();
    fs::write(format!("{SERVICE_ACCOUNT}/namespace"), "app").unwrap();
    fs::write(format!("{SERVICE_ACCOUNT}/token"), Cluster::ADMIN_TOKEN).unwrap();

    serves(in_pod(cluster.launch(), dead.address).env("KUBECONFIG", &broken_kubeconfig));
    serves(
        in_pod(Launch::new(), Cluster::ADDRESS)
            .env("KUBECONFIG", &broken_kubeconfig)
            .flag("--token=wrong"),
    );
    let own_cluster = (network::NODE, Cluster::ADDRESS.port()).into();
    serves(in_pod(Launch::new(), own_cluster).env("HTTPS_PROXY", dead.address.to_string()));
    serves(in_pod(Launch::new(), dead.address).flag(host(Cluster::ADDRESS)));
    serves(
        Launch::new()
            .env("KUBECONFIG", cluster.kubeconfig())
            .flag(host(dead.address)),
    );
    for token in [Cluster::ADMIN_TOKEN, &format!("{SERVICE_ACCOUNT}/token")] {
        let authority = format!("--certificate-authority={}", cluster.certificate_authority().display());
        serves(
            Launch::new()
                .flag(host(Cluster::ADDRESS))
                .flag(authority)
                .flag(format!("--token={token}")),
        );
    }

    let _plain = Process::spawn(cluster.tool("kubectl").args(["proxy", "--port=8001"]));
    serves(Launch::new().flag("--apiserver-host=http://127.0.0.1:8001"));
}
