//! A generated host, as Ingresses and as the `server` block that ingress-nginx would render from them.

use std::fmt;
use std::net::SocketAddr;

use super::grammar::Grammar;
use crate::support::Ingress;

const ALLOWED: &str = "127.0.0.0/24";

/// What `nginx.tmpl` says in each location, less its Lua.
pub const PROXYING: &str = r#"
    proxy_set_header Host $http_host;
    proxy_set_header Connection "";
    proxy_set_header X-Request-ID $http_x_request_id;
    proxy_set_header X-Real-IP $remote_addr;
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Forwarded-Host $http_host;
    proxy_set_header X-Forwarded-Port $server_port;
    proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header X-Forwarded-Scheme $scheme;
    proxy_set_header X-Scheme $scheme;
    proxy_set_header X-Original-Forwarded-For $http_x_forwarded_for;
    proxy_buffering off;
    proxy_http_version 1.1;
    proxy_cookie_domain off;
    proxy_cookie_path off;
    proxy_redirect off;"#;

/// What it says in the location that `auth-url` makes.
const ASKING: &str = r#"
    internal;
    proxy_intercept_errors off;
    proxy_pass_request_body off;
    proxy_set_header Content-Length "";
    proxy_set_header X-Forwarded-Proto "";
    proxy_set_header X-Request-ID $http_x_request_id;
    proxy_set_header Host 127.0.0.1;
    proxy_set_header X-Original-URL $scheme://$http_host$request_uri;
    proxy_set_header X-Original-Method $request_method;
    proxy_set_header X-Sent-From "nginx-ingress-controller";
    proxy_set_header X-Real-IP $remote_addr;
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Auth-Request-Redirect $request_uri;
    proxy_http_version 1.1;"#;

pub struct Host {
    pub name: String,
    server_snippet: String,
    routes: Vec<Route>,
    auth_url: String,
}

struct Route {
    path: &'static str,
    service: &'static str,
    snippet: String,
    has_allowlist: bool,
    auth_snippet: Option<String>,
}

impl Host {
    pub fn generate(name: String, grammar: &mut Grammar, outside: SocketAddr) -> Self {
        // In nginx, reading a map that has a pattern overwrites `$1` and `$2`. A host uses one or the other.
        let swaps = if grammar.random.u8(..4) == 0 {
            [("$1", "1"), ("$2", "2")]
        } else {
            [("$mapped", "$site"), ("$pair", "$zone")]
        };
        let finish = |text: String| {
            let text = swaps.iter().fold(text, |text, (from, to)| text.replace(from, to));
            declare_variables(text.replace("OUTSIDE", &outside.to_string()))
        };
        let mut routes = vec![
            ("/", "web", "root-configuration-snippet"),
            ("/api", "api", "configuration-snippet"),
        ];
        routes.truncate(grammar.random.usize(1..=2));
        let route = |(path, service, section)| Route {
            path,
            service,
            snippet: finish(grammar.one(section)),
            has_allowlist: grammar.random.u8(..10) == 0,
            auth_snippet: (grammar.random.u8(..10) == 0)
                .then(|| finish(grammar.one("auth-snippet").replace("$uri", "$request_uri"))),
        };
        let mut routes: Vec<_> = routes.into_iter().map(route).collect();
        // A location takes only one `auth_request`.
        for route in routes.iter_mut().filter(|route| route.snippet.contains("auth_request")) {
            route.auth_snippet = None;
        }
        // nginx would run the host's script on the auth request too, which `docs/snippets.md` lists as a difference.
        let has_auth_url = routes.iter().any(|route| route.auth_snippet.is_some());
        let mut server_snippet = grammar.one(if has_auth_url { "locations" } else { "server-snippet" });
        // The same holds for its error pages, and for those of a route that the auth request would fall to.
        if routes.iter().any(|route| route.snippet.contains("auth_request")) || server_snippet.contains("auth_request")
        {
            server_snippet = format!("{} {}", grammar.one("locations"), grammar.one("auth-location"));
        }
        if routes
            .iter()
            .map(|route| &route.snippet)
            .chain([&server_snippet])
            .any(|text| text.contains("@named"))
        {
            server_snippet += &format!(" {}", grammar.one("named"));
        }
        Self {
            name,
            server_snippet: finish(server_snippet),
            routes,
            auth_url: format!("http://{outside}/verify"),
        }
    }

