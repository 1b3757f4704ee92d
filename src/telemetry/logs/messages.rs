//! Where `tracing` events go. Those of a worker thread are the error log, which a `ProxyConfig` can move and quieten.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata};
use tracing_subscriber::Layer;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::{Context, Filter, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::access::append_hex_escaped;
use super::{CONTROLLER, ERROR};
use crate::telemetry::{Options, traces};

const DEBUG_VERBOSITY: u8 = 5;
/// Clients can cause warnings at will, so each worker repeats a warning only so often.
const MAX_REPEATS: u32 = 20;
/// The line for an answer of the proxy's own stands for every reason and Ingress, each of which has a limit of its own.
pub const ANSWER_EVENT: &str = "answer";
const MAX_ANSWERS: u32 = 200;
const REPEAT_WINDOW: Duration = Duration::from_secs(1);
/// kube's targets that are not logged. The first quotes the whole of an answer that does not decode, a Secret's too.
/// The others repeat every failed connect and every 403. Their callers log those failures.
const MUTED: [&str; 3] = [
    "kube_client::client",
    "kube_client::client::builder",
    "kube_runtime::watcher",
];

static WORKER_LEVEL: RwLock<Option<Level>> = RwLock::new(None);

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
    static REPEATS: RefCell<HashMap<Identifier, (Instant, u32)>> = RefCell::default();
}

/// Writes out the queued messages when it is dropped, so hold it until the process ends.
pub struct FlushOnDrop(());

impl Drop for FlushOnDrop {
    fn drop(&mut self) {
        CONTROLLER.flush(Instant::now() + super::FLUSH_TIMEOUT);
    }
}

pub fn init_logging(options: &Options, verbosity: u8, json: bool) -> FlushOnDrop {
    let lines = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_target(false)
        .with_writer(Outlets);
    let lines = if json {
        lines
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .boxed()
    } else {
        lines.boxed()
    };
    let lines = lines.with_filter(EventFilter(if verbosity >= DEBUG_VERBOSITY {
        Level::DEBUG
    } else {
        Level::INFO
    }));
    let subscriber = tracing_subscriber::registry()
        .with(lines)
        .with(traces::reconcile_layer());
    if let Err(error) = CONTROLLER
        .start()
        .and_then(|()| subscriber.try_init().map_err(io::Error::other))
    {
        eprintln!("cannot start the log: {error}");
    }
    for warning in &options.warnings {
        tracing::warn!("{warning}");
    }
    FlushOnDrop(())
}

pub fn mark_worker_thread() {
    IS_WORKER.set(true);
}

pub fn set_worker_level(level: Option<Level>) {
    let before = std::mem::replace(&mut *WORKER_LEVEL.write(), level);
    if before != level {
        tracing::callsite::rebuild_interest_cache();
    }
}

/// Holds the controller's level.
struct EventFilter(Level);

impl EventFilter {
    fn worker_level(&self) -> Level {
        WORKER_LEVEL.read().unwrap_or(self.0)
    }

    fn most_verbose(&self) -> Level {
        self.0.max(self.worker_level())
    }
}

/// Libraries are held to one level less, and their debug messages, which can quote Secrets, are never shown.
fn passes(metadata: &Metadata<'_>, level: Level) -> bool {
    let is_ours = metadata.target().starts_with(env!("CARGO_CRATE_NAME"));
    let for_libraries = if level == Level::DEBUG {
        Level::INFO
    } else {
        level.min(Level::WARN)
    };
    let most_verbose = if is_ours { level } else { for_libraries };
    metadata.is_event() && !MUTED.contains(&metadata.target()) && *metadata.level() <= most_verbose
}

impl<S> Filter<S> for EventFilter {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        passes(metadata, if IS_WORKER.get() { self.worker_level() } else { self.0 })
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        if passes(metadata, self.most_verbose()) {
            Interest::sometimes()
        } else {
            Interest::never()
        }
    }

    fn event_enabled(&self, event: &Event<'_>, _: &Context<'_, S>) -> bool {
        let metadata = event.metadata();
        let limit = match metadata.name() {
            ANSWER_EVENT => Some(MAX_ANSWERS),
            _ => (*metadata.level() <= Level::WARN).then_some(MAX_REPEATS),
        };
        let too_often = IS_WORKER.get() && limit.is_some_and(|limit| count_repeat(metadata) > limit);
        if too_often {
            ERROR.count_dropped(1);
        }
        !too_often
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.most_verbose().into())
    }
}

fn count_repeat(metadata: &Metadata<'_>) -> u32 {
    let count = |repeats: &RefCell<HashMap<_, _>>| {
        let now = Instant::now();
        let mut repeats = repeats.borrow_mut();
        let (since, count) = repeats.entry(metadata.callsite()).or_insert((now, 0));
        if now - *since >= REPEAT_WINDOW {
            *since = now;
            *count = 0;
        }
        *count += 1;
        *count
    };
    REPEATS.try_with(count).unwrap_or(0)
}

struct Outlets;

impl MakeWriter<'_> for Outlets {
    type Writer = EventWriter;

    fn make_writer(&self) -> EventWriter {
        EventWriter(Level::INFO)
    }

    fn make_writer_for(&self, metadata: &Metadata<'_>) -> EventWriter {
        EventWriter(*metadata.level())
    }
}

/// The formatter hands over each event in one write.
struct EventWriter(Level);

impl io::Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut line = Vec::with_capacity(event.len());
        append_hex_escaped(event.trim_ascii_end(), |byte| byte < b' ', &mut line);
        line.push(b'\n');
        let outlet = if IS_WORKER.get() { &ERROR } else { &CONTROLLER };
        outlet.send(self.0, &line);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
