//! The FastCGI client. As in ingress-nginx, a connection carries one request.

mod head;
mod record;

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures::future::LocalBoxFuture;
use http::response::Parts;
use http::{HeaderName, Method};
use http_body::{Body, Frame, SizeHint};
use tokio::io::AsyncWrite;
use tokio_util::io::{poll_read_buf, poll_write_buf};

use self::record::Record;
use super::client::{Client, Failure};
use super::message::Outbound;
use crate::model::route::fastcgi;
use crate::proxy::bodies::request::Upload;
use crate::proxy::bodies::{BoxError, PollFrame};
use crate::proxy::net::stream::Stream;

const READ: usize = 32 << 10;
const MAX_MESSAGE_LENGTH: usize = 2048;

pub struct FastCgi {
    stream: Stream,
    unsent: BytesMut,
    body: Option<Upload>,
    unread: BytesMut,
    /// Output that has been taken out of its records, and not passed on.
    output: BytesMut,
    answers_head: bool,
    /// The bytes that are left of the response's body. `None` is until END_REQUEST.
    left: Option<u64>,
    /// END_REQUEST has come.
    is_over: bool,
}

impl FastCgi {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            unsent: BytesMut::new(),
            body: None,
            unread: BytesMut::new(),
            output: BytesMut::new(),
            answers_head: false,
            left: None,
            is_over: false,
        }
    }

    /// Ready once all is sent. An application may answer without reading its input, so only the body can fail.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        loop {
            while !self.unsent.is_empty() {
                let written = ready!(poll_write_buf(Pin::new(&mut self.stream), cx, &mut self.unsent));
                if matches!(written, Ok(0) | Err(_)) {
                    (self.unsent, self.body) = (BytesMut::new(), None);
                }
            }
            let Some(body) = &mut self.body else {
                return Pin::new(&mut self.stream).poll_flush(cx).map(|_| Ok(()));
            };
            match ready!(Pin::new(body).poll_frame(cx)).transpose()? {
                Some(frame) => record::put_body(&frame.into_data().unwrap_or_default(), &mut self.unsent),
                None => self.end_body(),
            }
        }
    }

    fn end_body(&mut self) {
        self.body = None;
        record::put_end_of_body(&mut self.unsent);
    }

    /// Polls for the next output. `None` at its end, though the application may work on.
    fn poll_output(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Failure>> {
        if let Poll::Ready(Err(error)) = self.poll_send(cx) {
            return Poll::Ready(Err(Failure::Broken(error)));
        }
        loop {
            match record::take(&mut self.unread).map_err(|cause| Failure::Invalid(cause.into()))? {
                Some(Record::Message(bytes)) if bytes.is_empty() => {}
                Some(Record::Output(bytes)) => return Poll::Ready(Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))),
                Some(Record::Message(bytes)) => {
                    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_MESSAGE_LENGTH)]);
                    tracing::warn!(stderr = text.trim_end(), "a FastCGI application wrote a message");
                }
                Some(Record::End) => {
                    self.is_over = true;
                    return Poll::Ready(Ok(None));
                }
                None => {
                    self.unread.reserve(READ);
                    let read = ready!(poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.unread));
                    if read.map_err(|error| Failure::Broken(error.into()))? == 0 {
                        return Poll::Ready(Err(Failure::Broken("the connection closed within a request".into())));
                    }
                }
            }
        }
    }
}

impl Client for FastCgi {
    fn begin(&mut self, request: &Outbound<'_>, body: Upload) -> Result<(), Failure> {
        let length = if request.body.exists() {
            request.body.length()
        } else {
            None
        };
        let parameters = fastcgi::FastCgi::of(request.exchange).parameters(request.exchange, length);
        record::put_head(&parameters, &mut self.unsent);
        self.answers_head = request.exchange.method == Method::HEAD;
        if request.body.exists() {
            self.body = Some(body)
        } else {
            self.end_body()
        }
        Ok(())
    }

    fn poll_head(&mut self, cx: &mut Context<'_>, _: Option<&[HeaderName]>) -> Poll<Result<Parts, Failure>> {
        loop {
            let more = ready!(self.poll_output(cx))?.ok_or_else(|| Failure::Invalid("it has no header".into()))?;
            self.output.extend_from_slice(&more);
            if let Some((parts, length)) =
                head::take(&mut self.output).map_err(|it| Failure::Invalid(it.to_string()))?
            {
                let has_body = !self.answers_head && !matches!(parts.status.as_u16(), 204 | 304);
                self.left = if has_body { length } else { Some(0) };
                return Poll::Ready(Ok(parts));
            }
        }
    }

    fn poll_body(&mut self, cx: &mut Context<'_>) -> PollFrame {
        if self.body_has_ended() {
            return Poll::Ready(None);
        }
        let data = if self.output.is_empty() {
            ready!(self.poll_output(cx))?
        } else {
            Some(std::mem::take(&mut self.output).freeze())
        };
        Poll::Ready(match (data, &mut self.left) {
            (Some(mut data), Some(left)) => {
                data.truncate(usize::try_from(*left).unwrap_or(usize::MAX));
                *left -= data.len() as u64;
                Some(Ok(Frame::data(data)))
            }
            (Some(data), None) => Some(Ok(Frame::data(data))),
            (None, Some(_)) => Some(Err("the output is shorter than its Content-Length".into())),
            (None, left) => {
                *left = Some(0);
                None
            }
        })
    }

    fn body_has_ended(&self) -> bool {
        self.left == Some(0)
    }

    fn body_size(&self) -> SizeHint {
        self.left.map(SizeHint::with_exact).unwrap_or_default()
    }

    /// The application may work on after its output, and still has messages to write. More output ends the wait.
    fn poll_epilogue(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.is_over && matches!(ready!(self.poll_output(cx)), Ok(None)) {}
        Poll::Ready(())
    }

    fn has_epilogue(&self) -> bool {
        !self.is_over
    }

    fn is_reusable(&self) -> bool {
        false
    }

    fn is_closed(&mut self) -> bool {
        true
    }

    fn into_stream(self: Box<Self>) -> LocalBoxFuture<'static, Option<Stream>> {
        Box::pin(std::future::ready(None))
    }
}
