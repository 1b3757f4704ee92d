//! The HTTP/1 client. It has no task or channel of its own: whoever waits for the response drives the connection.

mod request;
pub mod response;

use std::io;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use bytes::BytesMut;
use futures::future::LocalBoxFuture;
use http::response::Parts;
use http::{HeaderName, Method, Version};
use http_body::{Frame, SizeHint};
use tokio::io::{AsyncRead, ReadBuf};

use self::request::{Stop, Writer};
use self::response::{Framing, HeadReader, Piece};
pub use self::response::{MAX_HEAD_SIZE, MAX_HEADERS};
use super::client::{Client, Failure};
use super::message::Outbound;
use crate::proxy::bodies::request::Upload;
use crate::proxy::bodies::{BoxError, PollFrame};
use crate::proxy::budgets::Intake;
use crate::proxy::net::spelling;
use crate::proxy::net::stream::Stream;

const FIRST_READ: usize = 8 << 10;

pub struct Http1 {
    stream: Stream,
    writer: Writer,
    buffer: BytesMut,
    /// It says how much may be read at a time.
    intake: Rc<Intake>,
    head: HeadReader,
    framing: Framing,
    keeps_alive: bool,
}

impl Http1 {
    pub fn new(stream: Stream, intake: Rc<Intake>) -> Self {
        Self {
            stream,
            writer: Writer::default(),
            buffer: BytesMut::new(),
            head: HeadReader::default(),
            intake,
            framing: Framing::Ended,
            keeps_alive: true,
        }
    }

    /// Sends what it can. A backend may answer before it has the whole request, and even stop reading it.
    fn keep_sending(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if !self.writer.is_busy {
            return Ok(());
        }
        let Poll::Ready(Err(stop)) = self.writer.poll(cx, &mut self.stream) else {
            return Ok(());
        };
        self.keeps_alive = false;
        match stop {
            Stop::Client(error) => Err(Failure::Broken(error)),
            Stop::Backend(_) if !self.writer.has_begun => Err(Failure::Unsent),
            Stop::Backend(error) => {
                tracing::debug!(%error, "an upstream stopped reading a request");
                Ok(())
            }
        }
    }

    /// Reads more into the buffer. `false` at the end of the stream.
    fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let size = self.intake.read_size();
        let read = if size <= FIRST_READ {
            self.poll_small_read(cx)
        } else {
            self.poll_large_read(cx, size)
        };
        if read.is_pending() && size > FIRST_READ && self.intake.read_size() <= FIRST_READ {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        match ready!(read) {
            // Many TLS servers close without saying so.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(false)),
            read => Poll::Ready(Ok(read? > 0)),
        }
    }

    /// Reads through the stack, so that a connection holds no buffer while it waits.
    fn poll_small_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let mut space = [MaybeUninit::uninit(); FIRST_READ];
        let mut read = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut read))?;
        if self.buffer.is_empty() {
            self.buffer = read.filled().into()
        } else {
            self.buffer.extend_from_slice(read.filled())
        }
        Poll::Ready(Ok(read.filled().len()))
    }

    fn poll_large_read(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<io::Result<usize>> {
        let wanted = match self.framing {
            Framing::Length(left) => left.min(size as u64) as usize,
            _ => size,
        };
        // Short reads share one allocation, or each would hold on to a whole one.
        if self.buffer.capacity() - self.buffer.len() <= wanted / 4 {
            self.buffer.reserve(wanted);
        }

        tokio_util::io::poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.buffer)
    }

    /// An idle connection keeps no buffer.
    fn shrink_if_ended(&mut self) {
        if self.framing == Framing::Ended && self.buffer.is_empty() {
            self.buffer = BytesMut::new();
        }
    }

    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<bytes::Bytes>>, BoxError>> {
        self.keep_sending(cx)?;
        loop {
            return Poll::Ready(Ok(match self.framing.read(&mut self.buffer)? {
                Piece::Data(data) => Some(Frame::data(data)),
                Piece::Trailers(trailers) => Some(Frame::trailers(trailers)),
                Piece::End => None,
                Piece::NeedsMore if ready!(self.poll_more(cx))? => continue,
                Piece::NeedsMore if self.framing == Framing::UntilClose => {
                    self.framing = Framing::Ended;
                    None
                }
                Piece::NeedsMore => Err("the connection closed before the end of the body")?,
            }));
        }
    }
}

impl Client for Http1 {
    fn begin(&mut self, request: &Outbound<'_>, body: Upload) -> Result<(), Failure> {
        // A backend that is asked to close need not say that it will.
        let asks_to_close = self.writer.begin(request, body);
        if asks_to_close {
            self.keeps_alive = false;
        }
        self.head = HeadReader::new(request.method() == Method::HEAD);
        let exchange = request.exchange;
        self.head.notes_spellings =
            exchange.snapshot.global.downstream.preserve_header_case && exchange.version != Version::HTTP_2;
        Ok(())
    }

    fn poll_head(&mut self, cx: &mut Context<'_>, hidden: Option<&[HeaderName]>) -> Poll<Result<Parts, Failure>> {
        self.keep_sending(cx)?;
        loop {
            if !ready!(self.poll_more(cx)).map_err(|error| Failure::Broken(error.into()))? {
                return Poll::Ready(Err(Failure::Broken(
                    "the connection closed before there was a response".into(),
                )));
            }
            let read = self
                .head
                .read(&mut self.buffer, hidden)
                .map_err(|cause| Failure::Invalid(cause.to_string()));
            if let Some(mut head) = read? {
                if !head.spellings.is_empty() {
                    head.parts.extensions.extend(spelling::note_of(head.spellings));
                }
                self.framing = head.framing;
                self.keeps_alive &= head.keeps_alive;
                self.shrink_if_ended();
                return Poll::Ready(Ok(head.parts));
            }
        }
    }

    fn poll_body(&mut self, cx: &mut Context<'_>) -> PollFrame {
        let frame = ready!(self.poll_piece(cx));
        self.shrink_if_ended();
        Poll::Ready(frame.transpose())
    }

    fn body_has_ended(&self) -> bool {
        self.framing == Framing::Ended
    }

    fn body_size(&self) -> SizeHint {
        match self.framing {
            Framing::Length(left) => SizeHint::with_exact(left),
            Framing::Ended => SizeHint::with_exact(0),
            _ => SizeHint::default(),
        }
    }

    /// Bytes past the end of a response would be taken for the next one.
    fn is_reusable(&self) -> bool {
        self.keeps_alive && !self.writer.is_busy && self.buffer.is_empty()
    }

    /// tokio knows whether anything has come, so this seldom makes a system call.
    fn is_closed(&mut self) -> bool {
        let read = std::future::poll_fn(|cx| {
            Pin::new(&mut self.stream).poll_read(cx, &mut ReadBuf::uninit(&mut [MaybeUninit::uninit()]))
        });
        // A task that has used up its turn would be told that nothing has.
        pin!(tokio::task::coop::unconstrained(read))
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_ready()
    }

    fn into_stream(mut self: Box<Self>) -> LocalBoxFuture<'static, Option<Stream>> {
        self.stream.put_back(&self.buffer);
        let stream = if self.writer.is_busy { None } else { Some(self.stream) };
        Box::pin(std::future::ready(stream))
    }
}
