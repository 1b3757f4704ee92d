//! The engine: loads rules into libmodsecurity, and runs transactions on them.

mod heap;
mod instance;

use std::sync::{Arc, LazyLock};

use http::{HeaderName, HeaderValue};
use modsecurity::{ModSecurityError, ModSecurityResult, Rules};

pub use instance::Instance;

use super::message::{Denial, Finding, RequestHead, Step};

/// Whether this build has ModSecurity.
pub const IS_BUILT_IN: bool = true;

/// Whether the library cuts a path short at `%3F`. Before 3.0.12, it decodes a target before it looks for the query, so
/// `%3F` hides the rest of the path. Distributions patch old versions, so the behaviour is tested and not the version.
static CUTS_PATHS: LazyLock<bool> = LazyLock::new(|| !sees_whole_paths().unwrap_or(false));

/// Rules that the engine has loaded.
pub struct RuleSet(Rules);

/// The engine's state for one request and its response.
pub struct Transaction<'a> {
    instance: &'a Instance,
    rules: &'a Rules,
    id: Option<&'a str>,
    on_hit: Arc<dyn Fn(&str) + Send + Sync>,
    /// The library's transactions. One sees the request as it was sent. If the library would cut its path, a second
    /// sees it with that path made whole. Either can deny.
    views: Vec<modsecurity::Transaction<'a>>,
    /// The bytes that the library has allocated during the steps so far, less those that it has freed.
    held: i64,
}

/// Tests whether a rule sees the part of a path after `%3F`.
fn sees_whole_paths() -> ModSecurityResult<bool> {
    let (instance, mut rules) = (Instance::new(), Rules::new());
    rules.add_plain("SecRuleEngine On\nSecRule REQUEST_FILENAME \"@streq /a?b\" \"id:1,phase:1,deny,nolog\"\n")?;
    let mut transaction = instance.0.transaction_builder().with_rules(&rules).build()?;
    transaction.process_connection("127.0.0.1", 80, "127.0.0.1", 80)?;
    transaction.process_uri("/a%3Fb", "GET", "1.1")?;
    transaction.process_request_headers()?;
    Ok(transaction.intervention().is_some())
}

/// Escapes each `%3F` in a target's path, so that the library decodes it to `%3F` and not to `?`. It returns `None` if
/// the path has none.
fn with_whole_path(target: &str) -> Option<String> {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    let whole = path.replace("%3F", "%253F").replace("%3f", "%253f");
    if whole == path { None } else { Some(whole + query) }
}

impl RuleSet {
    /// Loads texts into one rule set. Of a setting that several texts have, the first counts. Within one text, the last
    /// does.
    pub(super) fn load(texts: &[String]) -> Result<Self, String> {
        LazyLock::force(&CUTS_PATHS);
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

    /// Starts a transaction, with the collections of `instance`. `on_hit` gets the log line of each rule that matches.
    pub(super) fn begin<'a>(
        &'a self,
        instance: &'a Instance,
        id: Option<&'a str>,
        on_hit: impl Fn(&str) + Send + Sync + 'static,
    ) -> Transaction<'a> {
        Transaction {
            instance,
            rules: &self.0,
            id,
            on_hit: Arc::new(move |line: &str| heap::unmeasured(|| on_hit(line))),
            views: Vec::new(),
            held: 0,
        }
    }
}

/// Strips the line and column from an error in a text, where they would mislead since its includes have been put in. An
/// error in a file keeps them, since there they are right.
fn without_position(message: &str) -> &str {
    let of_text = message.split_once("<<reference missing or not informed>>");
    let cause = of_text.and_then(|(_, rest)| rest.split_once("Column: ")?.1.split_once(". "));
    cause.map_or(message, |(_, cause)| cause).trim()
}

