//! Requests that outlast the snapshot by which they were routed.

use serde_json::json;

use super::drill::Drill;
use crate::support::*;

/// The Ingress `app` with many paths, whose routes all differ from those of another `version`.
fn large(version: usize) -> Ingress {
    let paths: Vec<_> = (0..400).map(|n| format!("/s{n}")).chain(["/".into()]).collect();
    let rules: Vec<_> = paths.iter().map(|path| (path.as_str(), "Prefix", "web")).collect();
    // Each route has its own copy of this.
    let ballast = format!("set $ballast {version}{};", "x".repeat(4000));
    Ingress::new("app")
        .paths(&rules)
        .annotation("configuration-snippet", &ballast)
}

#[test]
fn long_requests_keep_no_old_configuration() {
    let gate = Gate::default();
    let (pod, slow) = (Backend::named("web"), gate.pod());
    let sibling = |name: &str, service| {
        let paths = [(&*format!("/{name}"), "Prefix", service)];
        Ingress::new(name)
            .host("app.example.com")
            .paths(&paths)
            .annotation("proxy-read-timeout", "600")
    };
    let held = format!("http://{}/held", slow.address);
    let site = Site::serving(&[&pod])
        .spec(json!({"allowSnippetAnnotations": true}))
        .service("slow", &[&slow])
        .with(large(0))
        .with(sibling("chat", "web"))
        .with(sibling("held", "slow"))
        .with(sibling("authorized", "web").annotation("auth-url", &held))
        .with(sibling("mirrored", "web").annotation("mirror-target", &held));
    let mut drill = Drill::start(site);
    drill.apply(large(1));
    let before = drill.memory();
    let (mut tunnels, mut polls, mut uploads) = (Vec::new(), Vec::new(), Vec::new());
    for round in 1..=12 {
        let request = |path| drill.request(&format!("{APP}{path}"));
        tunnels.push(request("chat").upgrade());
        polls.extend([request("held").begin(), request("authorized").begin()]);
        let (mut upload, bytes) = (request("chat").connect().unwrap(), request("chat").post("ab").bytes());
        upload.send(&bytes[..bytes.len() - 1]).unwrap();
        uploads.push(upload);
        assert_eq!(request("mirrored").status(), 200);
        wait_until("the slow pod has all three", || slow.requests() == 3 * round);
        drill.apply(large(round + 1));
    }
    // Twelve versions of the host would take over 30 MiB.
    wait_until("the old versions are freed", || {
        drill.memory() < before + 12 * bulk::MIB as u64
    });
    gate.open();
    assert!(tunnels.iter_mut().all(Wire::echoes));
    for upload in &mut uploads {
        upload.send("b").unwrap();
    }
    for mut wire in polls.into_iter().chain(uploads) {
        assert_eq!(wire.read_response("GET").unwrap().status(), 200);
    }
    drop(tunnels);
    slow.close_connections();
    pod.close_connections();
    drill.finish();
}

/// A pod that holds `/redirected` and `/failed` until the gate opens.
fn late_pod(gate: &Gate) -> Backend {
    let gate = gate.clone();
    Backend::replying(move |request| {
        let reply = match request.target() {
            "/redirected" => Reply::ok("").header("X-Accel-Redirect", "/file"),
            "/failed" => Reply::status(503),
            other => return Reply::ok(other),
        };
        gate.wait();
        reply
    })
}

#[test]
fn a_request_that_has_waited_is_routed_on_by_the_present_configuration() {
    let gate = Gate::default();
    let (pod, pages, new_pages) = (
        late_pod(&gate),
        Backend::named("old pages"),
        Backend::named("new pages"),
    );
    let mut site = Site::serving(&[&pod]).service("pages", &[&pages]).start();
    site.annotate(&[("custom-http-errors", "503"), ("default-backend", "pages")]);
    let wires = ["redirected", "failed"].map(|path| site.request(&format!("{APP}{path}")).begin());
    wait_until("both wait", || pod.requests() == 2);
    site.apply(
        Ingress::new("neighbour")
            .host("app.example.com")
            .paths(&[("/other", "Prefix", "web")]),
    );
    site.set_pods("pages", &[&new_pages]);
    gate.open();
    let answers = wires.map(|mut wire| wire.read_response("GET").unwrap().text());
    assert_eq!(answers, ["/file", "from new pages"]);
}

#[test]
fn a_request_that_has_waited_is_not_redirected_into_another_namespace() {
    let gate = Gate::default();
    let (pod, theirs) = (late_pod(&gate), Backend::named("theirs"));
    let mut site = Site::serving(&[&pod]).service("other/web", &[&theirs]).start();
    let mut wire = site.request(&format!("{APP}redirected")).begin();
    wait_until("it waits", || pod.requests() == 1);
    site.apply(Ingress::new("other/app"));
    site.configure(json!({"hostOwners": [{"hosts": ["app.example.com"], "namespaces": ["other"]}]}));
    assert_eq!(site.get(APP).text(), "from theirs");
    gate.open();
    assert_eq!(wire.read_response("GET").unwrap().status(), 404);
}
