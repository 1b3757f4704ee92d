//! The annotations of an Ingress, as standard filters where those mean the same, and as a RoutePolicy otherwise.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::objects::{Object, Writer};
use super::source::Source;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::gateway::listeners::check_hostname;
use crate::gateway::policy::groups::{are_rivals, is_host_wide};
use crate::gateway::policy::reading::NAMING;
use crate::ingress::annotations::nginx_default_for;
use crate::ingress::parsed::ParsedIngress;
use crate::settings::{crd, policy, table};

/// The annotations that a policy has only under their newer names.
const OLDER_NAMES: [(&str, &str); 3] = [
    ("whitelist-source-range", "allowlist-source-range"),
    ("limit-whitelist", "limit-allowlist"),
    ("enable-opentracing", "enable-opentelemetry"),
];
/// Beside one of these, a rewrite is more than a change of what the backend gets.
const SEEING_REWRITES: [&str; 4] = [
    "configuration-snippet",
    "server-snippet",
    "x-forwarded-prefix",
    "backend-protocol",
];

/// The values of a policy, by the keys of their annotations.
type Fields = BTreeMap<&'static str, Json>;

/// What every rule of an Ingress does to its requests.
#[derive(Default)]
pub struct Treatment {
    policy: Option<String>,
    hostname: Option<String>,
    path: Option<String>,
}

impl Treatment {
    /// The filters of the rule for a path. The policy is one of them, so that the rule fails while it is missing.
    pub fn filters(&self, path: &str) -> Vec<Json> {
        let extension = |name| json!({"type": "ExtensionRef", "extensionRef": {"group": crd::GROUP, "kind": policy::KIND, "name": name}});
        let mut filters = Vec::from_iter(self.policy.iter().map(extension));
        let mut rewrite = Json::Null;
        if let Some(hostname) = &self.hostname {
            rewrite["hostname"] = hostname.as_str().into();
        }
        if let Some(target) = self.path.as_ref().filter(|target| *target != path) {
            rewrite["path"] = json!({"type": "ReplaceFullPath", "replaceFullPath": target});
        }
        if !rewrite.is_null() {
            filters.push(json!({"type": "URLRewrite", "urlRewrite": rewrite}));
        }
        filters
    }

    /// Takes the fields that `URLRewrite` can stand for.
    fn take_standard(fields: &mut Fields) -> Self {
        let has_variables = fields.values().any(|value| value.to_string().contains('$'));
        if has_variables || SEEING_REWRITES.iter().any(|key| fields.contains_key(key)) {
            return Self::default();
        }
        let mut take = |key, fits: fn(&str) -> bool| {
            let text = fields.get(key)?.as_str().filter(|text| fits(text))?.to_owned();
            fields.remove(key).map(|_| text)
        };
        Self {
            policy: None,
            hostname: take("upstream-vhost", |name| {
                !name.contains('*') && check_hostname(name, "").is_ok()
            }),
            path: take("rewrite-target", |path| {
                let is_plain = path
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"/_-.".contains(&byte));
                is_plain && path.starts_with('/') && !path.contains("//") && !path.contains("/.")
            }),
        }
    }
}

impl Writer<'_> {
    /// Writes the policy of an Ingress on one host, if it needs one. That also has what the host's other Ingresses say of
    /// the whole host.
    pub fn write_policy(
        &self,
        source: &Source,
        ingress: &ParsedIngress,
        objects: &mut Vec<Object>,
    ) -> Result<Treatment, String> {
        let mut fields = self.fields_of(ingress)?;
        // The default backend for all hosts never redirects to HTTPS.
        if ingress.rules.catch_all_backend().is_some() {
            fields.remove("force-ssl-redirect");
            fields.insert("ssl-redirect", false.into());
        }
        let own_count = fields.len();
        for other in source.members().filter(|other| other.key != ingress.key) {
            inherit(&mut fields, self.host_wide_fields_of(other)?, ingress, other)?;
        }
        let name = if fields.len() == own_count && !self.earlier.is_of_another_host(Kind::RoutePolicy, ingress, source)
        {
            ingress.key.name.clone()
        } else {
            format!("{}.{}", ingress.key.name, source.label())
        };
        let treatment = Treatment::take_standard(&mut fields);
        if fields.is_empty() {
            return Ok(treatment);
        }
        let namespace = &ingress.key.namespace;
        for (setting, kind) in NAMING {
            let named = fields
                .get(setting.declaration.key)
                .and_then(|name| name.as_str()?.split_once('/'));
            let target = named.map(|(namespace, name)| ObjectRef::new(kind, &Key::new(namespace, name)));
            objects.extend(target.and_then(|target| Object::grant(Kind::RoutePolicy, namespace, &target)));
        }
        let named = |(key, value)| Some((policy::field_of(key)?.name.clone(), value));
        let spec = Json::Object(fields.into_iter().filter_map(named).collect());
        objects.push(Object::new(Kind::RoutePolicy, &Key::new(namespace, &name), spec));
        Ok(Treatment {
            policy: Some(name),
            ..treatment
        })
    }

    fn fields_of(&self, ingress: &ParsedIngress) -> Result<Fields, String> {
        self.fields_among(ingress, |_| true)
    }

    fn host_wide_fields_of(&self, ingress: &ParsedIngress) -> Result<Fields, String> {
        self.fields_among(ingress, is_host_wide)
    }

    /// The valid annotations that a policy has a field for. The others are said by the routes.
    fn fields_among(&self, ingress: &ParsedIngress, is_wanted: fn(&str) -> bool) -> Result<Fields, String> {
        let (mut fields, valid) = (Fields::new(), ingress.settings().annotations);
        for key in valid.keys().filter(|key| is_wanted(key)) {
            let newer = OLDER_NAMES
                .iter()
                .find(|(older, _)| *older == key)
                .map(|(_, newer)| *newer);
            let field = policy::field_of(newer.unwrap_or(key)).filter(|_| newer.is_none_or(|newer| !valid.has(newer)));
            let document = self.world.document(Kind::Ingress, &ingress.key);
            let Some((field, (_, text))) = field.zip(document.and_then(|each| self.world.annotation(each, key))) else {
                continue;
            };
            let value = field
                .entry
                .to_field(nginx_default_for(field.entry, text).unwrap_or(text));
            fields.insert(
                field.key(),
                value.map_err(|cause| format!("{key} of Ingress {}: {cause}", ingress.key))?,
            );
        }
        // Without its Secret the rest of this group has no effect, and must not look like a setting of the host.
        let secret = table::tls::AUTH_TLS_SECRET.declaration.key;
        fields.retain(|key, _| valid.has(secret) || !are_rivals(key, secret));
        Ok(fields)
    }
}

/// Adds what `other` says of the whole host. Only if they agree is it the same whichever of the two is deleted first.
fn inherit(fields: &mut Fields, of_other: Fields, own: &ParsedIngress, other: &ParsedIngress) -> Result<(), String> {
    for key in of_other.keys() {
        let [ours, theirs] =
            [&*fields, &of_other].map(|all| Vec::from_iter(all.iter().filter(|(each, _)| are_rivals(each, key))));
        if !ours.is_empty() && ours != theirs {
            return Err(format!(
                "its Ingresses disagree on {key}, which holds for the whole host; see Ingress {}",
                other.key
            ));
        }
        if own.key.namespace != other.key.namespace {
            return Err(format!(
                "{key} of Ingress {} holds for the Ingress {} of another namespace too",
                other.key, own.key
            ));
        }
    }
    fields.extend(of_other);
    Ok(())
}
