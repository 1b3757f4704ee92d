//! Decides when to compile and when to publish.

use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Feed;
use super::journal::Journal;
use crate::compile::{Change, Event, Publication, SharedCompiler};

/// A pause of this length ends a burst.
const QUIET: Duration = Duration::from_millis(2);
const LONGEST_BURST: Duration = Duration::from_millis(50);
/// How long a publication waits for the Secrets and ConfigMaps that it newly names.
const LONGEST_HOLD: Duration = Duration::from_millis(250);

pub struct Pump<S> {
    feed: Feed,
    compiler: SharedCompiler,
    serve: S,
    changes: UnboundedSender<Change>,
    journal: Journal,
}

impl<S: FnMut(&Publication)> Pump<S> {
    /// `serve` must put a publication into effect before it returns, since only then is it reported.
    pub fn new(
        feed: Feed,
        compiler: SharedCompiler,
        changes: UnboundedSender<Change>,
        verbosity: u8,
        serve: S,
    ) -> Self {
        Self { feed, compiler, serve, changes, journal: Journal::new(verbosity) }
    }

    /// Makes the first publication, which waits for every reference however long that takes.
    pub async fn start(&mut self) {
        let events = self.feed.take_all();
        self.compile(events);
        self.resolve().await;
        self.publish();
    }

    /// Publishes at most once per `throttle`, until the feed ends. `beside` has the events that are of no object.
    pub async fn run(mut self, throttle: Duration, mut beside: UnboundedReceiver<Event>) {
        let mut published = Instant::now();
        loop {
            let events = tokio::select! {
                events = self.feed.next() => events,
                Some(event) = beside.recv() => Some(vec![event]),
            };
            let Some(mut events) = events else { return };
            sleep_until(published + throttle).await;
            self.feed.take_burst(&mut events).await;
            self.compile(events);
            // Later changes stay queued meanwhile, so none overtakes this one or arrives without its own wait.
            let _ = timeout_at(Instant::now() + LONGEST_HOLD, self.resolve()).await;
            self.publish();
            published = Instant::now();
        }
    }

    fn compile(&mut self, events: Vec<Event>) {
        let mut compiler = self.compiler.write();
        for event in events {
            self.journal.saw(&event);
            compiler.apply(event);
        }
        (self.feed.ask)(compiler.compile());
    }

    async fn resolve(&mut self) {
        while self.compiler.read().waiting() {
            let mut answers = Vec::new();
            if self.feed.answers.recv_many(&mut answers, usize::MAX).await == 0 {
                return;
            }
            self.compile(answers);
        }
    }

    fn publish(&mut self) {
        let publication = self.compiler.write().publish();
        (self.serve)(&publication);
        crate::compile::metrics::record(&self.compiler.read(), &publication.changes);
        self.journal.published(&publication, &self.compiler.read());
        for change in publication.changes {
            // Nobody listens in file mode, or without an election.
            let _ = self.changes.send(change);
        }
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
        batches.flatten().chain(std::iter::from_fn(|| self.answers.try_recv().ok())).collect()
    }

    async fn take_burst(&mut self, events: &mut Vec<Event>) {
        let end = Instant::now() + LONGEST_BURST;
        while Instant::now() < end
            && let Ok(Some(more)) = timeout_at(Instant::now() + QUIET, self.next()).await
        {
            events.extend(more);
        }
        events.extend(self.take_all());
    }
}
