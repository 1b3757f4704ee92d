//! The limit and access phases, with nginx's order and its `satisfy`.

use http::{HeaderName, header};

use super::effects::Effects;
use super::exchange::Exchange;
use super::external_auth;
use super::local_reply::LocalReply;
use super::trail::Decision;
use super::variables::with_dashes;
use crate::base::headers::header_value;
use crate::model::reason::Reason;
use crate::model::route::Route;
use crate::model::route::access::{Access, Password, SharedLimit, SharedRule, Zone};
use crate::script::variable::Builtin;

/// The checks that `satisfy` combines, in the order in which they run.
#[derive(Clone, Copy)]
enum Check {
    Address,
    Password,
    AuthServer,
}

enum Outcome {
    Passed,
    /// The route does not have the check, or none of its rules speaks of this client.
    Undecided,
}

/// Runs every limit and guard of the route.
pub async fn check(effects: &mut impl Effects, route: &Route) -> Result<(), LocalReply> {
    let access = &route.access;
    effects
        .exchange()
        .record(|exchange| Decision::Guarding(exchange.owner().cloned()));
    let has_only_addresses = route.limits.is_empty()
        && access.password.is_none()
        && access.external.is_none()
        && access.reserved_headers.is_empty();
    if has_only_addresses {
        // Most routes take this way, which needs no allocation for a future.
        check_blocked(effects.exchange(), access)?;
        check_address(effects.exchange(), access)?;
    } else {
        let outcome = Box::pin(check_all(effects, route)).await;
        remove_reserved(effects.exchange(), &access.reserved_headers);
        outcome?;
    }
    if effects.exchange().skips_client_certificate() {
        return Err(Reason::ClientCertificateSkipped.into());
    }
    Ok(())
}

async fn check_all(effects: &mut impl Effects, route: &Route) -> Result<(), LocalReply> {
    // A request is counted once, however often it is redirected internally.
    if !route.limits.is_empty() && !effects.exchange().was_counted {
        effects.exchange().was_counted = true;
        effects.count(&route.limits).await?;
    }
    check_blocked(effects.exchange(), &route.access)?;
    satisfy(effects, &route.access).await
}

/// Every check must pass, or under `satisfy: any` one of them.
async fn satisfy(effects: &mut impl Effects, access: &Access) -> Result<(), LocalReply> {
    let mut refusal: Option<LocalReply> = None;
    for check in [Check::Address, Check::Password, Check::AuthServer] {
        match run_check(effects, access, check).await {
            Ok(Outcome::Passed) if access.satisfy_any => {
                effects
                    .exchange()
                    .extra_headers
                    .retain(|(name, _)| name != header::WWW_AUTHENTICATE);
                return Ok(());
            }
            Ok(_) => {}
            Err(reply) if access.satisfy_any && matches!(reply.status, 401 | 403) => {
                // 401 is the more useful of the two, since the client can act on it.
                if refusal.as_ref().is_none_or(|before| reply.status < before.status) {
                    refusal = Some(reply);
                }
            }
            Err(reply) => return Err(reply),
        }
    }
    refusal.map_or(Ok(()), Err)
}

async fn run_check(effects: &mut impl Effects, access: &Access, check: Check) -> Result<Outcome, LocalReply> {
    match (check, &access.password, &access.external) {
        (Check::Address, ..) => return check_address(effects.exchange(), access),
        (Check::Password, Some(password), _) => check_password(effects, password).await?,
        (Check::AuthServer, _, Some(auth)) => external_auth::check(effects, auth, &access.from_auth).await?,
        _ => return Ok(Outcome::Undecided),
    }
    Ok(Outcome::Passed)
}

fn check_blocked(exchange: &Exchange, access: &Access) -> Result<(), Reason> {
    if access.blocks(exchange) {
        Err(Reason::AddressBlocked)
    } else {
        Ok(())
    }
}

fn check_address(exchange: &mut Exchange, access: &Access) -> Result<Outcome, LocalReply> {
    match access.admits_address(exchange) {
        Some(true) => {
            exchange.record(|_| Decision::AddressAdmitted {
                is_enough: access.satisfy_any,
            });
            Ok(Outcome::Passed)
        }
        Some(false) => Err(Reason::AddressDenied.into()),
        None => Ok(Outcome::Undecided),
    }
}

async fn check_password(effects: &mut impl Effects, guard: &Password) -> Result<(), LocalReply> {
    let challenge = if guard.digest {
        let Err(challenge) = effects.verify_digest(guard) else {
            return Ok(());
        };
        challenge
    } else {
        if let Some((user, password)) = effects.exchange().basic_credentials()
            && let Some(hash) = guard.users.hash(&user)
            && effects.verify_basic(guard, hash, &user, password).await?
        {
            return Ok(());
        }
        header_value(format!("Basic realm=\"{}\"", guard.realm))
    };
    let exchange = effects.exchange();
    exchange.extra_headers.push((header::WWW_AUTHENTICATE, challenge));
    let has_credentials = exchange.headers.contains_key(header::AUTHORIZATION);
    if has_credentials {
        Err(Reason::PasswordWrong.into())
    } else {
        Err(Reason::PasswordMissing.into())
    }
}

/// Removes the client's headers that only the auth server may send, so that error pages and mirrors do not see them
/// either. Many backends take `X_User` for `X-User`, so both spellings go.
fn remove_reserved(exchange: &mut Exchange, reserved: &[HeaderName]) {
    let forged = exchange
        .headers
        .keys()
        .filter(|name| reserved.iter().any(|each| with_dashes(each).eq(with_dashes(name))));
    for name in forged.cloned().collect::<Vec<_>>() {
        if name == header::AUTHORIZATION {
            exchange.remember(Builtin::RemoteUser);
        }
        exchange.headers.remove(name);
    }
}

impl Zone {
    /// The key that the request is counted under, or `None` if it is not counted.
    pub fn key_of(&self, exchange: &Exchange) -> Option<Vec<u8>> {
        if self.exempt.contains(exchange.client.address.ip()) {
            return None;
        }
        let key = self.key.render(exchange).into_owned();
        if key.is_empty() { None } else { Some(key) }
    }
}

impl SharedLimit {
    /// As for its zone, but `global-rate-limit` counts a request with an empty key under its client's address.
    pub fn key_of(&self, exchange: &Exchange) -> Option<Vec<u8>> {
        let key = self.zone.key_of(exchange);
        let is_window = matches!(self.rule, SharedRule::Window { .. });
        if key.is_none() && is_window && !self.zone.exempt.contains(exchange.client.address.ip()) {
            return Some(exchange.builtin(Builtin::RemoteAddr).into_owned());
        }
        key
    }
}

impl Access {
    pub fn blocks(&self, exchange: &Exchange) -> bool {
        self.blocked.contains(exchange.client.address.ip())
    }

    /// Whether the address rules admit the client, or `None` when no rule speaks of it.
    pub fn admits_address(&self, exchange: &Exchange) -> Option<bool> {
        let client = exchange.client.address.ip();
        self.admits(client, || {
            let trust = &exchange.snapshot.global.trust;
            trust.allow_list_strategy.as_ref().map_or(Some(client), |strategy| {
                strategy.choose(trust.sender(&exchange.connection).ip(), &exchange.headers)
            })
        })
    }
}
