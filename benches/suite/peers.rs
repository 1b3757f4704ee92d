//! nginx, HAProxy and Traefik, each with one worker, pooled upstream connections and no access log.

use std::process::Command;

use serde_json::json;

use crate::stage::{Contender, HOST, POD, Stage};
use crate::support::{Process, tool};

/// The headers that ingress-nginx sends upstream: each one's name, and its value for nginx and for HAProxy.
const FORWARDED: [[&str; 3]; 8] = [
    ["X-Request-ID", "$request_id", "%[uuid]"],
    ["X-Real-IP", "$remote_addr", "%[src]"],
    ["X-Forwarded-For", "$remote_addr", "%[src]"],
    ["X-Forwarded-Host", "$http_host", "%[req.hdr(host)]"],
    ["X-Forwarded-Port", "$server_port", "%[dst_port]"],
    ["X-Forwarded-Proto", "$scheme", "%[ssl_fc,iif(https,http)]"],
    ["X-Forwarded-Scheme", "$scheme", "%[ssl_fc,iif(https,http)]"],
    ["X-Scheme", "$scheme", "%[ssl_fc,iif(https,http)]"],
];

/// A program of the machine's own.
pub fn installed(program: &str, package: &str) -> Command {
    let folders = format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
    let path = std::env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| path.exists());
    Command::new(path.unwrap_or_else(|| panic!("{program} is missing; on Debian: apt-get install {package}")))
}

pub fn nginx_with(stage: &Stage, name: &str, http: &str) -> Command {
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|each| format!("{each}_temp_path temp;"));
    let config = format!(
        "daemon off; master_process off; user root; pid {name}.pid; error_log stderr;
        events {{ worker_connections 4096; }}
        http {{ {} access_log off; sendfile on; keepalive_requests 1000000; {http} }}",
        folders.concat()
    );
    let mut command = tool("nginx");
    command
        .current_dir(&stage.folder)
        .args(["-e", "stderr", "-p"])
        .arg(stage.folder.path());
    command.arg("-c").arg(stage.write(&format!("{name}.conf"), config));
    command
}

pub fn nginx(stage: &Stage) -> Contender {
    nginx_proxy(stage, "", "proxy_buffering off;")
}

/// `in_http` and `in_location` are further directives for those blocks.
pub fn nginx_proxy(stage: &Stage, in_http: &str, in_location: &str) -> Contender {
    let headers = FORWARDED
        .map(|[name, value, _]| format!("proxy_set_header {name} {value};"))
        .concat();
    stage.contender("", |address| {
        let http = format!(
            r#"{in_http} upstream pods {{ server {POD}; keepalive 320; keepalive_requests 1000000; }}
            server {{
                listen {address}:80; listen {address}:443 ssl http2; ssl_protocols TLSv1.2 TLSv1.3;
                ssl_certificate app.pem; ssl_certificate_key app.pem; ssl_session_tickets off;
                location / {{
                    proxy_pass http://pods; proxy_http_version 1.1;
                    {in_location} proxy_buffer_size 64k; proxy_buffers 4 64k;
                    proxy_set_header Connection ""; proxy_set_header Host $http_host; {headers}
                }}
            }}"#
        );
        Process::spawn(&mut nginx_with(stage, &format!("nginx-{address}"), &http))
    })
}

pub fn haproxy(stage: &Stage) -> Contender {
    let headers = FORWARDED
        .map(|[name, _, value]| format!("http-request set-header {name} {value}\n"))
        .concat();
    stage.contender("", |address| {
        let config = format!(
            "global
                nbthread 1
                maxconn 2000
            listen app
                mode http
                timeout connect 5s
                timeout client 75s
                timeout server 60s
                bind {address}:80
                bind {address}:443 ssl crt app.pem alpn h2,http/1.1 no-tls-tickets
                http-reuse always
                {headers}
                server pod {POD}\n"
        );
        let file = stage.write("haproxy.cfg", config);
        Process::spawn(
            installed("haproxy", "haproxy")
                .current_dir(&stage.folder)
                .args(["-db", "-f"])
                .arg(file),
        )
    })
}

/// It sets its own forwarding headers, and makes no request id.
pub fn traefik(stage: &Stage) -> Contender {
    let (rule, pem) = (format!("Host(`{HOST}`)"), stage.folder.path().join("app.pem"));
    let config = json!({
        "http": {
            "routers": {
                "plain": {"rule": rule, "service": "web", "entryPoints": ["http"]},
                "secure": {"rule": rule, "service": "web", "entryPoints": ["https"], "tls": {}},
            },
            "services": {"web": {"loadBalancer": {"servers": [{"url": format!("http://{POD}")}]}}},
        },
        "tls": {"certificates": [{"certFile": pem, "keyFile": pem}]},
    });
    let file = stage.write("routes.yaml", config.to_string());
    stage.contender("", |address| {
        Process::spawn(tool("traefik").args([
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            "--serverstransport.maxidleconnsperhost=320",
            &format!("--providers.file.filename={}", file.display()),
            &format!("--entrypoints.http.address={address}:80"),
            &format!("--entrypoints.https.address={address}:443"),
        ]))
    })
}
