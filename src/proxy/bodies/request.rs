//! The client's body: limited, timed, and kept so that it can be sent again where that is possible.

use std::cell::RefCell;
use std::future::poll_fn;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};

use tokio::time::Sleep;

use super::spill::{self, Spill};
use super::{BoxError, PollFrame, discard};
use crate::engine::exchange::KeptBody;
use crate::model::reason::Reason;
use crate::model::route::BodyLimits;
use crate::proxy::budgets::{Claim, CountedBody, Hold, Need};
use crate::proxy::upstream::connection::{Progress, Sending};
use crate::telemetry::budgets::{Remedy, Resource};

/// How long a streamed body's first bytes are waited for. With them in hand, a broken first chunk reaches no pod,
/// and a small request goes upstream in one write.
const FIRST_BYTES: Duration = Duration::from_millis(100);
/// The part of a copy that a request's base cost covers, and what a chunk of it costs besides its bytes.
const FREE_COPY: u64 = 16 << 10;
const CHUNK_OVERHEAD: u64 = 64;

/// A shared handle to the client's body. `None` inside is a request without a body.
#[derive(Clone, Default)]
pub struct RequestBody(Option<Rc<RefCell<Source>>>);

struct Source {
    /// `None` once it has ended.
    incoming: Option<CountedBody>,
    declared: Option<u64>,
    limits: BodyLimits,
    received: u64,
    /// The copy is the file, then the chunks. It is given up when a streamed body outgrows its buffer.
    spill: Option<Spill>,
    chunks: Vec<Bytes>,
    copy_is_whole: bool,
    /// It pays for the copy.
    hold: Hold,
    /// A copy that has outgrown its share is not taken up again.
    has_outgrown_share: bool,
    keeps_trailers: bool,
    trailers: Option<HeaderMap>,
    fault: Option<Reason>,
    /// The timer for the next bytes, while the client is being waited for.
    silence: Option<Pin<Box<Sleep>>>,
}

impl Source {
    /// Polls for the next bytes from the client, or `None` at the end.
    fn poll_client(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Reason>> {
        if let Some(fault) = self.fault {
            return Poll::Ready(Err(fault));
        }
        let Some(incoming) = &mut self.incoming else {
            return Poll::Ready(Ok(None));
        };
        let Poll::Ready(frame) = Pin::new(&mut *incoming).poll_frame(cx) else {
            let timeout = self.limits.timeout;
            let timer = self
                .silence
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout)));
            ready!(timer.as_mut().poll(cx));
            return Poll::Ready(Err(self.fail(Reason::BodyTimeout)));
        };
        self.silence = None;
        let data = match frame {
            None => None,
            Some(Err(_)) => return Poll::Ready(Err(self.fail(Reason::BodyBroken))),
            Some(Ok(frame)) => match frame.into_data() {
                Ok(data) => Some(data),
                Err(other) => {
                    self.trailers = other.into_trailers().ok().filter(|_| self.keeps_trailers);
                    None
                }
            },
        };
        if data.is_none() || incoming.is_end_stream() {
            self.incoming = None;
        }
        self.received += data.as_ref().map_or(0, |data| data.len() as u64);
        if self.limits.exceeded_by(self.received) {
            return Poll::Ready(Err(self.fail(Reason::BodyTooLarge)));
        }
        Poll::Ready(Ok(data))
    }

    /// Records why the body cannot be read, and returns that.
    fn fail(&mut self, reason: Reason) -> Reason {
        self.fault = Some(reason);
        reason
    }

    /// Whether the chunks should go to disk now. Small ones are gathered, so that each trip to the disk is worth making.
    fn is_overflowing(&self) -> bool {
        let is_enough = self.incoming.is_none() || self.in_memory() >= spill::BLOCK || self.chunks.len() >= 1024;
        is_enough && self.received > self.limits.buffer_size
    }

    fn cost_of_chunks(&self) -> u64 {
        let cost = self.in_memory() + self.chunks.len() as u64 * CHUNK_OVERHEAD;
        if cost > FREE_COPY { cost } else { 0 }
    }

    /// Charges for the chunks, if there is memory to spare for them.
    fn may_keep_chunks(&mut self) -> bool {
        let cost = self.cost_of_chunks();
        self.hold.try_set(cost)
    }

    fn give_up_copy(&mut self) {
        (self.copy_is_whole, self.spill, self.chunks) = (false, None, Vec::new());
        self.hold.set(0);
        self.hold.release_disk();
    }

    fn length(&self) -> Option<u64> {
        if self.incoming.is_none() {
            Some(self.received)
        } else {
            self.declared
        }
    }

    fn in_memory(&self) -> u64 {
        self.received - self.spill.as_ref().map_or(0, |spill| spill.len)
    }
}

