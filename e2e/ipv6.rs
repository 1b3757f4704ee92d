//! IPv6 on both sides. The private network has it even where the machine's own does not.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::json;

use crate::support::*;

#[test]
fn clients_and_pods_may_use_either_family() {
    in_private_network(|| {
        for address in ["2001:db8::5/128", "2001:db8::80/128"] {
            network::ip(&["addr", "add", address, "dev", "lo", "nodad"]);
        }
        let pod = Backend::replying_at("[2001:db8::80]:0".parse().unwrap(), |_| Reply::ok("from web"));
        let mut site = Site::serving(&[&pod]).flag("--http-listen=[::]:0").start();
        let four = Request::new((Ipv4Addr::LOCALHOST, site.http.port()).into(), APP).from("127.0.0.5");
        let six = Request::new((Ipv6Addr::LOCALHOST, site.http.port()).into(), APP).from("2001:db8::5");
        for (request, client) in [(&four, "127.0.0.5"), (&six, "2001:db8::5")] {
            assert_eq!(request.send().text(), "from web");
            assert_eq!(pod.last().header("x-real-ip"), Some(client));
        }
        for (range, statuses) in [("127.0.0.0/8", [200, 403]), ("2001:db8::/32", [403, 200])] {
            site.annotate(&[("allowlist-source-range", range)]);
            assert_eq!([four.status(), six.status()], statuses, "{range}");
        }
        assert_eq!(Request::new(six.address, "http://[2001:db8::1]:8080/").status(), 404);

        site.annotate(&[]);
        site.configure(json!({"useForwardedHeaders": true}));
        six.clone().header("X-Forwarded-For", "203.0.113.5").send();
        assert_eq!(
            pod.last().header("x-real-ip"),
            Some("2001:db8::5"),
            "by default no IPv6 peer is trusted"
        );
    });
}
