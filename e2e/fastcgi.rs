//! FastCGI, against php-fpm.

use std::fs;
use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const FCGI: (&str, &str) = ("backend-protocol", "FCGI");
const PARAMS: (&str, &str) = ("fastcgi-params-configmap", "params");
const SCRIPT: &str = r#"<?php
switch ($_GET['do'] ?? '') {
    case 'status': header('Status: 418 Out Of Tea'); setcookie('a', '1'); setcookie('b', '2'); error_log("tea\nis out"); break;
    case 'large': echo str_repeat('0123456789', 500000); break;
    case 'slow': sleep(3); break;
    case 'late': ini_set('display_errors', 0); header('Content-Length: 4'); echo 'done'; flush(); usleep(200000); undefined_late(); break;
    case 'short': header('Content-Length: 100'); echo 'only this'; break;
    default: echo json_encode($_SERVER + ['body' => md5(file_get_contents('php://input'))]);
}"#;

struct Php {
    process: Process,
    folder: TempDir,
    address: SocketAddr,
}

impl Php {
    /// It listens on a fixed port, so it needs a network of its own.
    fn start() -> Self {
        let (folder, address) = (TempDir::new().unwrap(), SocketAddr::from(([127, 0, 0, 1], 9000)));
        let pool = format!("[global]\nerror_log=/dev/null\n[www]\nlisten={address}\npm=static\npm.max_children=2\n");
        fs::write(folder.path().join("pool.conf"), pool).unwrap();
        fs::write(folder.path().join("index.php"), SCRIPT).unwrap();
        let mut command = tool("php-fpm");
        command.args([
            "--nodaemonize",
            "--allow-to-run-as-root",
            "-n",
            "-d",
            "log_errors=On",
            "-y",
        ]);
        let mut process = Process::spawn(command.arg(folder.path().join("pool.conf")));
        process.wait_until_up(|_| TcpStream::connect(address).is_ok());
        Self {
            process,
            folder,
            address,
        }
    }

    fn site(&self, annotations: &[(&str, &str)]) -> Site {
        let script = format!("{}$fastcgi_script_name", self.folder.path().display());
        let mut site = Site::serving(&[])
            .with(objects::slice_at("web", 0, self.address, json!({"ready": true})))
            .with(objects::config_map(
                "params",
                json!({"SCRIPT_FILENAME": script, "HTTP_X_FIXED": "ours"}),
            ))
            .spec(json!({"allowSnippetAnnotations": true}))
            .start();
        site.annotate(&[&[FCGI, PARAMS, ("fastcgi-index", "index.php")], annotations].concat());
        site
    }
}

impl Drop for Php {
    /// Killing it would leave its children.
    fn drop(&mut self) {
        self.process.terminate();
        self.process.wait_for_exit();
    }
}

fn seen(request: Request) -> Value {
    let response = request.send();
    serde_json::from_slice(&response.body).unwrap_or_else(|_| panic!("{} {}", response.status(), response.text()))
}

#[test]
fn php_gets_the_parameters_that_nginx_sends() {
    in_private_network(|| {
        let php = Php::start();
        let mut site = php.site(&[]);
        let request = site
            .request(&format!("{APP}?a=%20"))
            .header("X-Twice", 1)
            .header("X-Twice", 2);
        let forged = ["X-Fixed", "Proxy", "Ssl-Client-Verify"]
            .iter()
            .fold(request, |it, name| it.header(name, "theirs"));
        let server = seen(forged.header("X-Long", "l".repeat(7000)));
        let expected = json!({
            "REQUEST_METHOD": "GET", "REQUEST_URI": "/?a=%20", "QUERY_STRING": "a=%20", "SCRIPT_NAME": "/index.php",
            "SERVER_NAME": "app.example.com", "HTTP_HOST": "app.example.com", "REMOTE_ADDR": "127.0.0.1",
            "SERVER_PROTOCOL": "HTTP/1.1", "CONTENT_LENGTH": "", "HTTP_X_TWICE": "1, 2", "HTTP_X_FIXED": "ours",
            "HTTP_X_LONG": "l".repeat(7000), "HTTPS": null, "HTTP_PROXY": null, "HTTP_SSL_CLIENT_VERIFY": null,
            "HTTP_X_FORWARDED_FOR": null,
        });
        for (name, value) in expected.as_object().unwrap().iter() {
            assert_eq!(server[name], *value, "{name}");
        }

        let server = seen(
            site.request(SECURE_APP)
                .method("PUT")
                .body(vec![b'a'; 1_000_000])
                .chunked(),
        );
        let expected = ["on", "1000000", "7707d6ae4e027c70eea2a935c2296f21"];
        assert_eq!(
            ["HTTPS", "CONTENT_LENGTH", "body"].map(|name| server[name].as_str().unwrap()),
            expected
        );

        let snippet = r"fastcgi_split_path_info ^(.+\.php)(/.*)$; fastcgi_param PATH_INFO $fastcgi_path_info;";
        site.annotate(&[FCGI, PARAMS, ("configuration-snippet", snippet)]);
        let server = seen(site.request(&format!("{APP}index.php/a/b")));
        assert_eq!([&server["SCRIPT_NAME"], &server["PATH_INFO"]], ["/index.php", "/a/b"]);

        let snippet = "fastcgi_pass_request_headers off; fastcgi_param HTTP_X_SET 1;";
        site.annotate(&[FCGI, PARAMS, ("configuration-snippet", snippet)]);
        let server = seen(site.request(&format!("{APP}index.php")).header("X-Secret", 1));
        assert!(server.get("HTTP_X_SECRET").is_none() && server["HTTP_X_SET"] == "1");
    });
}

