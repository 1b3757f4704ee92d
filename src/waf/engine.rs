//! libmodsecurity.

use std::sync::{Arc, LazyLock};

use http::HeaderMap;
use modsecurity::{ModSecurity, ModSecurityError, ModSecurityResult, Rules};

use super::message::{Denial, Finding, RequestHead, Step};

pub const IS_BUILT_IN: bool = true;

/// It is never dropped, since that would shut down libxml2 for the whole process.
static ENGINE: LazyLock<ModSecurity> = LazyLock::new(|| ModSecurity::builder().with_log_callbacks().build());

pub struct RuleSet(Rules);

pub struct Transaction<'a> {
    inner: modsecurity::Transaction<'a>,
    on_hit: Arc<dyn Fn(&str) + Send + Sync>,
}

impl RuleSet {
    /// Of a setting that several texts have, the first counts. Within one text, the last does.
    pub(super) fn load(texts: &[String]) -> Result<Self, String> {
        LazyLock::force(&ENGINE);
        let mut rules = Rules::new();
        for text in texts.iter().filter(|text| !text.trim().is_empty()) {
            // The scanner keeps some state from a failure, and would misread the next rules that anyone loads.
            let reset = |_: &_| drop(Rules::new().add_plain("SecRuleUpdateTargetById 1 ARGS\n"));
            rules.add_plain(text).inspect_err(reset).map_err(|error| match error {
                ModSecurityError::RulesAddPlain(message) => without_position(&message).into(),
                other => other.to_string(),
            })?;
        }
        Ok(Self(rules))
    }

    pub(super) fn begin<'a>(
        &'a self,
        id: Option<&'a str>,
        on_hit: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Transaction<'a>, String> {
        let on_hit = Arc::new(on_hit);
        let log = on_hit.clone();
        let mut builder = ENGINE.transaction_builder().with_rules(&self.0);
        builder = builder.with_logging(move |line| line.into_iter().for_each(&*log));
        if let Some(id) = id {
            builder = builder.with_id(id);
        }
        Ok(Transaction { inner: builder.build().map_err(|error| error.to_string())?, on_hit })
    }
}

/// A line of a text that has its includes put in would mislead. That of a file is right.
fn without_position(message: &str) -> &str {
    let of_text = message.split_once("<<reference missing or not informed>>");
    let cause = of_text.and_then(|(_, rest)| rest.split_once("Column: ")?.1.split_once(". "));
    cause.map_or(message, |(_, cause)| cause).trim()
}

impl Transaction<'_> {
    pub fn take(&mut self, step: &Step) -> Result<Finding, String> {
        let kept = self.run(step).map_err(|error| error.to_string())?;
        let denial = self.inner.intervention().and_then(|intervention| {
            intervention.log().into_iter().for_each(&*self.on_hit);
            let (status, location) = (intervention.status(), intervention.url().map(String::from));
            // As in nginx, a denial with the status 200 is none.
            (status != 200 || location.is_some()).then(|| Denial { status: status.try_into().unwrap_or(403), location })
        });
        Ok(Finding { denial, kept })
    }

    /// Appending fails when the engine keeps only a part, which the lengths tell as well.
    fn run(&mut self, step: &Step) -> ModSecurityResult<usize> {
        let inner = &mut self.inner;
        match step {
            Step::RequestHead(head) => {
                let RequestHead { client, server, method, target, version, headers } = &**head;
                let [from, to] = [client, server].map(|address| address.ip().to_string());
                inner.process_connection(&from, client.port().into(), &to, server.port().into())?;
                inner.process_uri(target, method.as_str(), version)?;
                each_header(headers, *version != "2.0", |name, value| inner.add_request_header(name, value))?;
                inner.process_request_headers()?;
            }
            Step::RequestBody(bytes) => {
                let before = inner.get_request_body_length();
                drop(inner.append_request_body(bytes));
                return Ok(inner.get_request_body_length().saturating_sub(before));
            }
            Step::EndOfRequest => inner.process_request_body()?,
            Step::ResponseHead(status, headers) => {
                each_header(headers, true, |name, value| inner.add_response_header(name, value))?;
                inner.process_response_headers((*status).into(), "HTTP 1.1")?;
            }
            Step::ResponseBody(bytes) => {
                let before = inner.get_response_body_length();
                drop(inner.append_response_body(bytes));
                return Ok(inner.get_response_body_length().saturating_sub(before));
            }
            Step::EndOfResponse => inner.process_response_body()?,
            Step::Logging => inner.process_logging()?,
        }
        Ok(0)
    }
}

/// The sender's letter case is lost by now. Over HTTP/1, rules expect the usual one.
fn each_header(
    headers: &HeaderMap,
    is_capitalised: bool,
    mut add: impl FnMut(&str, &str) -> ModSecurityResult<()>,
) -> ModSecurityResult<()> {
    headers.iter().try_for_each(|(name, value)| {
        let letters = std::iter::once('-').chain(name.as_str().chars()).zip(name.as_str().chars());
        let spell =
            |(before, it): (char, char)| if is_capitalised && before == '-' { it.to_ascii_uppercase() } else { it };
        add(&letters.map(spell).collect::<String>(), &String::from_utf8_lossy(value.as_bytes()))
    })
}
