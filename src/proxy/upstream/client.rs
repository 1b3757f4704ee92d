//! What each upstream protocol does. Timers, retries and pooling are the same for all of them.

use std::task::{Context, Poll};

use futures::future::LocalBoxFuture;
use http::HeaderName;
use http::response::Parts;
use http_body::SizeHint;

use super::message::Outbound;
use crate::model::reason::Reason;
use crate::proxy::bodies::request::Upload;
use crate::proxy::bodies::{BoxError, PollFrame};
use crate::proxy::net::stream::Stream;

/// Why a try gave no response.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect: {0}")]
    Connect(std::io::Error),
    #[error("timed out while connecting")]
    ConnectTimeout,
    #[error("the connect hung while other endpoints answered")]
    Overtaken,
    #[error("the endpoint did not answer, and has left its Service or is passed over")]
    Left,
    #[error("the connection closed or refused the request before it was taken")]
    Unsent,
    #[error("{0}")]
    Broken(BoxError),
    #[error("invalid response: {0}")]
    Invalid(String),
    #[error("timed out")]
    Timeout,
    #[error("the backend holds its whole share of the file descriptors")]
    OverShare,
    #[error("it took longer than the timeouts of its rule allow")]
    Overdue,
}

impl Failure {
    /// Why the proxy answers, if the request's last try ends with this.
    pub fn reason(&self) -> Reason {
        match self {
            Self::Connect(_) | Self::Left => Reason::UpstreamUnreachable,
            Self::ConnectTimeout | Self::Overtaken => Reason::UpstreamConnectTimeout,
            Self::Unsent | Self::Broken(_) => Reason::UpstreamBroken,
            Self::Invalid(_) => Reason::UpstreamInvalid,
            Self::Timeout => Reason::UpstreamTimeout,
            Self::OverShare => Reason::ConnectionShareExceeded,
            Self::Overdue => Reason::RuleTimeout,
        }
    }
}

/// The client's side of one connection. It carries one request at a time.
pub trait Client {
    /// Takes a request, which the polls then send.
    fn begin(&mut self, request: &Outbound<'_>, body: Upload) -> Result<(), Failure>;

    /// Sends the request and polls for the head of the response. With `hidden`, nothing will read those headers or the
    /// ones that are for this hop, so they may be left out.
    fn poll_head(&mut self, cx: &mut Context<'_>, hidden: Option<&[HeaderName]>) -> Poll<Result<Parts, Failure>>;

    fn poll_body(&mut self, cx: &mut Context<'_>) -> PollFrame;

    fn body_has_ended(&self) -> bool;

    fn body_size(&self) -> SizeHint;

    /// Reads what the protocol has to say after the body. It is polled only while [`Self::has_epilogue`].
    fn poll_epilogue(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    fn has_epilogue(&self) -> bool {
        false
    }

    /// Asked once a response has ended: whether another request may follow it.
    fn is_reusable(&self) -> bool;

    /// Asked while it is idle: whether the backend has closed it, or spoken out of turn.
    fn is_closed(&mut self) -> bool;

    /// Asked while it is idle: whether it can take a request now.
    fn is_ready(&mut self) -> bool {
        !self.is_closed()
    }

    /// The bare stream, after a 101 response.
    fn into_stream(self: Box<Self>) -> LocalBoxFuture<'static, Option<Stream>>;
}
