//! A network with no way out. Kubernetes refuses loopback endpoints, so pods need addresses of their own.

use std::env;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use super::stdout_of;

/// The address of the machine inside the private network.
pub const NODE: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 18, 0, 1));
/// Pods and Services, then the documentation ranges, for clients. Any of these addresses can be bound.
const LOCAL_RANGES: [&str; 4] = ["198.18.0.0/15", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"];
const INSIDE: &str = "TIDEGATE_TEST_PRIVATE_NETWORK";
const FINISHED: &str = "the test ran to its end in the private network";
const USER_NAMESPACES: &str = "tests need network and mount namespaces: install util-linux, then run them as root or \
    allow user namespaces (sysctl kernel.unprivileged_userns_clone=1; on Ubuntu, \
    sysctl kernel.apparmor_restrict_unprivileged_userns=0; in a container, --privileged)";

/// Runs the calling test again in new network and mount namespaces, where `test` is called as root.
/// It must be the whole of the `#[test]` function.
pub fn in_private_network(test: impl FnOnce()) {
    if is_private() {
        add_addresses();
        test();
        println!("{FINISHED}");
        return;
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let output = again().args(["--exact", &name, "--nocapture"]).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    print!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
    assert!(
        output.status.success() && stdout.contains(FINISHED),
        "{name} failed in its private network"
    );
}

/// For a program that is no test: starts it over in new namespaces, and returns there.
pub fn enter_private_network() {
    if !is_private() {
        panic!("unshare: {}", again().args(env::args_os().skip(1)).exec());
    }
    add_addresses();
}

fn again() -> Command {
    let trial = unshare()
        .arg("true")
        .output()
        .unwrap_or_else(|error| panic!("unshare: {error}; {USER_NAMESPACES}"));
    assert!(
        trial.status.success(),
        "{}{USER_NAMESPACES}",
        String::from_utf8_lossy(&trial.stderr)
    );
    let mut again = unshare();
    again.arg(env::current_exe().unwrap()).env(INSIDE, "1");
    again
}

fn add_addresses() {
    ip(&["link", "set", "lo", "up"]);
    ip(&["addr", "add", &format!("{NODE}/32"), "dev", "lo"]);
    for range in LOCAL_RANGES {
        ip(&["route", "add", "local", range, "dev", "lo", "src", &NODE.to_string()]);
    }
}

pub fn is_private() -> bool {
    env::var_os(INSIDE).is_some()
}

/// Where a new pod can listen: port 0 of loopback, or of a new address in the private network.
pub fn pod_address() -> SocketAddr {
    static PODS: AtomicU16 = AtomicU16::new(0);
    if !is_private() {
        return (Ipv4Addr::LOCALHOST, 0).into();
    }
    let pod = PODS.fetch_add(1, Ordering::Relaxed);
    (
        Ipv4Addr::new(198, 18, 200 + (pod / 250) as u8, 1 + (pod % 250) as u8),
        0,
    )
        .into()
}

pub fn ip(arguments: &[&str]) {
    let mut command = Command::new("ip");
    // Debian keeps `ip` out of a plain user's PATH.
    command.env(
        "PATH",
        format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default()),
    );
    let output = command
        .args(arguments)
        .output()
        .expect("`ip` is missing: install iproute2");
    assert!(
        output.status.success(),
        "ip {arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

pub fn mount(arguments: &[&str]) {
    assert!(is_private(), "mounts belong inside in_private_network");
    stdout_of(Command::new("mount").args(arguments));
}

fn unshare() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount"]);
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command
}
