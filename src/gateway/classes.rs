//! GatewayClasses: their parameters, and the features that they report.

use super::api::gateways::ClassSpec;
use super::api::status::Feature;
use super::standing::Fault;
use crate::base::diagnostic::Code;
use crate::base::object::ObjectRef;
use crate::settings::crd::{GROUP, KIND};

pub const USUAL_CONTROLLER: &str = "tidegate.dev/gateway";
/// The class of the manifests. Files may use it without having it.
pub const USUAL_CLASS: &str = "tidegate";
const PARAMETERS: &str = "spec.parametersRef";

/// Every core and extended feature of the standard channel, sorted as the specification asks.
#[rustfmt::skip]
const FEATURES: &[&str] = &[
    "BackendTLSPolicy", "BackendTLSPolicySANValidation", "GRPCRoute", "GRPCRouteNamedRouteRule",
    "GRPCRouteRequestHeaderModifier", "Gateway", "GatewayAddressEmpty", "GatewayBackendClientCertificate",
    "GatewayFrontendClientCertificateValidation", "GatewayFrontendClientCertificateValidationInsecureFallback",
    "GatewayHTTPListenerIsolation", "GatewayHTTPSListenerDetectMisdirectedRequests", "GatewayInfrastructure",
    "GatewayPort8080", "GatewayRouteHostnameIntersectionPrecedence", "GatewayStaticAddresses", "HTTPRoute",
    "HTTPRoute303RedirectStatusCode", "HTTPRoute307RedirectStatusCode", "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C", "HTTPRouteBackendProtocolWebSocket", "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout", "HTTPRouteBackendURLRewrite", "HTTPRouteCORS", "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite", "HTTPRouteMethodMatching", "HTTPRouteNamedRouteRule", "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect", "HTTPRoutePathRewrite", "HTTPRoutePortRedirect", "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestMirror", "HTTPRouteRequestMultipleMirrors", "HTTPRouteRequestPercentageMirror",
    "HTTPRouteRequestTimeout", "HTTPRouteResponseHeaderModification", "HTTPRouteRetryCodes",
    "HTTPRouteRetryConnectionError", "HTTPRouteSchemeRedirect", "ListenerSet", "ReferenceGrant", "TCPRoute",
    "TLSRoute", "TLSRouteModeMixed", "TLSRouteModeTerminate", "UDPRoute",
];

pub fn features() -> Vec<Feature> {
    FEATURES
        .iter()
        .map(|name| Feature::Named { name: (*name).into() })
        .collect()
}

/// The name of the `ProxyConfig` that a class names, if it names anything.
pub fn config_name(spec: &ClassSpec) -> Result<Option<&String>, Fault> {
    match &spec.parameters_ref {
        None => Ok(None),
        Some(named) if named.kind.as_deref() == Some(KIND) && named.group.as_deref() == Some(GROUP) => {
            Ok(Some(&named.name))
        }
        Some(named) => {
            let cause = format!("a {} is not supported here", named.kind_text());
            let fix = format!("name a {KIND} of the group {GROUP}");
            Err(Fault::new(
                "InvalidParameters",
                Code::Unsupported,
                PARAMETERS,
                cause,
                fix,
            ))
        }
    }
}

pub fn missing_config(name: &str) -> Fault {
    let cause = format!("the ProxyConfig {name} is missing or was never accepted");
    let mut fault = Fault::new(
        "InvalidParameters",
        Code::RefNotFound,
        PARAMETERS,
        cause,
        "create or correct it",
    );
    fault.diagnostic.about = Some(ObjectRef::proxy_config(name));
    fault
}
