//! OCSP stapling, with `openssl` as both the CA's responder and the client.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use rcgen::{CustomExtension, ExtendedKeyUsagePurpose};
use serde_json::json;
use tempfile::TempDir;

use super::authority::Authority;
use super::*;

/// Serial 1 is good and 2 is revoked, in the format of `openssl ca`.
const INDEX: &str = "V\t491231000000Z\t\t01\tunknown\t/CN=a\nR\t491231000000Z\t200101000000Z\t02\tunknown\t/CN=b\n";

fn openssl(folder: &Path, arguments: &str) -> String {
    stdout_of(
        Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(folder)
            .stdin(Stdio::null()),
    )
}

/// Signs its answers as `signer`.
fn responder(ca: &Authority, signer: &pki::Identity) -> Backend {
    let (ca, signer) = (ca.pem(), [&*signer.certificate, &signer.key].concat());
    Backend::replying(move |request| {
        let folder = TempDir::new().unwrap();
        for (name, text) in [
            ("ca", ca.as_bytes()),
            ("signer", signer.as_bytes()),
            ("index", INDEX.as_bytes()),
            ("in", &request.body),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        openssl(
            folder.path(),
            "ocsp -index index -CA ca -rsigner signer -reqin in -respout out -ndays 2",
        );
        Reply::ok(fs::read(folder.path().join("out")).unwrap())
    })
}

fn certificate(name: &str, ca: &Authority, serial: u64, responder: &Backend) -> [Value; 2] {
    let wrap = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
    let method = wrap(0x06, b"\x2b\x06\x01\x05\x05\x07\x30\x01");
    let access = wrap(
        0x30,
        &wrap(0x30, &[method, wrap(0x86, url_of(responder).as_bytes())].concat()),
    );
    let mut identity = ca.issue_with(&format!("{name}.example.com"), |parameters| {
        parameters.serial_number = Some(serial.into());
        parameters.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 3, 6, 1, 5, 5, 7, 1, 1], access)];
    });
    identity.certificate += &ca.pem();
    [
        objects::tls_secret(name, &identity),
        Ingress::new(name).tls(name).into(),
    ]
}

#[test]
fn a_good_response_of_the_ca_or_its_delegate_is_stapled_and_no_other() {
    let (pod, ca) = (Backend::named("web"), Authority::root());
    let own = responder(
        &ca,
        &pki::Identity {
            certificate: ca.pem(),
            key: ca.issuer.key().serialize_pem(),
        },
    );
    let delegate = ca.issue_with("delegate", |each| {
        each.extended_key_usages = vec![ExtendedKeyUsagePurpose::OcspSigning]
    });
    let (delegated, impostor) = (responder(&ca, &delegate), responder(&ca, &ca.issue("impostor", 9)));
    let denied = Backend::replying_at("127.0.0.9:0".parse().unwrap(), |_| Reply::status(500));
    let mut site = Site::serving(&[&pod]).start();
    let hosts = [
        ("good", 1, &own),
        ("delegated", 1, &delegated),
        ("revoked", 2, &own),
        ("forged", 1, &impostor),
        ("denied", 1, &denied),
    ];
    site.apply_all(
        hosts
            .iter()
            .flat_map(|(name, serial, responder)| certificate(name, &ca, *serial, responder)),
    );
    let address = site.https;
    let is_stapled = |name: &str| {
        let said = openssl(
            Path::new("."),
            &format!("s_client -status -connect {address} -servername {name}.example.com"),
        );
        said.contains("Cert Status:")
    };
    assert_eq!(
        ([is_stapled("good"), is_stapled("good")], own.requests()),
        ([false; 2], 0)
    );

    site.configure(json!({"enableOCSP": true, "deniedUpstreamCIDRs": ["127.0.0.9/32"]}));
    wait_until("both good responses are stapled", || {
        is_stapled("good") && is_stapled("delegated")
    });
    for (name, cause) in [
        ("revoked", "revoked or unknown"),
        ("forged", "not signed"),
        ("denied", "deniedUpstreamCIDRs"),
    ] {
        assert!(!is_stapled(name));
        site.wait_for_log(&["OCSP", &format!("app/{name}"), cause]);
        assert!(!is_stapled(name));
    }
    site.apply(Ingress::new("good").tls("good").annotation("proxy-body-size", "2m"));
    assert_eq!(
        (is_stapled("good"), delegated.requests(), denied.connections()),
        (true, 1, 0)
    );
}
