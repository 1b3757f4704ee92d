//! The headers of a response that are meant for the proxy and not for the client.

use http::{HeaderMap, HeaderName, HeaderValue, header};
use smallvec::SmallVec;

use crate::model::route::proxying::Proxying;

/// What a backend asked of the proxy through `X-Accel-*` headers.
#[derive(Default)]
pub struct Acceleration {
    pub buffering: Option<bool>,
    pub rate: Option<u64>,
    pub redirect: Option<HeaderValue>,
}

impl Acceleration {
    /// Also returns the names of all headers that are not passed on.
    pub fn read(headers: &HeaderMap, proxying: &Proxying) -> (Self, SmallVec<[HeaderName; 8]>) {
        let (mut acceleration, mut unwanted) = (Self::default(), SmallVec::new());
        for (name, value) in headers {
            match name.as_str() {
                "x-accel-buffering" | "x-accel-charset" | "x-accel-expires" | "x-accel-limit-rate"
                | "x-accel-redirect" => {
                    let exceptions = proxying.accel_headers.as_deref();
                    if !exceptions.is_some_and(|each| each.ignored.contains(name)) {
                        acceleration.obey(name, value);
                    }
                    if exceptions.is_some_and(|each| each.passed.contains(name)) {
                        continue;
                    }
                }
                "transfer-encoding" => unwanted.push(header::CONTENT_LENGTH),
                "connection" | "keep-alive" | "x-pad" => {}
                _ if proxying.hidden_headers.contains(name) => {}
                _ => continue,
            }
            unwanted.push(name.clone());
        }
        (acceleration, unwanted)
    }

    fn obey(&mut self, name: &HeaderName, value: &HeaderValue) {
        match name.as_str() {
            "x-accel-buffering" if value.as_bytes().eq_ignore_ascii_case(b"yes") => self.buffering = Some(true),
            "x-accel-buffering" if value.as_bytes().eq_ignore_ascii_case(b"no") => self.buffering = Some(false),
            "x-accel-limit-rate" => self.rate = value.to_str().ok().and_then(|digits| digits.parse().ok()),
            "x-accel-redirect" => self.redirect = Some(value.clone()),
            _ => {}
        }
    }
}
