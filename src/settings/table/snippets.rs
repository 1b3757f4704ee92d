//! Snippets of nginx's language.

use crate::settings::declaration::OnInvalid::Refuse;
use crate::settings::declaration::Risk::Critical;
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{DIRECTIVES, List, Snippet, TEXT, Text};

settings! {
    /// nginx directives for each of the Ingress's paths.
    CONFIGURATION_SNIPPET: Snippet = DIRECTIVES, key("configuration-snippet").annotation(Critical, Refuse).guard();
    /// nginx directives for the auth request.
    AUTH_SNIPPET: Snippet = DIRECTIVES, key("auth-snippet").annotation(Critical, Refuse).guard();
    /// nginx directives for the whole host. The oldest Ingress's annotation counts, and the field's follow it.
    SERVER_SNIPPET: Snippet = DIRECTIVES, key("server-snippet").annotation(Critical, Refuse).field("serverSnippet").guard();
    /// nginx directives for the http block, such as map, geo and limit_req_zone.
    HTTP_SNIPPET: Snippet = DIRECTIVES, key("http-snippet").field("httpSnippet").guard();
    /// nginx directives for every path, after its configuration-snippet.
    LOCATION_SNIPPET: Snippet = DIRECTIVES, key("location-snippet").field("locationSnippet").guard();
    /// nginx directives for the request to globalAuthURL.
    GLOBAL_AUTH_SNIPPET: Snippet = DIRECTIVES, key("global-auth-snippet").field("globalAuthSnippet").guard();
    /// The only directives that an Ingress's snippets may use; unset, all. A variable in the host of proxy_pass is
    /// allowed only where proxy_pass_variable_host is listed.
    ALLOWED_SNIPPET_DIRECTIVES: List<Text<String>> = List(TEXT),
        key("allowed-snippet-directives").field("allowedSnippetDirectives").not_in_config_map().guard();
}
