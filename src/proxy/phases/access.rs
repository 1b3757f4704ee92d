//! The access phase.

use super::Job;
use crate::model::route::Route;
use crate::model::script::Halt;

pub(super) async fn check(job: &mut Job, route: &Route) -> Result<(), Halt> {
    let exchange = &job.flight.exchange;
    if route.access.blocks(exchange) || route.access.admits_address(exchange) == Some(false) {
        return Err(Halt::Status(403));
    }
    Ok(())
}
