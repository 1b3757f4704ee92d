//! Decides when to compile and when to publish.

use std::time::Duration;
use std::{io, thread};

use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Feed;
use super::journal::Journal;
use crate::compile::{Change, Compiler, Event, Publication, SharedCompiler};
use crate::panics;

/// As much as a main thread has, since regexes and snippets are parsed recursively.
const STACK_SIZE: usize = 8 << 20;
/// A pause of this length ends a burst.
const QUIET: Duration = Duration::from_millis(2);
const MAX_BURST: Duration = Duration::from_millis(50);
/// How long a publication waits for the Secrets and ConfigMaps that it newly names.
const MAX_HOLD: Duration = Duration::from_millis(250);

/// Puts a publication into effect. Only then is it reported.
pub type Serve = Box<dyn FnMut(&Publication, &Compiler) + Send>;

pub struct Pump {
    feed: Feed,
    serve: Serve,
    changes: UnboundedSender<Change>,
    journal: Journal,
}

impl Pump {
    pub fn new(feed: Feed, changes: UnboundedSender<Change>, verbosity: u8, serve: Serve) -> Self {
        Self {
            feed,
            serve,
            changes,
            journal: Journal::new(verbosity),
        }
    }

    /// Runs the compiler on a thread of its own, so that no compilation holds up a health check, a Lease or the
    /// webhook's listener. `beside` has the events that are of no object.
    ///
    /// The receiver gets the outcome of the start: the first publication, or why there is none. It closes when the feed ends.
    pub fn spawn(
        mut self,
        compiler: SharedCompiler,
        throttle: Duration,
        beside: UnboundedReceiver<Event>,
    ) -> io::Result<watch::Receiver<Option<Result<(), String>>>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (has_started, progress) = watch::channel(None);
        thread::Builder::new()
            .name("compiler".into())
            .stack_size(STACK_SIZE)
            .spawn(move || {
                panics::mark_control_plane();
                runtime.block_on(async {
                    if let Err(cause) = self.take_first_objects(&mut *compiler.write().await).await {
                        return drop(has_started.send_replace(Some(Err(cause))));
                    }
                    let trials = compiler.read().await.trials();
                    self.start(&mut *compiler.write().await, trials.clone()).await;
                    has_started.send_replace(Some(Ok(())));
                    self.run(&compiler, throttle, beside, trials).await;
                });
            })?;
        Ok(progress)
    }

    /// Takes objects in while they are being listed, since the compiler keeps far less of each than a queue would.
    async fn take_first_objects(&mut self, compiler: &mut Compiler) -> Result<(), String> {
        compiler.apply(Event::Clock(Timestamp::now()));
        loop {
            tokio::select! {
                biased;
                Some(events) = self.feed.objects.recv() => self.apply(compiler, events),
                listed = &mut self.feed.listed => return listed.map_err(|_| "the source of objects has stopped")?,
            }
        }
    }

    fn apply(&mut self, compiler: &mut Compiler, events: Vec<Event>) {
        for event in events {
            self.journal.saw(&event);
            compiler.apply(event);
        }
    }

    /// Makes the first publication, which waits until every reference is fetched or found unreadable, and for
    /// ModSecurity's rules.
    async fn start(&mut self, compiler: &mut Compiler, mut trials: watch::Receiver<()>) {
        // That can take many seconds, so what has changed meanwhile goes into the publication too.
        loop {
            let mut events = self.feed.take_all();
            events.push(Event::TrialEnded);
            self.compile(compiler, events);
            if compiler.waiting() && !self.feed.answers.is_closed() {
                self.resolve(compiler).await;
            } else if compiler.first_awaited_trial().is_none() || trials.changed().await.is_err() {
                break;
            }
        }
        for object in compiler.on_trial() {
            tracing::warn!(ingress = %object.label(), "starting with this {} closed, since its namespace's ModSecurity rules are slow to load", object.kind);
        }
        self.publish(compiler);
    }

    /// Publishes at most once per `throttle`, until the feed ends.
    async fn run(
        &mut self,
        compiler: &SharedCompiler,
        throttle: Duration,
        mut beside: UnboundedReceiver<Event>,
        mut trials: watch::Receiver<()>,
    ) {
        let mut published = Instant::now();
        loop {
            let end_of_claim = compiler.read().await.next_end_of_claim();
            let events = tokio::select! {
                events = self.feed.next() => events,
                () = sleep_until_time(end_of_claim) => Some(Vec::new()),
                Some(event) = beside.recv() => Some(vec![event]),
                Ok(()) = trials.changed() => Some(vec![Event::TrialEnded]),
            };
            let Some(mut events) = events else { return };
            sleep_until(published + throttle).await;
            self.feed.take_burst(&mut events).await;
            let mut compiler = compiler.write().await;
            self.compile(&mut compiler, events);
            // Later changes stay queued meanwhile, so none overtakes this one or arrives without its own wait.
            let _ = timeout_at(Instant::now() + MAX_HOLD, self.resolve(&mut compiler)).await;
            self.publish(&mut compiler);
            published = Instant::now();
        }
    }

    fn compile(&mut self, compiler: &mut Compiler, events: Vec<Event>) {
        compiler.apply(Event::Clock(Timestamp::now()));
        self.apply(compiler, events);
        (self.feed.ask)(compiler.compile());
    }

    /// Takes in Secrets and ConfigMaps until none is awaited.
    async fn resolve(&mut self, compiler: &mut Compiler) {
        while compiler.waiting() {
            let mut answers = Vec::new();
            if self.feed.answers.recv_many(&mut answers, usize::MAX).await == 0 {
                return;
            }
            self.compile(compiler, answers);
        }
    }

    fn publish(&mut self, compiler: &mut Compiler) {
        let publication = compiler.publish();
        crate::compile::metrics::record_new_trials(compiler);
        (self.serve)(&publication, compiler);
        crate::compile::metrics::record(compiler, &publication.changes);
        self.journal.published(&publication, compiler);
        for change in publication.changes {
            // Nobody listens in file mode, or without an election.
            let _ = self.changes.send(change);
        }
    }
}

async fn sleep_until_time(time: Option<Timestamp>) {
    match time {
        Some(time) => tokio::time::sleep(time.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await,
        None => std::future::pending().await,
    }
}

impl Feed {
    async fn next(&mut self) -> Option<Vec<Event>> {
        tokio::select! {
            Some(batch) = self.objects.recv() => Some(batch),
            Some(answer) = self.answers.recv() => Some(vec![answer]),
            else => None,
        }
    }

    fn take_all(&mut self) -> Vec<Event> {
        let batches = std::iter::from_fn(|| self.objects.try_recv().ok());
        batches
            .flatten()
            .chain(std::iter::from_fn(|| self.answers.try_recv().ok()))
            .collect()
    }

    async fn take_burst(&mut self, events: &mut Vec<Event>) {
        let end = Instant::now() + MAX_BURST;
        while Instant::now() < end
            && let Ok(Some(more)) = timeout_at(Instant::now() + QUIET, self.next()).await
        {
            events.extend(more);
        }
        events.extend(self.take_all());
    }
}
