//! Keys and TLS records that nginx had no trouble with.

use std::io::{self, Write};
use std::net::TcpStream;
use std::process::Command;

use rustls::{ClientConnection, StreamOwned};
use tempfile::TempDir;

use super::*;

#[test]
fn a_key_is_read_whatever_its_label_says() {
    let mut site = Site::serving(&[]).with(Ingress::new("app").tls("own")).start();
    for label in [
        "RSA PRIVATE KEY",
        "EC PRIVATE KEY",
        "ECDSA PRIVATE KEY",
        "ANY PRIVATE KEY",
    ] {
        let mut identity = pki::issue(label, &["app.example.com"]);
        let key = identity.key.replace("PRIVATE KEY", label);
        identity.key = format!("# -----BEGIN PRIVATE KEY----- was here\n{key}-----BEGIN CERTIFICATE-----\n...\n");
        site.apply(objects::tls_secret("own", &identity));
        assert_eq!(site.get(SECURE_APP).certificate(), Some(label));
    }
}

#[test]
fn a_backend_that_is_not_verified_may_have_any_key() {
    let mut site = Site::serving(&[&Backend::dead()]).start();
    site.annotate(&[("backend-protocol", "HTTPS")]);
    for (key, version) in [
        ("rsa:1024", "TLSv1.2"),
        ("rsa:1024", "TLSv1.3"),
        ("ec -pkeyopt ec_paramgen_curve:P-521", "TLSv1.2"),
        ("rsa-pss -pkeyopt rsa_keygen_bits:2048", "TLSv1.3"),
    ] {
        let folder = TempDir::new().unwrap();
        let arguments = format!("req -x509 -newkey {key} -nodes -subj /CN=box -keyout key -out crt");
        stdout_of(Command::new("openssl").args(arguments.split(' ')).current_dir(&folder));
        // The curve makes the key exchange use P-521 too.
        let curve = if key.contains("P-521") { "secp521r1" } else { "auto" };
        let backend = Nginx::start(|address| {
            let folder = folder.path().display();
            format!(
                "ssl_ciphers DEFAULT:@SECLEVEL=0; ssl_protocols {version}; ssl_ecdh_curve {curve};
                server {{ listen {address} ssl; ssl_certificate {folder}/crt; ssl_certificate_key {folder}/key; return 204; }}"
            )
        });
        site.apply(objects::slice_at("web", 0, backend.address, json!({"ready": true})));
        assert_eq!(site.status(APP), 204, "{key} under {version}");
    }
}

/// A socket that keeps a copy of what it reads.
struct Tapped(TcpStream, Vec<u8>);

impl Read for Tapped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.extend(&buffer[..*count]))
    }
}

impl Write for Tapped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The most bytes of a response in one record.
fn largest_record(site: &Site) -> usize {
    /// TLS 1.3 adds the content's type and a tag.
    const OVERHEAD: usize = 17;
    let request = site.request(SECURE_APP).header("Connection", "close");
    let (config, name) = TlsOptions::default().client(&request.host);
    let mut stream = StreamOwned::new(
        ClientConnection::new(config, name).unwrap(),
        Tapped(request.dial().unwrap(), Vec::new()),
    );
    stream.write_all(&request.bytes()).unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
    let (mut rest, mut largest) = (&stream.sock.1[..], 0);
    while let [_, _, _, high, low, more @ ..] = rest {
        let length = usize::from(u16::from_be_bytes([*high, *low]));
        (rest, largest) = (&more[length..], largest.max(length));
    }
    largest - OVERHEAD
}

#[test]
fn ssl_buffer_size_bounds_the_records() {
    let pod = Backend::always(Reply::ok(vec![b'x'; 400_000]));
    let mut site = Site::serving(&[&pod]).start();
    assert_eq!(largest_record(&site), 16 << 10);
    site.configure(json!({"sslBufferSize": "4k", "allowSnippetAnnotations": true}));
    assert_eq!(largest_record(&site), 4 << 10);
    for (size, largest) in [("1400", 1400), ("1", 512), ("1m", 16 << 10)] {
        site.annotate(&[("server-snippet", &format!("ssl_buffer_size {size};"))]);
        assert_eq!(largest_record(&site), largest);
    }
}
