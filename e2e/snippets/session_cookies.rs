//! An auth server's cookies, and the Lua that oauth2-proxy's users have for them.

use super::*;
use crate::support::Reply;

const COOKIES: [&str; 3] = [
    "s_0=a; Expires=Thu, 01 Jan 2099 00:00:00 GMT",
    "s_1=b; Path=/",
    "s_2=c; Path=/",
];
const READS: &str = "auth_request_set $one $upstream_cookie_s_1; auth_request_set $two $upstream_cookie_s_2;";
const PART: &str = r#"if ngx.var.one ~= "" then
    ngx.header["Set-Cookie"] = "s_1=" .. ngx.var.one .. ngx.var.auth_cookie:match("(; .*)")
end"#;

fn auth_server() -> Backend {
    Backend::replying(|request| {
        let status = if request.header("cookie").is_some() { 401 } else { 202 };
        COOKIES.iter().fold(Reply::status(status), |reply, cookie| {
            reply.header("Set-Cookie", cookie)
        })
    })
}

#[test]
fn each_cookie_is_a_header_of_its_own_on_the_way_to_sign_in_too() {
    let (pod, auth) = (echoing(), auth_server());
    let url = format!("http://{}/", auth.address);
    let site = site_with(&pod, &[("auth-url", &url), ("auth-signin", "https://sso.example.com/")]);
    for (request, status) in [
        (site.request(APP), 200),
        (site.request(APP).header("Cookie", "old"), 302),
    ] {
        let response = request.send();
        assert_eq!(
            (response.status(), response.header_values("set-cookie")),
            (status, COOKIES.into())
        );
    }
}

#[test]
fn only_the_block_that_passes_on_parts_of_a_cookie_is_recognised() {
    let (pod, auth) = (echoing(), auth_server());
    let (mut site, url) = (site_with(&pod, &[]), format!("http://{}/", auth.address));
    let second = PART.replace("one", "two").replace("s_1", "s_2");
    for (lua, status) in [
        (PART.to_owned(), 200),
        (format!("-- The parts:\n{PART};\n{second} -- no more\n"), 200),
        (PART.replace('"', "'").replace(" .. ", "..").replace(" ~= ", "~="), 200),
        (PART.replace("s_1", "name_1"), 200),
        (PART.replace("; .*", "; Path=.*"), 200),
        (format!("{PART} ngx.exit(403)"), 503),
        (format!("--[[ no more ]] ngx.exit(403)\n{PART}"), 503),
        (PART.replace("Set-Cookie", "X-Token"), 503),
        (PART.replace("one", "http_cookie"), 503),
        (PART.replacen("one", "two", 1), 503),
        (PART.replace("auth_cookie", "args"), 503),
    ] {
        site.annotate(&[
            ("auth-url", &url),
            (LOCATION, &format!("{READS} access_by_lua_block {{ {lua} }}")),
        ]);
        let response = site.get(APP);
        assert_eq!(response.status(), status, "{lua}");
        assert_eq!(response.header_values("set-cookie") == COOKIES, status == 200, "{lua}");
    }
    site.wait_for_log(&["s_1", "not as name_1"]);
}