impl KeptBody for RefCell<Source> {
    fn in_memory(&self, limit: usize) -> Option<Vec<u8>> {
        let source = self.try_borrow().ok()?;
        let is_whole = source.incoming.is_none() && source.copy_is_whole && source.fault.is_none();
        (is_whole && source.spill.is_none() && source.received <= limit as u64).then(|| source.chunks.concat())
    }
}

impl RequestBody {
    /// The default is for a request without a body.
    pub fn new(incoming: CountedBody, claim: &Rc<Claim>) -> Self {
        let source = Source {
            declared: incoming.size_hint().exact(),
            incoming: Some(incoming),
            limits: BodyLimits::default(),
            received: 0,
            spill: None,
            chunks: Vec::new(),
            copy_is_whole: true,
            hold: Hold::new(claim),
            has_outgrown_share: false,
            keeps_trailers: true,
            trailers: None,
            fault: None,
            silence: None,
        };
        Self(Some(Rc::new(RefCell::new(source))))
    }

    fn with<T>(&self, read: impl FnOnce(&mut Source) -> T) -> Option<T> {
        self.0.as_ref().map(|source| read(&mut source.borrow_mut()))
    }

    pub fn exists(&self) -> bool {
        self.0.is_some()
    }

    pub fn for_variable(&self) -> Option<Rc<dyn KeptBody>> {
        Some(self.0.clone()?)
    }

    /// Has another claim pay for a body of which nothing has been read yet.
    pub fn charge_to(&self, claim: &Rc<Claim>) {
        self.with(|source| {
            source.hold = Hold::new(claim);
            if let Some(incoming) = &source.incoming {
                incoming.charge_to(claim);
            }
        });
    }

    pub fn set_limits(&self, limits: BodyLimits) {
        self.with(|source| source.limits = limits);
    }

    /// Forgets the trailers, even those that have yet to come.
    pub fn drop_trailers(&self) {
        self.with(|source| (source.trailers, source.keeps_trailers) = (None, false));
    }

    pub fn received(&self) -> u64 {
        self.with(|source| source.received).unwrap_or(0)
    }

    /// The body's length, or `None` while that is not known.
    pub fn length(&self) -> Option<u64> {
        self.with(|source| source.length()).unwrap_or(Some(0))
    }

    pub fn fault(&self) -> Option<Reason> {
        self.with(|source| source.fault).flatten()
    }

    /// Whether the client has sent all of it.
    pub fn has_ended(&self) -> bool {
        self.with(|source| source.incoming.is_none()).unwrap_or(true)
    }

    /// Whether it can be sent from its start.
    pub fn is_whole(&self) -> bool {
        self.with(|source| source.copy_is_whole && source.fault.is_none())
            .unwrap_or(true)
    }

    /// Reads the next bytes into the copy. Returns whether there may be more.
    async fn keep_next(source: &RefCell<Source>) -> Result<bool, Reason> {
        let data = poll_fn(|cx| source.borrow_mut().poll_client(cx)).await?;
        let mut source = source.borrow_mut();
        match data {
            // A copy, since a small slice would hold on to the whole buffer that it was read into.
            Some(data) if data.len() < 4096 => source.chunks.push(Bytes::copy_from_slice(&data)),
            Some(data) => source.chunks.push(data),
            None => {}
        }
        Ok(source.incoming.is_some())
    }

    /// Waits a moment for the start of a body that is to be streamed.
    pub async fn read_first_bytes(&self) -> Result<(), Reason> {
        if let Some(source) = &self.0
            && self.received() == 0
            && let Ok(read) = tokio::time::timeout(FIRST_BYTES, Self::keep_next(source)).await
        {
            read?;
        }
        Ok(())
    }

    /// Takes the body into memory and then onto disk, until it ends or outgrows its share. Returns whether it is all
    /// there. If not, [`Self::upload`] streams the rest.
    pub async fn buffer(&self, folder: &Path, need: Need) -> Result<bool, Reason> {
        let Some(source) = &self.0 else { return Ok(true) };
        while !source.borrow().has_outgrown_share {
            let more = Self::keep_next(source).await?;
            let fits_memory = {
                let mut source = source.borrow_mut();
                !source.is_overflowing() && source.may_keep_chunks()
            };
            if !fits_memory {
                Self::move_to_disk(source, folder, need).await?;
            }
            if !more {
                break;
            }
        }
        Ok(self.has_ended())
    }

    /// Moves the chunks to disk, if the share has room for them. Otherwise they are the last that are buffered.
    async fn move_to_disk(source: &RefCell<Source>, folder: &Path, need: Need) -> Result<(), Reason> {
        let (spill, chunks) = {
            let source = &mut *source.borrow_mut();
            source.hold.set(source.cost_of_chunks());
            if !source.hold.try_add_disk(source.in_memory(), need) {
                source.has_outgrown_share = true;
                if source.incoming.is_some() && need == Need::Optional {
                    source.hold.claim.accounts.report(Resource::Disk, Remedy::Streamed);
                }
                return Ok(());
            }
            (source.spill.take(), std::mem::take(&mut source.chunks))
        };
        let appended = Spill::append(spill.as_ref(), folder, chunks).await;
        let source = &mut *source.borrow_mut();
        source.hold.set(0);
        match appended {
            Ok((grown, _)) => source.spill = Some(grown),
            Err(error) => {
                tracing::error!(folder = %folder.display(), %error, "cannot write a request body to disk");
                return Err(source.fail(Reason::SpillFailed));
            }
        }
        Ok(())
    }

