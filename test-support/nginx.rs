//! A real nginx to compare with, whose `http` block starts as that of ingress-nginx's template.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use super::{Process, tool};

const HEADERS_MORE: &str = "ngx_http_headers_more_filter_module.so";

pub struct Nginx {
    pub address: SocketAddr,
    _process: Process,
    _folder: TempDir,
}

impl Nginx {
    /// `rest` makes the rest of the `http` block, for the address to listen on.
    pub fn start(rest: impl FnOnce(SocketAddr) -> String) -> Self {
        // A socket that is bound but not listening keeps the port from others, and lets nginx bind it too.
        let reservation = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        reservation.set_reuse_address(true).unwrap();
        reservation.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let address = reservation.local_addr().unwrap().as_socket().unwrap();

        let mut command = tool("nginx");
        let module = Path::new(command.get_program()).with_file_name(HEADERS_MORE);
        assert!(
            module.exists(),
            "{} is missing: run scripts/fetch-tools, or `make test`",
            module.display()
        );
        let rest = rest(address);
        let config = format!(
            "load_module {module:?}; daemon off; master_process off; pid pid; error_log stderr crit; events {{}}
            http {{
                client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
                uwsgi_temp_path temp; scgi_temp_path temp;
                server_names_hash_max_size 8192; proxy_headers_hash_bucket_size 128;
                types {{ text/css css; application/javascript js; text/plain txt; }}
                default_type text/html;
                access_log off; server_tokens off; more_clear_headers Server; port_in_redirect off;
                {rest}
            }}"
        );
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let mut process = Process::spawn(
            command
                .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
                .arg(folder.path()),
        );
        process.wait_until_up(|_| TcpStream::connect(address).is_ok());
        Self {
            address,
            _process: process,
            _folder: folder,
        }
    }
}
