//! The store of the shared rate limits: the `ProxyConfig`'s address, with what its Secret holds.

use std::sync::Arc;

use crate::base::diagnostic::Diagnostic;
use crate::model::limit_store::LimitStore;
use crate::references::{Contents, Reference, Resolver, Unusable};
use crate::settings::Settings;
use crate::settings::table::limits::{RATE_LIMIT_STORE, RATE_LIMIT_STORE_SECRET};

pub fn store_secret(settings: Settings<'_>) -> Option<Reference> {
    settings.get(&RATE_LIMIT_STORE)?;
    settings.get(&RATE_LIMIT_STORE_SECRET).cloned().map(Reference::Secret)
}

/// `None` without a store, and while its Secret is being fetched.
pub fn read_store(settings: Settings<'_>, resolver: &dyn Resolver) -> Result<Option<Arc<LimitStore>>, Box<Diagnostic>> {
    let Some(address) = settings.get(&RATE_LIMIT_STORE) else {
        return Ok(None);
    };
    let bare = LimitStore {
        address: address.clone(),
        username: None,
        password: None,
        trust: None,
    };
    let Some(secret) = store_secret(settings) else {
        return Ok(Some(Arc::new(bare)));
    };
    let found = resolver
        .look_up(&secret)
        .read(&secret, |contents| with_secret(bare, contents).map(Arc::new));
    found.map_err(|problem| {
        let diagnostic = Diagnostic::warning(problem.code, "spec.rateLimitStoreSecret", problem.cause, problem.fix);
        Box::new(diagnostic.about(secret.object()))
    })
}

fn with_secret(bare: LimitStore, contents: &Contents) -> Result<LimitStore, Unusable> {
    // A Secret that is made from a file ends in a line break.
    let text = |name| {
        contents
            .entry(name)
            .ok()
            .map(|value| String::from_utf8_lossy(value).trim_end_matches(['\r', '\n']).to_owned())
    };
    let has_ca = contents.entry("ca.crt").is_ok();
    let (username, password) = (text("username"), text("password"));
    if password.is_none() && (username.is_some() || !has_ca) {
        return Err(Unusable::LacksKey("password"));
    }
    if has_ca && !bare.address.is_tls {
        return Err("it has a ca.crt, and rateLimitStore is not a rediss:// URL"
            .to_owned()
            .into());
    }
    let trust = if has_ca { Some(contents.trust_store()?) } else { None };
    Ok(LimitStore {
        username,
        password,
        trust,
        ..bare
    })
}
