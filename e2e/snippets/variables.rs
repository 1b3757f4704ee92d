//! Variables, and the directives that make them.

use super::*;

#[test]
fn the_variables_of_nginx_and_ingress_nginx_have_their_values() {
    let pod = echoing();
    let expected = [
        ("$scheme://$host$request_uri", "http://app.example.com/a/../b%20c?x=1&y"),
        (
            "$uri $document_uri $is_args $args $query_string $arg_X",
            "/b c /b c ? x=1&y x=1&y 1",
        ),
        (
            "$request_method $server_protocol $server_name $http_host",
            "POST HTTP/1.1 app.example.com App.example.com:81",
        ),
        (
            "$remote_addr $remote_user $cookie_b $http_x_two_words $content_length",
            "127.0.0.2 ann 2 yes 4",
        ),
        (
            "$namespace $ingress_name $service_name $service_port $location_path",
            "app app web 80 /",
        ),
        (
            "$proxy_upstream_name $best_http_host $pass_access_scheme $req_id",
            "app-web-80 App.example.com:81 http id",
        ),
        (
            "$status $upstream_status $upstream_http_content_type $sent_http_content_type",
            "200 200 text/plain text/plain",
        ),
        ("${literal_dollar}a $proxy_add_x_forwarded_for", "$a 127.0.0.2"),
    ];
    let snippet: String = expected
        .iter()
        .map(|(text, _)| format!("add_header X-Value '{text}';"))
        .collect();
    let site = site_with(&pod, &[(LOCATION, &snippet)]);
    let request = site
        .request("http://App.example.com:81/a/../b%20c?x=1&y")
        .from("127.0.0.2")
        .post("body");
    let request = request
        .header("Cookie", "a=1; b=2")
        .header("X-Two-Words", "yes")
        .header("X-Request-ID", "id");
    let response = request.header("Authorization", "Basic YW5uOnB3").send();
    assert_eq!(response.header_values("x-value"), expected.map(|(_, value)| value));
}

#[test]
fn maps_and_geo_blocks_of_the_operator_serve_every_snippet() {
    let pod = echoing();
    let maps = r#"
        map $arg_plan $tier { default "no $arg_plan"; "" none; Gold high; ~^trial-(\d+)$ "low $1"; ~*^VIP top; }
        map $arg_plan $site { hostnames; *.example.org wild; .example.net both; www.example.* tail; }
        geo $zone { default far; 127.0.0.0/24 near; 127.0.0.2/32 second; }
        geo $arg_plan $given { ranges; 192.0.2.1-192.0.2.9 listed; }"#;
    let mut site = Site::serving(&[&pod])
        .spec(allowing(json!({"httpSnippet": maps})))
        .start();
    site.annotate(&[(LOCATION, "return 200 '$tier|$site|$given|$zone';")]);
    let expected = [
        ("/", "200 none|||near"),
        ("/?plan=gOLD", "200 high|||near"),
        ("/?plan=trial-7", "200 low 7|||near"),
        ("/?plan=vip.example.org", "200 top|wild||near"),
        ("/?plan=example.net", "200 no example.net|both||near"),
        ("/?plan=www.example.com", "200 no www.example.com|tail||near"),
        ("/?plan=192.0.2.9", "200 no 192.0.2.9||listed|near"),
    ];
    assert_answers(&site, &expected);
    assert_eq!(
        ["127.0.0.2", "127.0.1.1"].map(|client| site.request(APP).from(client).send().text()),
        ["none|||second", "none|||far"]
    );
}

#[test]
fn maps_that_refer_to_each_other_end() {
    let pod = echoing();
    let spec = json!({
        "httpSnippet": "map $b $a { default $b$b; } map $a $b { default $a$a; }",
        "locationSnippet": "set $c $a;",
    });
    let mut site = Site::serving(&[&pod]).start();
    site.configure(spec);
    assert_eq!(site.status(APP), 500);
}

#[test]
fn set_escape_uri_makes_a_value_safe_in_a_query() {
    let pod = echoing();
    let snippet = "set_escape_uri $next $request_uri; set $word 'a b'; set_escape_uri $word; return 200 '$next $word';";
    assert_eq!(
        answer(&site_with(&pod, &[(LOCATION, snippet)]), "/a-b_c.d~?e=%20&f"),
        "200 %2Fa-b_c.d~%3Fe%3D%2520%26f a%20b"
    );
}

#[test]
fn a_value_cannot_grow_without_limit() {
    let pod = echoing();
    let site = site_with(
        &pod,
        &[(LOCATION, &format!("set $a 12345678; {}", "set $a $a$a;".repeat(24)))],
    );
    assert_eq!(site.status(APP), 500);
}

#[test]
fn a_handshake_has_an_id_a_group_and_a_protocol() {
    let pod = echoing();
    let header = "proxy_set_header Seen '$proxy_port $ssl_alpn_protocol $ssl_curve $ssl_session_id';";
    let site = site_with(&pod, &[(SERVER, "ssl_ecdh_curve prime256v1;"), (LOCATION, header)]);
    let request = site.request(crate::support::SECURE_APP);
    let [one, other] = [(); 2].map(|()| crate::support::Http2::connect(&request));
    let [first, again, of_other] = [&one, &one, &other].map(|connection| {
        connection.send(&request);
        pod.last().header("seen").unwrap().to_owned()
    });
    assert_eq!(
        first.strip_prefix("80 h2 prime256v1 ").map(str::len),
        Some(64),
        "{first}"
    );
    assert!(first == again && first != of_other);
}

#[test]
fn a_log_line_has_a_body_that_fits_in_memory_and_a_map_over_an_upstream_header() {
    let pod = Backend::always(crate::support::Reply::ok("").header("X-Tier", "gold"));
    let spec = json!({
    "httpSnippet": "map $upstream_http_x_tier $tier { gold paid; } map $tier $price { paid 9; default 0; }",
    "logFormatUpstream": "$price $request_body $upstream_bytes_sent",
    });
    let site = Site::serving(&[&pod]).spec(spec).start();
    for (body, line) in [("a\n".to_owned(), r"9 a\x0A -"), ("a".repeat(20_000), "9 - -")] {
        site.request(APP).post(body).send();
        assert_eq!(site.next_stdout_line(), line);
    }
    site.wait_for_log(&["$upstream_bytes_sent is always empty"]);
}
