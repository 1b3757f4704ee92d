//! One request to the API server: its deadline, why it failed, and the pause before the next try.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::timeout;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// `None` when the API server gave no answer.
    pub status: Option<u16>,
    pub message: String,
}

impl Failure {
    pub fn unanswered(cause: impl Display) -> Self {
        Self {
            status: None,
            message: cause.to_string(),
        }
    }

    pub fn within(self, context: impl Display) -> Self {
        Self {
            message: format!("{context}: {}", self.message),
            ..self
        }
    }

    /// The API server is busy or out of reach, which says nothing about what was asked for.
    pub fn is_overload(&self) -> bool {
        matches!(self.status, None | Some(429 | 502..=504))
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self {
                status: Some(status.code),
                message: status.message.trim().to_owned(),
            },
            // The decoder's own error can quote a Secret.
            kube::Error::SerdeError(_) => Self {
                status: Some(200),
                message: "the answer does not decode".into(),
            },
            _ => {
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                Self::unanswered(causes.last().unwrap_or(&error))
            }
        }
    }
}

pub async fn request<T>(call: impl Future<Output = kube::Result<T>>, limit: Duration) -> Result<T, Failure> {
    match timeout(limit, call).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(Failure::unanswered("the request timed out")),
    }
}

pub fn retry_delay(failures: u32) -> Duration {
    FIRST_DELAY
        .saturating_mul(1 << failures.min(16))
        .min(MAX_DELAY)
        .mul_f64(0.5 + fastrand::f64() / 2.0)
}