impl Transaction<'_> {
    /// Shows one step to the engine, and returns its answer.
    pub fn take(&mut self, step: &Step) -> Result<Finding, String> {
        let mut held = self.held;
        let finding = heap::measured(&mut held, || self.show(step));
        self.held = held;
        finding.map_err(|error| error.to_string())
    }

    /// The memory that the steps so far have taken: bodies, variables, and what they added to collections.
    pub fn held(&self) -> u64 {
        self.held.max(0).cast_unsigned()
    }

    /// Frees the transaction. What it has taken and not given back is how much the collections have grown.
    pub fn end(self) -> i64 {
        let mut held = self.held;
        heap::measured(&mut held, || drop(self.views));
        held
    }

    fn add_view(&mut self) -> ModSecurityResult<()> {
        let log = self.on_hit.clone();
        let mut builder = self.instance.0.transaction_builder().with_rules(self.rules);
        builder = builder.with_logging(move |line| {
            if let Some(line) = line {
                log(line);
            }
        });
        if let Some(id) = self.id {
            builder = builder.with_id(id);
        }
        self.views.push(builder.build()?);
        Ok(())
    }

    fn show(&mut self, step: &Step) -> ModSecurityResult<Finding> {
        let whole_path = match step {
            Step::RequestHead(head) if *CUTS_PATHS => with_whole_path(&head.target),
            _ => None,
        };
        if self.views.is_empty() {
            self.add_view()?;
        }
        if whole_path.is_some() {
            self.add_view()?;
        }
        let mut finding = Finding::default();
        for (view, target) in self.views.iter_mut().zip([None, whole_path.as_deref()]) {
            finding.kept = finding.kept.max(run(view, step, target)?);
            let denial = denial(view, &*self.on_hit);
            heap::unmeasured(|| finding.denial = finding.denial.take().or(denial));
        }
        Ok(finding)
    }
}

/// Returns the denial that the rules have asked for, if any, and passes its log line to `on_hit`.
fn denial(view: &mut modsecurity::Transaction<'_>, on_hit: impl Fn(&str)) -> Option<Denial> {
    let intervention = view.intervention()?;
    if let Some(line) = intervention.log() {
        on_hit(line);
    }
    let status = intervention.status();
    let location = heap::unmeasured(|| intervention.url().map(String::from));
    // As in nginx, a denial with the status 200 is none.
    if status == 200 && location.is_none() {
        return None;
    }
    Some(Denial {
        status: status.try_into().unwrap_or(403),
        location,
        is_by_rule: true,
    })
}

/// Runs one step in one view, and returns how much of a body was kept. Appending fails when only a part is kept, which
/// the lengths tell as well, so that error is ignored.
fn run(view: &mut modsecurity::Transaction<'_>, step: &Step, own_target: Option<&str>) -> ModSecurityResult<usize> {
    match step {
        Step::RequestHead(head) => {
            let RequestHead {
                client,
                server,
                method,
                target,
                version,
                headers,
            } = &**head;
            let [from, to] = [client, server].map(|address| address.ip().to_string());
            view.process_connection(&from, client.port().into(), &to, server.port().into())?;
            view.process_uri(own_target.unwrap_or(target), method.as_str(), version)?;
            for (name, value) in headers {
                view.add_request_header(&spelled(name, *version != "2.0"), raw(value))?;
            }
            view.process_request_headers()?;
        }
        Step::RequestBody(bytes) => {
            let before = view.get_request_body_length();
            drop(view.append_request_body(bytes));
            return Ok(view.get_request_body_length().saturating_sub(before));
        }
        Step::EndOfRequest => view.process_request_body()?,
        Step::ResponseHead(status, headers) => {
            for (name, value) in headers {
                view.add_response_header(&spelled(name, true), raw(value))?;
            }
            view.process_response_headers((*status).into(), "HTTP 1.1")?;
        }
        Step::ResponseBody(bytes) => {
            let before = view.get_response_body_length();
            drop(view.append_response_body(bytes));
            return Ok(view.get_response_body_length().saturating_sub(before));
        }
        Step::EndOfResponse => view.process_response_body()?,
        Step::Logging => view.process_logging()?,
    }
    Ok(0)
}

/// Returns a header's name, with each word capitalised if asked. The sender's letter case is lost by now. Over HTTP/1,
/// rules expect the usual one.
fn spelled(name: &HeaderName, is_capitalised: bool) -> String {
    let letters = std::iter::once('-')
        .chain(name.as_str().chars())
        .zip(name.as_str().chars());
    letters
        .map(|(before, it)| {
            if is_capitalised && before == '-' {
                it.to_ascii_uppercase()
            } else {
                it
            }
        })
        .collect()
}

/// Views a header's bytes as a `str`, for the two `add_*_header` calls alone. The library takes any bytes, and must get
/// those that the backend gets, but the crate asks for a `str`.
#[expect(unsafe_code, reason = "the crate has no call that takes a header as bytes")]
fn raw(value: &HeaderValue) -> &str {
    // SAFETY: a `str` that is not UTF-8 is harmful only to code that decodes it. The version of the crate that
    // Cargo.toml pins hands it straight to `CString::new`, which copies its bytes.
    unsafe { str::from_utf8_unchecked(value.as_bytes()) }
}
