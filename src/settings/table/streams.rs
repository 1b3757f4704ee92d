//! SSL passthrough, and TCP and UDP services.

use std::collections::BTreeSet;

use schemars::{Schema, json_schema};
use serde_json::Value as Json;

use super::telemetry::{DESTINATION, unescape_format};
use crate::model::backend::{BackendKey, PortRef, Scope};
use crate::model::observe::LogDestination;
use crate::model::stream_log::parse_format;
use crate::model::streams::{Port, StreamService, Transport};
use crate::script::template::Template;
use crate::settings::declaration::OnInvalid::Refuse;
use crate::settings::declaration::Risk::Low;
use crate::settings::declaration::{Kind, Setting, key, scalar_text, settings};
use crate::settings::kinds::{ANY_COUNT, Bool, Count, OBJECT, Text};
use crate::settings::units::Time;

const MAX_SERVICES: usize = 1024;
const PORT: Count = Count(1, 65535);
const FORMAT: Text<Template> = Text::new("text, in which $name is a variable of streams", |text| {
    parse_format(&unescape_format(text))
});
const DEFAULT_FORMAT: &str = "[$remote_addr] [$time_local] $protocol $status $bytes_sent $bytes_received $session_time";

settings! {
    /// Lets Ingresses have ssl-passthrough.
    ENABLE_SSL_PASSTHROUGH: Bool = Bool,
        key("enable-ssl-passthrough").default("false").field("enableSSLPassthrough").not_in_config_map();
    /// Relays the TLS connections of the whole host, unread, to the backend of its path /. It needs enableSSLPassthrough.
    SSL_PASSTHROUGH: Bool = Bool, key("ssl-passthrough").default("false").annotation(Low, Refuse).not_in_policy();

    /// TCP ports to listen on, each with the Service that it leads to.
    TCP_SERVICES: Services = Services(Transport::Tcp), key("tcp-services").field("tcpServices").not_in_config_map();
    /// UDP ports to listen on, each with the Service that it leads to.
    UDP_SERVICES: Services = Services(Transport::Udp), key("udp-services").field("udpServices").not_in_config_map();
    /// Longest silence of a TCP connection or a UDP session. 0 is no limit.
    PROXY_STREAM_TIMEOUT: Time = Time, key("proxy-stream-timeout").default("600s").field("proxyStreamTimeout");
    /// The replies that each datagram gets. A UDP session ends once all have come.
    PROXY_STREAM_RESPONSES: Count = ANY_COUNT, key("proxy-stream-responses").default("1").field("proxyStreamResponses");
    /// Moves a stream to another endpoint when one cannot be reached.
    PROXY_STREAM_NEXT_UPSTREAM: Bool = Bool,
        key("proxy-stream-next-upstream").default("true").field("proxyStreamNextUpstream");
    /// Most tries for a stream, the first included. 0 is one for each endpoint.
    PROXY_STREAM_NEXT_UPSTREAM_TRIES: Count = ANY_COUNT,
        key("proxy-stream-next-upstream-tries").default("3").field("proxyStreamNextUpstreamTries");
    /// Time after which no retry of a stream starts. 0 is no limit.
    PROXY_STREAM_NEXT_UPSTREAM_TIMEOUT: Time = Time,
        key("proxy-stream-next-upstream-timeout").default("600s").field("proxyStreamNextUpstreamTimeout");

    /// Turns the access log of streams off.
    DISABLE_STREAM_ACCESS_LOG: Bool = Bool,
        key("disable-stream-access-log").default("false").field("disableStreamAccessLog");
    /// The line that the access log has for each TCP connection, UDP session and passed-through connection.
    LOG_FORMAT_STREAM: Text<Template> = FORMAT, key("log-format-stream").default(DEFAULT_FORMAT).field("logFormatStream");
    /// Where the access log of streams goes, in place of accessLogPath.
    STREAM_ACCESS_LOG_PATH: Text<Option<LogDestination>> = DESTINATION,
        key("stream-access-log-path").field("streamAccessLogPath");
}

/// Returns the setting that lists the services of a transport.
pub fn services(transport: Transport) -> &'static Setting<Services> {
    match transport {
        Transport::Tcp => &TCP_SERVICES,
        Transport::Udp => &UDP_SERVICES,
    }
}

/// The kind of a list of TCP or UDP services, which ingress-nginx keeps in a ConfigMap for each transport.
pub struct Services(Transport);

impl Services {
    /// Lists the optional booleans of an entry, each with its description.
    fn switches(&self) -> &'static [(&'static str, &'static str)] {
        match self.0 {
            Transport::Tcp => &[
                (
                    "acceptProxyProtocol",
                    "Each connection begins with a PROXY header, version 1 or 2. Default: false.",
                ),
                (
                    "sendProxyProtocol",
                    "Sends a PROXY header, version 1, to the pod. Default: false.",
                ),
            ],
            Transport::Udp => &[],
        }
    }

    /// Parses the entry at `index` of the list.
    fn entry(&self, index: usize, json: &Json) -> Result<StreamService, String> {
        let fields = json.as_object().ok_or_else(|| format!("{json} is not a map"))?;
        let is_known = |name: &str| REQUIRED.contains(&name) || self.switches().iter().any(|(each, _)| *each == name);
        if let Some(name) = fields.keys().find(|name| !is_known(name)) {
            return Err(format!("there is no field {name:?}"));
        }
        if let Some(name) = REQUIRED.iter().find(|name| json[**name].is_null()) {
            return Err(format!("it has no {name}"));
        }
        let about = |name: &'static str| move |cause| format!("{name}: {cause}");
        let switch = |name| {
            if json[name].is_null() {
                Ok(false)
            } else {
                Bool.parse_field(&json[name]).map_err(about(name))
            }
        };
        let service = OBJECT.parse_field(&json["service"]).map_err(about("service"))?;
        let service_port = service_port(&json["servicePort"]).map_err(about("servicePort"))?;
        Ok(StreamService {
            port: Port {
                transport: self.0,
                number: PORT.parse_field(&json["port"]).map_err(about("port"))? as u16,
            },
            subject: format!("spec.{}Services[{index}]", self.0.in_lower_case()),
            backend: BackendKey::new(&service, Some(PortRef::parse(&service_port)), Scope::Stream(self.0)),
            accepts_proxy_header: switch("acceptProxyProtocol")?,
            sends_proxy_header: switch("sendProxyProtocol")?,
        })
    }
}

