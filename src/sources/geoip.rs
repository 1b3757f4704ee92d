//! Follows the files of the GeoIP2 databases. It polls, since a mounted volume may send no notice of a change.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::compile::Event;
use crate::geoip::Databases;

const EVERY: Duration = Duration::from_secs(2);

pub fn watch(databases: Arc<Databases>) -> std::io::Result<UnboundedReceiver<Event>> {
    let (events, receiver) = unbounded_channel();
    std::thread::Builder::new().name("geoip".into()).spawn(move || {
        loop {
            if databases.refresh() && events.send(Event::DatabasesChanged).is_err() {
                return;
            }
            std::thread::sleep(EVERY);
        }
    })?;
    Ok(receiver)
}
