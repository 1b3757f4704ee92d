//! ModSecurity, FastCGI, GeoIP2 and the paths of Huawei CCE.

use super::{BASIC_CHARS, VARIABLE_CHARS};
use crate::settings::declaration::OnInvalid::{Close, Ignore, Refuse};
use crate::settings::declaration::Risk::{Critical, High, Low, Medium};
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{Bool, Snippet, TEXT, Text};

const RULES: Snippet = Snippet("ModSecurity directives");

settings! {
    /// Inspects requests with ModSecurity, which only detects until a snippet says SecRuleEngine On.
    ENABLE_MODSECURITY: Bool = Bool,
        key("enable-modsecurity").default("false").annotation(Low, Close).closes_when_empty().field("enableModsecurity").guard();
    /// Adds the OWASP Core Rule Set. False does not take away that of enableOWASPModsecurityCRS.
    ENABLE_OWASP_CORE_RULES: Bool = Bool, key("enable-owasp-core-rules").default("false").annotation(Low, Close).guard();
    /// Adds the OWASP Core Rule Set to the rules of enableModsecurity.
    ENABLE_OWASP_MODSECURITY_CRS: Bool = Bool,
        key("enable-owasp-modsecurity-crs").default("false").field("enableOWASPModsecurityCRS").guard();
    /// ModSecurity's rules and settings, in place of the base configuration. An Ingress's come before the global ones.
    MODSECURITY_SNIPPET: Snippet = RULES,
        key("modsecurity-snippet").annotation(Critical, Close).field("modsecuritySnippet").guard();
    /// The request's unique_id in ModSecurity's messages, such as $request_id.
    MODSECURITY_TRANSACTION_ID: Text<String> = TEXT,
        key("modsecurity-transaction-id").annotation(High, Ignore).check(VARIABLE_CHARS);

    /// The file name that $fastcgi_script_name gets after a final slash.
    FASTCGI_INDEX: Text<String> = TEXT, key("fastcgi-index").annotation(Medium, Refuse).check(r"[\w.-]+");
    /// A ConfigMap of the Ingress's namespace with more FastCGI parameters, such as SCRIPT_FILENAME.
    FASTCGI_PARAMS_CONFIGMAP: Text<String> = TEXT,
        key("fastcgi-params-configmap").annotation(Medium, Refuse).check(BASIC_CHARS);

    /// Defines the $geoip2_* variables of the databases in --maxmind-edition-ids.
    USE_GEOIP2: Bool = Bool, key("use-geoip2").default("false").field("useGeoIP2");

    /// Lets the annotation kubernetes.io/ingress.property of Huawei CCE say how ImplementationSpecific paths match.
    ENABLE_CCE_MATCH_MODES: Bool = Bool,
        key("enable-cce-match-modes").default("false").route_field("enableCCEMatchModes").not_in_config_map();
}