    /// Refuses a body that has outgrown its share, and that cannot be streamed.
    pub fn refuse(&self) -> Reason {
        self.with(|source| source.hold.claim.accounts.report(Resource::Disk, Remedy::Refused));
        Reason::SpillShareExceeded
    }

    /// Lets the client finish sending. An HTTP/2 stream that is dropped sooner is reset, and some clients then throw
    /// away the response that they already have.
    pub fn discard_rest(&self) {
        let Some(rest) = self.with(|source| source.incoming.take()).flatten() else {
            return;
        };
        // What was read so far must not pass for all of it.
        self.with(|source| *source.fault.get_or_insert(Reason::BodyBroken));
        tokio::task::spawn_local(discard(rest));
    }

    /// The body from its start, for one try.
    pub fn upload(&self, progress: &Rc<Progress>) -> Upload {
        progress.set(if self.exists() { Sending::Writing } else { Sending::Done });
        Upload(self.0.clone().map(|source| {
            let block = Hold::new(&source.borrow().hold.claim);
            Box::new(Reader {
                source,
                block,
                progress: progress.clone(),
                sent: 0,
                chunk: 0,
                reading: None,
                ended: false,
            })
        }))
    }
}

/// The body of one try: the copy of what the client has sent so far, and then the rest as it comes.
pub struct Upload(Option<Box<Reader>>);

struct Reader {
    source: Rc<RefCell<Source>>,
    progress: Rc<Progress>,
    sent: u64,
    /// The index of the next chunk of the copy.
    chunk: usize,
    reading: Option<spill::PendingRead>,
    /// It pays for the last block that was read from disk.
    block: Hold,
    ended: bool,
}

impl Reader {
    fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, BoxError>> {
        let source = &mut *self.source.borrow_mut();
        if let Some(spill) = source.spill.as_ref().filter(|spill| self.sent < spill.len) {
            let reading = self
                .reading
                .get_or_insert_with(|| spill.read(self.sent..spill.len, &mut self.block));
            let block = ready!(reading.as_mut().poll(cx));
            self.reading = None;
            return Poll::Ready(Ok(Some(block?)));
        }
        if let Some(chunk) = source.chunks.get(self.chunk) {
            self.chunk += 1;
            return Poll::Ready(Ok(Some(chunk.clone())));
        }
        if self.progress.is_cut_short() {
            return Poll::Pending;
        }
        self.progress.set(Sending::AwaitingClient);
        let data = match ready!(source.poll_client(cx)) {
            Ok(data) => data,
            // A client may stop its upload once it sees an answer. The backend gets no more, and no false end either.
            Err(_) if self.progress.is_answered.get() => {
                self.progress.set(Sending::CutShort);
                return Poll::Pending;
            }
            Err(_) => return Poll::Ready(Err("the client's body failed".into())),
        };
        self.progress.set(Sending::Writing);
        if let Some(data) = &data {
            if source.copy_is_whole && source.received <= source.limits.buffer_size && source.may_keep_chunks() {
                source.chunks.push(Bytes::copy_from_slice(data));
            } else {
                source.give_up_copy();
                self.block.set(0);
            }
            self.chunk = source.chunks.len();
        }
        Poll::Ready(Ok(data))
    }

    fn has_sent_all(&self) -> bool {
        let source = self.source.borrow();
        self.ended || (source.length() == Some(self.sent) && source.incoming.is_none() && source.trailers.is_none())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let source = self.source.try_borrow().ok();
        if let Some(incoming) = source.as_ref().and_then(|source| source.incoming.as_ref()) {
            incoming.note_unread();
        }
        let whole = source.is_some_and(|source| source.length() == Some(self.sent));
        self.progress
            .set(if whole { Sending::Done } else { Sending::Abandoned });
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let Some(reader) = self.0.as_mut().filter(|reader| !reader.ended) else {
            return Poll::Ready(None);
        };
        Poll::Ready(match ready!(reader.poll_data(cx))? {
            Some(data) => {
                reader.sent += data.len() as u64;
                Some(Ok(Frame::data(data)))
            }
            None => {
                reader.ended = true;
                let trailers = reader.source.borrow().trailers.clone();
                trailers.map(|trailers| Ok(Frame::trailers(trailers)))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|reader| reader.has_sent_all())
    }

    fn size_hint(&self) -> SizeHint {
        // The request's own headers say how long it is.
        if self.0.is_some() {
            SizeHint::default()
        } else {
            SizeHint::with_exact(0)
        }
    }
}
