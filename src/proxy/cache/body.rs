//! The body of a cached response. It is paid for until its last reader has gone.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http_body::Frame;

use crate::base::budget::Charge;
use crate::proxy::bodies::response::Payload;
use crate::proxy::bodies::spill::Spill;
use crate::proxy::budgets::{Claim, Hold};

#[derive(Clone)]
pub enum StoredBody {
    Memory(Bytes),
    Disk(Spill, Arc<Charge>),
}

struct Charged {
    bytes: Box<[u8]>,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl StoredBody {
    pub(super) fn in_memory(bytes: Vec<u8>, charge: Charge) -> Self {
        Self::Memory(Bytes::from_owner(Charged {
            bytes: bytes.into(),
            _charge: charge,
        }))
    }

    pub fn length(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(file, _) => file.len,
        }
    }

    /// The part of `span` that it has. `claim` pays for what is read from disk.
    pub fn read(&self, span: Range<u64>, claim: &Rc<Claim>) -> Payload {
        let end = span.end.min(self.length());
        let mut span = span.start.min(end)..end;
        let (file, charge) = match self {
            Self::Memory(bytes) => return Payload::Bytes(bytes.slice(span.start as usize..span.end as usize)),
            Self::Disk(file, charge) => (file.clone(), charge.clone()),
        };
        let mut hold = Hold::new(claim);
        Payload::from_fn(async move || {
            let _paid = &charge;
            if span.is_empty() {
                return Ok(None);
            }
            let block = file.read(span.clone(), &mut hold).await?;
            span.start += block.len() as u64;
            Ok(Some(Frame::data(block)))
        })
    }
}
