//! A real Valkey that keeps no data, and can be killed and started again on its port.

use std::fs;
use std::net::{SocketAddr, TcpStream};

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use super::{Process, pki, tool};

pub struct Valkey {
    pub address: SocketAddr,
    pub process: Option<Process>,
    folder: TempDir,
    /// It is bound but does not listen, which keeps the port from others and lets Valkey bind it too.
    _reservation: Socket,
}

impl Valkey {
    pub const PASSWORD: &str = "open sesame";

    /// It asks for the password. With TLS, its certificate is for 127.0.0.1 and from the usual authority.
    pub fn start(is_tls: bool) -> Self {
        let reservation = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        reservation.set_reuse_address(true).unwrap();
        reservation.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let address = reservation.local_addr().unwrap().as_socket().unwrap();
        let (folder, identity, port) = (
            TempDir::new().unwrap(),
            pki::issue("valkey", &["127.0.0.1"]),
            address.port(),
        );
        let ports = if is_tls {
            format!("port 0\ntls-port {port}\ntls-cert-file own.pem\ntls-key-file own.pem\ntls-auth-clients no")
        } else {
            format!("port {port}")
        };
        fs::write(folder.path().join("own.pem"), identity.certificate + &identity.key).unwrap();
        let config = format!("bind 127.0.0.1\n{ports}\nsave \"\"\nrequirepass {:?}\n", Self::PASSWORD);
        fs::write(folder.path().join("valkey.conf"), config).unwrap();
        let mut valkey = Self {
            address,
            process: None,
            folder,
            _reservation: reservation,
        };
        valkey.revive();
        valkey
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn revive(&mut self) {
        let mut process = Process::spawn(tool("valkey-server").current_dir(&self.folder).arg("valkey.conf"));
        process.wait_until_up(|_| TcpStream::connect(self.address).is_ok());
        self.process = Some(process);
    }
}