    /// nginx announces the body to an auth server and then withholds it, unless the location says otherwise.
    pub fn takes_bodies(&self) -> bool {
        !self.to_string().contains("auth_request")
    }

    pub fn ingresses(&self) -> impl Iterator<Item = Ingress> {
        self.routes.iter().map(|route| {
            let annotations = [
                ("configuration-snippet", Some(route.snippet.as_str())),
                (
                    "server-snippet",
                    (route.path == "/").then_some(self.server_snippet.as_str()),
                ),
                ("allowlist-source-range", route.has_allowlist.then_some(ALLOWED)),
                ("auth-url", route.auth_snippet.as_ref().map(|_| self.auth_url.as_str())),
                ("auth-snippet", route.auth_snippet.as_deref()),
            ];
            let ingress = Ingress::new(&format!("{}.{}", route.service, self.name)).host(&self.name);
            let given = annotations.into_iter().filter_map(|(key, text)| Some((key, text?)));
            given
                .filter(|(_, text)| !text.trim().is_empty())
                .fold(ingress, |ingress, (key, text)| ingress.annotation(key, text))
                .paths(&[(route.path, "Prefix", route.service)])
        })
    }

    pub fn server_block(&self, listen: SocketAddr) -> String {
        let mut text = format!(
            "server {{ listen {listen}; server_name {};\n{}\n",
            self.name, self.server_snippet
        );
        for Route {
            path,
            service,
            snippet,
            has_allowlist,
            auth_snippet,
        } in self.routes.iter().rev()
        {
            let mut guards = if *has_allowlist {
                format!("allow {ALLOWED}; deny all;")
            } else {
                String::new()
            };
            if let Some(auth_snippet) = auth_snippet {
                let (location, url) = (format!("/_external-auth-{service}"), &self.auth_url);
                text += &format!(
                    "location = {location} {{ {ASKING}\n{auth_snippet}\nset $target {url}; proxy_pass $target; }}\n"
                );
                guards += &format!(
                    "auth_request {location}; auth_request_set $auth_cookie $upstream_http_set_cookie; \
                     add_header Set-Cookie $auth_cookie;"
                );
            }
            let matchers = if *path == "/" {
                vec!["/".into()]
            } else {
                vec![format!("{path}/"), format!("= {path}")]
            };
            for matcher in matchers {
                text +=
                    &format!("location {matcher} {{ {guards}{PROXYING}\n{snippet}\nproxy_pass http://{service}; }}\n");
            }
        }
        text + "}\n"
    }
}

/// A variable that is set nowhere is an error. These come last, so that they change little.
fn declare_variables(mut snippet: String) -> String {
    for name in ["a", "b", "n"] {
        let mut uses = snippet
            .split('$')
            .skip(1)
            .filter_map(|rest| rest.trim_start_matches('{').strip_prefix(name));
        if uses.any(|rest| !rest.starts_with(char::is_alphabetic)) {
            snippet += &format!(" set ${name} \"${name}\";");
        }
    }
    snippet
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  server-snippet: {}", self.server_snippet)?;
        for route in &self.routes {
            let allowlist = if route.has_allowlist {
                " (with an allowlist)"
            } else {
                ""
            };
            writeln!(f, "  {}{allowlist}: {}", route.path, route.snippet)?;
            route
                .auth_snippet
                .iter()
                .try_for_each(|snippet| writeln!(f, "    auth-snippet: {snippet}"))?;
        }
        Ok(())
    }
}