#[test]
fn the_answers_of_php_reach_the_client() {
    in_private_network(|| {
        let php = Php::start();
        let site = php.site(&[
            ("configuration-snippet", "fastcgi_read_timeout 2s;"),
            ("proxy-read-timeout", "9"),
        ]);
        let ask = |what: &str| site.request(&format!("{APP}?do={what}"));
        let teapot = ask("status").send();
        assert_eq!((teapot.status(), teapot.header("Status")), (418, None));
        assert_eq!(teapot.header_values("Set-Cookie"), ["a=1", "b=2"]);
        site.wait_for_log(&["FastCGI application", "is out"]);
        assert!(ask("large").send().text() == "0123456789".repeat(500_000));
        assert_eq!(
            [
                ask("large").method("HEAD").status(),
                site.status(&format!("{APP}absent.php"))
            ],
            [200, 404]
        );
        assert_eq!(ask("late").send().text(), "done");
        site.wait_for_log(&["FastCGI application", "undefined_late"]);
        assert!(ask("short").try_send().is_err());
        assert_eq!(ask("slow").status(), 504);
        site.wait_for_log(&["app/app", "proxy-read-timeout", "is not FCGI"]);
    });
}

#[test]
fn a_backend_that_is_broken_or_breaks_off_is_never_taken_for_whole() {
    let answering = |wire: &'static [u8]| {
        Backend::scripted(move |connection| {
            connection.read_bytes(8)?;
            connection.send(wire)?;
            connection.closes_within(std::time::Duration::from_millis(200));
            Ok(())
        })
    };
    let (http, cut) = (
        answering(b"HTTP/1.1 400 Bad Request\r\n\r\n"),
        answering(b"\x01\x06\0\x01\0\x0c\0\0A: b\r\n\r\nhalf"),
    );
    let mut site = Site::serving(&[&http]).start();
    site.annotate(&[FCGI]);
    assert_eq!(site.status(APP), 502);
    site.set_pods("web", &[&cut]);
    assert!(site.request(APP).try_send().is_err());
    let works_on = answering(b"\x01\x06\0\x01\0\x1c\0\0HTTP/1.1 404 No\r\nA: b\r\n\r\nall\x01\x06\0\x01\0\0\0\0");
    site.set_pods("web", &[&works_on]);
    let response = site.get(APP);
    assert_eq!((response.status(), response.text()), (200, "all".into()));
}

#[test]
fn the_route_is_closed_while_its_config_map_is_unusable() {
    let pod = Backend::dead();
    let mut site = Site::serving(&[&pod]).start();
    site.annotate(&[FCGI, PARAMS]);
    assert_eq!(site.status(APP), 503);
    site.wait_for_log(&["app/app", "ConfigMap app/params does not exist"]);
    for (value, status) in [("a b", 503), ("$unknown", 503), ("/srv/index.php", 502)] {
        site.apply(objects::config_map("params", json!({"SCRIPT_FILENAME": value})));
        assert_eq!(site.status(APP), status, "{value}");
    }
    site.annotate(&[FCGI, (PARAMS.0, "other/params")]);
    assert_eq!(site.status(APP), 503);
}
