//! What Ingresses may ask for, and settings of the controller as a whole.

use crate::base::key::Key;
use crate::settings::declaration::{Risk, key, settings};
use crate::settings::kinds::{Bool, List, OBJECT, TEXT, Text};
use crate::settings::units::{Size, Time};

const RISK: Text<Risk> = Text::new("Low, Medium, High or Critical", |text| {
    let all = [Risk::Low, Risk::Medium, Risk::High, Risk::Critical];
    all.into_iter()
        .find(|risk| format!("{risk:?}").eq_ignore_ascii_case(text))
        .ok_or(format!("{text:?} is not a risk level"))
})
.matching("^(?i)(low|medium|high|critical)$");

settings! {
    /// Refuses an Ingress that has more than letters, digits and ._-/ in a Prefix or Exact path.
    STRICT_VALIDATE_PATH_TYPE: Bool = Bool, key("strict-validate-path-type").default("true").field("strictValidatePathType");
    /// Lets annotations name Secrets and ConfigMaps of other namespaces.
    ALLOW_CROSS_NAMESPACE_RESOURCES: Bool = Bool,
        key("allow-cross-namespace-resources").default("false").field("allowCrossNamespaceResources");
    /// Lets Ingresses have snippet annotations. While false, an Ingress that has one is refused.
    ALLOW_SNIPPET_ANNOTATIONS: Bool = Bool, key("allow-snippet-annotations").default("false").field("allowSnippetAnnotations");
    /// Refuses an Ingress with a riskier annotation. Unset, it is Critical when snippets are allowed, else High.
    ANNOTATIONS_RISK_LEVEL: Text<Risk> = RISK,
        key("annotations-risk-level").nginx_default("High").field("annotationsRiskLevel").guard();
    /// Refuses an Ingress that has one of these in the value of an annotation.
    ANNOTATION_VALUE_WORD_BLOCKLIST: List<Text<String>> = List(TEXT),
        key("annotation-value-word-blocklist").field("annotationValueWordBlocklist").guard();
    /// The TLS Secret, as namespace/name, for hosts without a certificate. Unset, a self-signed one is made.
    DEFAULT_SSL_CERTIFICATE: Text<Key> = OBJECT,
        key("default-ssl-certificate").field("defaultSSLCertificate").not_in_config_map();
    /// Longest wait for requests to finish at shutdown.
    WORKER_SHUTDOWN_TIMEOUT: Time = Time, key("worker-shutdown-timeout").default("240s").field("workerShutdownTimeout");
    /// The memory that all requests and connections together may hold, at least 16Mi. Unset, it is half of the container's memory limit, or 512Mi without one.
    MEMORY_BUDGET: Size = Size, key("memory-budget").field("memoryBudget").not_in_config_map();
    /// The disk that all buffered bodies together may take in --spill-dir. With 0, what outgrows memory is streamed.
    SPILL_BUDGET: Size = Size, key("spill-budget").default("1g").field("spillBudget").not_in_config_map();
}