const REQUIRED: [&str; 3] = ["port", "service", "servicePort"];
const MAX_PORT_NAME_LENGTH: usize = 63;

/// Parses the number or name of a Service's port.
fn service_port(json: &Json) -> Result<String, String> {
    let text = scalar_text(json)?;
    if text.parse::<i128>().is_ok() {
        return PORT.parse(&text).map(|number| number.to_string());
    }
    let is_name = (1..=MAX_PORT_NAME_LENGTH).contains(&text.len())
        && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if is_name && json.is_string() {
        Ok(text)
    } else {
        Err(format!("{json} is neither a port's number nor its name"))
    }
}

impl Kind for Services {
    type Value = Vec<StreamService>;

    fn expects(&self) -> String {
        let optional: Vec<_> = self.switches().iter().map(|(name, _)| *name).collect();
        let optional = if optional.is_empty() {
            String::new()
        } else {
            format!(", and may have {}", optional.join(" and "))
        };
        format!("a list, in which each entry has a port of its own, service (namespace/name) and servicePort{optional}")
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        Err(format!("{text:?} is not a list"))
    }

    fn schema(&self) -> Schema {
        let service_port = json_schema!({
            "x-kubernetes-int-or-string": true, "minimum": PORT.0, "maximum": PORT.1,
            "pattern": "^[a-z0-9-]+$", "maxLength": MAX_PORT_NAME_LENGTH,
        });
        let required = [
            ("port", PORT.schema(), "The port that every replica listens on."),
            ("service", OBJECT.schema(), "The Service, as namespace/name."),
            (
                "servicePort",
                service_port,
                "The number or name of one of the Service's ports.",
            ),
        ];
        let switches = self
            .switches()
            .iter()
            .map(|(name, description)| (*name, Bool.schema(), *description));
        let described = |(name, mut schema, description): (&str, Schema, &str)| {
            schema.insert("description".into(), description.into());
            (name.to_owned(), schema.to_value())
        };
        let properties: serde_json::Map<_, _> = required.into_iter().chain(switches).map(described).collect();
        json_schema!({
            "type": "array", "maxItems": MAX_SERVICES, "x-kubernetes-list-type": "atomic",
            "items": {"type": "object", "required": REQUIRED, "properties": properties},
        })
    }

    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        let entries = json.as_array().ok_or_else(|| format!("{json} is not a list"))?;
        if entries.len() > MAX_SERVICES {
            return Err(format!("it has more than {MAX_SERVICES} entries"));
        }
        let mut ports = BTreeSet::new();
        let read = |(index, json)| {
            let service = self
                .entry(index, json)
                .map_err(|cause| format!("entry {index}: {cause}"))?;
            if ports.insert(service.port) {
                Ok(service)
            } else {
                Err(format!("{} is listed twice", service.port))
            }
        };
        entries.iter().enumerate().map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_entry_is_named_with_its_cause() {
        let good = json!({"port": 53, "service": "a/b", "servicePort": "dns"});
        let with = |name: &str, value: Json| {
            let mut entry = good.clone();
            entry[name] = value;
            Services(Transport::Udp)
                .parse_field(&json!([good, entry]))
                .err()
                .unwrap()
        };
        assert_eq!(with("port", json!(53)), "UDP port 53 is listed twice");
        assert_eq!(with("service", Json::Null), "entry 1: it has no service");
        assert_eq!(
            with("sendProxyProtocol", json!(true)),
            "entry 1: there is no field \"sendProxyProtocol\""
        );
        for (name, value) in [
            ("port", json!(0)),
            ("port", json!(65536)),
            ("service", json!("b")),
            ("servicePort", json!(-1)),
            ("servicePort", json!("70000")),
            ("servicePort", json!("53/TCP")),
            ("servicePort", json!(true)),
        ] {
            assert!(
                with(name, value.clone()).starts_with(&format!("entry 1: {name}: ")),
                "{value}"
            );
        }
        assert!(
            Services(Transport::Udp)
                .parse_field(&json!(vec![good; 1025]))
                .unwrap_err()
                .contains("1024")
        );
    }

    #[test]
    fn a_format_takes_only_the_variables_of_streams() {
        assert!(FORMAT.parse(r#"{\"to\":\"${UPSTREAM_ADDR}\"}"#).is_ok());
        assert_eq!(
            FORMAT.parse("$status $http_host").unwrap_err(),
            "$http_host is not a variable of streams"
        );
    }
}
