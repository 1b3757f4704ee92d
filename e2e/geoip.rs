//! The GeoIP2 variables, from databases that the tests write.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// MaxMind's encoding of a value, for sizes under 29.
fn encoded(value: &Value) -> Vec<u8> {
    let sized = |kind: u8, size: usize, rest: Vec<u8>| match kind {
        ..8 => [vec![kind << 5 | size as u8], rest].concat(),
        _ => [vec![size as u8, kind - 7], rest].concat(),
    };
    match value {
        Value::String(text) => sized(2, text.len(), text.clone().into()),
        Value::Number(number) if number.is_f64() => sized(3, 8, number.as_f64().unwrap().to_be_bytes().into()),
        Value::Number(number) => sized(6, 4, (number.as_u64().unwrap() as u32).to_be_bytes().into()),
        Value::Bool(is_so) => sized(14, usize::from(*is_so), Vec::new()),
        Value::Array(items) => sized(11, items.len(), items.iter().flat_map(encoded).collect()),
        Value::Object(map) => sized(
            7,
            map.len(),
            map.iter()
                .flat_map(|(key, it)| [encoded(&json!(key)), encoded(it)].concat())
                .collect(),
        ),
        Value::Null => unreachable!(),
    }
}

/// Its one node gives the record to the addresses from 128.0.0.0 on, and nothing to the others.
fn write_database(folder: &Path, edition: &str, record: Value) {
    let short = |key: &str, value: u8| [encoded(&json!(key)), vec![5 << 5 | 1, value]].concat();
    let others = json!({"node_count": 1, "database_type": "Test", "languages": [], "description": {}});
    let metadata = [
        vec![7 << 5 | 9],
        encoded(&others)[1..].into(),
        short("record_size", 24),
        short("ip_version", 4),
        short("binary_format_major_version", 2),
        short("binary_format_minor_version", 0),
        [encoded(&json!("build_epoch")), vec![1, 2, 1]].concat(),
    ];
    let file = [
        &[0, 0, 1, 0, 0, 17][..],
        &[0; 16],
        &encoded(&record),
        b"\xab\xcd\xefMaxMind.com",
        &metadata.concat(),
    ];
    fs::write(folder.join("draft"), file.concat()).unwrap();
    fs::rename(folder.join("draft"), folder.join(format!("{edition}.mmdb"))).unwrap();
}

fn start(pod: &Backend, folder: &Path, editions: &str, mut spec: Value) -> Site {
    for field in ["useGeoIP2", "useForwardedHeaders", "allowSnippetAnnotations"] {
        spec[field] = true.into();
    }
    spec["proxyRealIPCIDR"] = json!(["127.0.0.0/8"]);
    let site = Site::serving(&[pod]).with(Ingress::new("other")).spec(spec);
    site.flag(format!("--geoip-dir={}", folder.display()))
        .flag(format!("--maxmind-edition-ids={editions}"))
        .start()
}

fn from(site: &Site, address: &str) -> Request {
    site.request(APP).header("X-Forwarded-For", address)
}

#[test]
fn the_variables_reach_headers_and_the_log() {
    let (pod, folder) = (Backend::named("web"), TempDir::new().unwrap());
    let city = json!({"country": {"iso_code": "SE"}, "city": {"names": {"en": "Linköping"}},
                      "location": {"latitude": 58.4167}, "subdivisions": [{"iso_code": "E"}]});
    write_database(folder.path(), "GeoLite2-City", city);
    write_database(
        folder.path(),
        "GeoLite2-ASN",
        json!({"autonomous_system_number": 64500}),
    );
    write_database(folder.path(), "GeoIP2-Anonymous-IP", json!({"is_tor_exit_node": true}));
    let all = "$geoip2_city_country_code|$geoip2_latitude|$geoip2_region_code|$geoip2_subregion_code|$geoip2_asn|\
               $geoip2_is_tor_exit_node";
    let spec = json!({"useGeoIP2": true, "proxySetHeaders": {"X-Place": all}, "logFormatEscapeJSON": true,
                      "httpSnippet": "map $geoip2_city_country_code $market { SE nordic; default none; }",
                      "logFormatUpstream": "$geoip2_city $market"});
    let site = start(
        &pod,
        folder.path(),
        "GeoLite2-City,GeoLite2-ASN,GeoIP2-Anonymous-IP",
        spec,
    );
    for (address, place) in [
        ("192.0.2.1", "SE|58.41670|E||64500|1"),
        ("10.0.0.1", "|||||0"),
        ("2001:db8::1", "|||||0"),
    ] {
        assert_eq!(from(&site, address).status(), 200);
        assert_eq!(pod.last().header("X-Place"), Some(place));
    }
    assert_eq!(site.wait_for_stdout(&["Linköping"]), "Linköping nordic");
}

#[test]
fn a_block_by_country_follows_the_file_and_never_fails_open() {
    let (pod, folder) = (Backend::named("web"), TempDir::new().unwrap());
    let mut site = start(&pod, folder.path(), "GeoLite2-Country", json!({}));
    site.annotate(&[(
        "configuration-snippet",
        "if ($geoip2_country_code = SE) { return 403; }",
    )]);
    let status = || from(&site, "192.0.2.1").status();
    assert_eq!([status(), site.status("http://other.example.com/")], [503, 200]);
    site.wait_for_log(&["spec.useGeoIP2", "GeoLite2-Country.mmdb cannot be read"]);

    for (country, expected) in [("NO", 200), ("SE", 403)] {
        write_database(
            folder.path(),
            "GeoLite2-Country",
            json!({"country": {"iso_code": country}}),
        );
        wait_until("the file is read", || status() == expected);
    }
    fs::write(folder.path().join("GeoLite2-Country.mmdb"), "cut short").unwrap();
    site.wait_for_log(&["spec.useGeoIP2", "the version before stays in use"]);
    assert_eq!([status(), from(&site, "10.0.0.1").status()], [403, 200]);

    site.annotate(&[("configuration-snippet", "if ($geoip2_asn = 1) { return 403; }")]);
    site.wait_for_log(&["app/app", "$geoip2_asn", "--maxmind-edition-ids"]);
}
