//! The `openssl` program, as the judge.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::pki::trust_store::specimens::{NOW, Specimen, pem};

/// Runs it in a folder of its own.
pub struct Openssl(TempDir);

impl Openssl {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// What it printed, or its complaint.
    pub fn run(&self, arguments: &str) -> Result<String, String> {
        let output = Command::new("openssl")
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .output();
        let output = output.expect("these tests need the openssl program");
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&output.stderr))
        }
    }

    /// With what nginx sets: the purpose, the depth, and for `ssl_crl` a check of the whole chain.
    pub fn verify(&self, specimen: &Specimen) -> Result<(), String> {
        self.write(
            "store",
            pem("CERTIFICATE", &specimen.trusted) + &pem("X509 CRL", &specimen.lists),
        );
        self.write("leaf", pem("CERTIFICATE", &specimen.sent[..1]));
        self.write("others", pem("CERTIFICATE", &specimen.sent[1..]));
        let flags = [
            format!(
                "-CAfile store -no-CApath -no-CAstore -auth_level 2 -attime {NOW} -verify_depth {}",
                specimen.depth
            ),
            specimen.host.map_or("-purpose sslclient".into(), |host| {
                format!("-purpose sslserver -verify_hostname {host}")
            }),
            if specimen.sent.len() > 1 {
                "-untrusted others"
            } else {
                ""
            }
            .into(),
            if specimen.lists.is_empty() {
                ""
            } else {
                "-crl_check_all"
            }
            .into(),
        ];
        self.run(&format!("verify {} leaf", flags.join(" "))).map(drop)
    }
}
