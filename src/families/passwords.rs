//! Basic and digest auth.

use std::sync::Arc;

use super::reader::Reader;
use crate::base::attached::Attached;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::key::Key;
use crate::model::route::access::Password;
use crate::passwords::Users;
use crate::references::{Contents, Reference};
use crate::settings::table::auth::*;

/// Reads the password check and its users. One that is incomplete, or whose Secret is not usable, closes the Ingress.
pub fn read(reader: &mut Reader<'_>) -> Option<Arc<Password>> {
    let settings = reader.settings;
    let (is_basic, secret) = match (settings.get(&AUTH_TYPE), settings.get(&AUTH_SECRET)) {
        (Some(is_basic), Some(secret)) => (*is_basic, secret),
        (None, None) => return None,
        (None, Some(_)) => {
            reader.report(
                Severity::Closes,
                Code::Incomplete,
                &AUTH_SECRET,
                "there is no valid auth-type beside it",
                "set auth-type to basic or digest",
            );
            return None;
        }
        (Some(_), None) => {
            reader.report(
                Severity::Closes,
                Code::Incomplete,
                &AUTH_TYPE,
                "there is no valid auth-secret beside it",
                "name the Secret with the users",
            );
            return None;
        }
    };
    let name = if secret.contains('/') {
        secret.clone()
    } else {
        format!("{}/{secret}", reader.key.namespace)
    };
    let read = |contents: &Arc<Contents>| match settings.value(&AUTH_SECRET_TYPE) {
        "auth-map" => Ok(Users::from_map(
            contents
                .data
                .iter()
                .map(|(user, hash)| (user.as_str(), hash.as_slice())),
        )),
        _ => Ok(Users::from_file(contents.entry("auth")?)),
    };
    let users = reader.fetch_named(&AUTH_SECRET, &name, Reference::Secret, read)?;
    let realm = settings.value(&AUTH_REALM).replace(['"', '\\'], "");
    let locked_out = if users.is_empty() {
        Some("it has no user".into())
    } else if is_basic {
        let causes = users.unusable();
        causes
            .first()
            .map(|cause| format!("{} of its users can never sign in: {cause}", causes.len()))
    } else if users.has_realm(&realm) {
        None
    } else {
        Some(format!("it has no htdigest line for the realm {realm:?}"))
    };
    if let Some(cause) = locked_out {
        let diagnostic = Diagnostic::warning(
            Code::RefUnusable,
            reader.field(&AUTH_SECRET),
            format!("Secret {name}: {cause}"),
            "correct the Secret",
        );
        reader.findings.add(Diagnostic {
            about: Key::parse(&name).ok().map(|key| Reference::Secret(key).object()),
            ..diagnostic
        });
    }
    Some(Arc::new(Password {
        digest: !is_basic,
        realm,
        users: Arc::new(users),
        verified: Attached::default(),
    }))
}
