//! Basic and digest auth.

use std::sync::Arc;

use super::reader::Reader;
use super::references::{Contents, Reference};
use crate::model::access::Password;
use crate::model::attached::Attached;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::passwords::Users;
use crate::settings::table::auth::*;

pub fn read(reader: &mut Reader<'_>) -> Option<Arc<Password>> {
    let settings = reader.settings;
    let (is_basic, secret) = match (settings.get(&AUTH_TYPE), settings.get(&AUTH_SECRET)) {
        (Some(is_basic), Some(secret)) => (*is_basic, secret),
        (None, None) => return None,
        (None, Some(_)) => {
            reader.report(
                Severity::Closes,
                &AUTH_SECRET,
                "there is no valid auth-type beside it",
                "set auth-type to basic or digest",
            );
            return None;
        }
        (Some(_), None) => {
            reader.report(
                Severity::Closes,
                &AUTH_TYPE,
                "there is no valid auth-secret beside it",
                "name the Secret with the users",
            );
            return None;
        }
    };
    let name = if secret.contains('/') { secret.clone() } else { format!("{}/{secret}", reader.key.namespace) };
    let read = |contents: &Arc<Contents>| match settings.value(&AUTH_SECRET_TYPE) {
        "auth-map" => Ok(Users::from_map(contents.data.iter().map(|(user, hash)| (user.as_str(), hash.as_slice())))),
        _ => Ok(Users::from_file(contents.entry("auth")?)),
    };
    let users = reader.fetch_named(&AUTH_SECRET, &name, Reference::Secret, read)?;
    let realm = settings.value(&AUTH_REALM).replace(['"', '\\'], "");
    let locked_out = match is_basic {
        _ if users.is_empty() => Some("it has no user".into()),
        true => users
            .unusable()
            .first()
            .map(|cause| format!("{} of its users can never sign in: {cause}", users.unusable().len())),
        false => (!users.has_realm(&realm)).then(|| format!("it has no htdigest line for the realm {realm:?}")),
    };
    if let Some(cause) = locked_out {
        let diagnostic =
            Diagnostic::warning(reader.subject(&AUTH_SECRET), format!("Secret {name}: {cause}"), "correct the Secret");
        reader.findings.add(diagnostic.about_reference());
    }
    Some(Arc::new(Password { digest: !is_basic, realm, users: Arc::new(users), verified: Attached::default() }))
}
