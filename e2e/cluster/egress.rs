//! A proxy on the way to the API server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{fs, thread};

use serde_json::Value;

use crate::support::*;

/// Takes HTTP's CONNECT and SOCKS5, and joins every client to the API server.
struct Tunnel {
    address: SocketAddr,
    clients: Arc<AtomicUsize>,
}

impl Tunnel {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tunnel = Self {
            address: listener.local_addr().unwrap(),
            clients: Arc::default(),
        };
        let clients = tunnel.clients.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                clients.fetch_add(1, SeqCst);
                thread::spawn(move || join(client));
            }
        });
        tunnel
    }

    fn is_used_by(&self, action: impl FnOnce()) -> bool {
        let before = self.clients.load(SeqCst);
        action();
        self.clients.load(SeqCst) > before
    }
}

fn join(mut client: TcpStream) -> io::Result<()> {
    let mut start = [0; 2];
    client.read_exact(&mut start)?;
    if let [5, methods] = start {
        client.read_exact(&mut vec![0; methods.into()])?;
        client.write_all(&[5, 0])?;
        // A request for an IPv4 address and a port.
        client.read_exact(&mut [0; 10])?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    } else {
        BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .find(String::is_empty);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let server = TcpStream::connect(Cluster::ADDRESS)?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        to.shutdown(Shutdown::Both)
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(&client, &server));
        copy(&server, &client)
    })
}

fn kubeconfig(cluster: &Cluster, server: SocketAddr, proxy_url: Option<&str>) -> PathBuf {
    let path = cluster.kubeconfig_for(server, Cluster::ADMIN_TOKEN);
    let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["proxy-url"] = proxy_url.into();
    fs::write(&path, config.to_string()).unwrap();
    path
}

pub fn a_proxy_is_chosen_as_kubectl_chooses_it(cluster: &Cluster) {
    let tunnel = Tunnel::start();
    let [bare, http, socks] = ["", "http://", "socks5://"].map(|scheme| format!("{scheme}{}", tunnel.address));
    let (bare, http, socks) = (&*bare, &*http, &*socks);
    let remote = SocketAddr::new(network::NODE, Cluster::ADDRESS.port());
    for (server, proxy_url, environment, is_proxied) in [
        (remote, None, vec![("HTTPS_PROXY", http)], true),
        (
            remote,
            None,
            vec![("https_proxy", bare), ("NO_PROXY", "<local>, 198.18.0.1:443,")],
            true,
        ),
        (remote, None, vec![("HTTPS_PROXY", socks)], true),
        (
            remote,
            None,
            vec![("HTTPS_PROXY", http), ("no_proxy", "::1,198.18.0.0/24,")],
            false,
        ),
        (remote, None, vec![("HTTP_PROXY", http)], false),
        (Cluster::ADDRESS, None, vec![("HTTPS_PROXY", http)], false),
        (Cluster::ADDRESS, Some(http), vec![("NO_PROXY", "*")], true),
    ] {
        let file = kubeconfig(cluster, server, proxy_url);
        let uses_it = |mut command: Command, arguments: &[&str]| {
            command
                .args(arguments)
                .arg("--kubeconfig")
                .arg(&file)
                .envs(environment.clone());
            tunnel.is_used_by(|| assert!(stdout_of(&mut command).contains("app")))
        };
        let theirs = uses_it(tool("kubectl"), &["get", "--raw=/api/v1/namespaces"]);
        let ours = uses_it(tidegate(), &["explain", APP]);
        assert_eq!(
            [theirs, ours],
            [is_proxied; 2],
            "{server} with {proxy_url:?} and {environment:?}"
        );
    }

    let file = format!("--kubeconfig={}", kubeconfig(cluster, remote, None).display());
    for command in ["check", "migrate"] {
        let run = || {
            drop(
                tidegate()
                    .args([command, &file])
                    .env("HTTPS_PROXY", http)
                    .output()
                    .unwrap(),
            )
        };
        assert!(tunnel.is_used_by(run), "{command}");
    }
    let launch = Launch::new()
        .flag(format!("--apiserver-host={remote}"))
        .env("HTTPS_PROXY", http);
    let launch = launch.flag(format!(
        "--certificate-authority={}",
        cluster.certificate_authority().display()
    ));
    let launch = launch.flag(format!("--token={}", Cluster::ADMIN_TOKEN));
    assert!(tunnel.is_used_by(|| assert_eq!(launch.start().status(APP), 200)));
}
