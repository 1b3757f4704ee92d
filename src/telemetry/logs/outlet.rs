//! A bounded queue of lines with a thread that writes them, so that a slow reader costs lines and never time.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tracing::Level;

use crate::base::stripes::{STRIPES, Stripes};
use crate::model::observe::LogDestination;
use crate::panics::Vital;

/// The threads that log have equal parts of this.
const MAX_QUEUED_BYTES: usize = 4 << 20;
/// Lines gather for this long after a write, so that a busy worker does not wake the writer for each.
const BATCH_DELAY: Duration = Duration::from_millis(5);
const SYSLOG_LOOKUP_LIFETIME: Duration = Duration::from_secs(30);
const MAX_DATAGRAM_LENGTH: usize = 65_000;

pub struct Outlet {
    pub name: &'static str,
    started: AtomicBool,
    /// Each thread queues in a lane of its own, as far as there are enough.
    lanes: LazyLock<Stripes<Lines>>,
    /// A bit for each lane that has ever had a line.
    used_lanes: AtomicU64,
    /// Set by the first line of a batch.
    has_lines: AtomicBool,
    writer: Mutex<Writer>,
    filled: Condvar,
    written: Condvar,
    dropped: AtomicU64,
}

struct Writer {
    destination: LogDestination,
    is_writing: bool,
}

#[derive(Default)]
struct Lines {
    text: Vec<u8>,
    /// A format may have line breaks of its own, so the places are kept apart.
    places: Vec<Place>,
}

#[derive(Clone, Copy)]
struct Place {
    start: usize,
    end: usize,
    level: Level,
    queued: Instant,
}

impl Lines {
    fn push(&mut self, line: &[u8], level: Level, queued: Instant) {
        let start = self.text.len();
        self.text.extend_from_slice(line);
        self.places.push(Place {
            start,
            end: self.text.len(),
            level,
            queued,
        });
    }

    fn clear(&mut self) {
        self.text.clear();
        self.places.clear();
    }
}

/// Moves the lines of all lanes into `merged`, in the order in which they were queued.
fn merge(lanes: &mut [Lines], merged: &mut Lines) {
    let mut all = Vec::from_iter(
        lanes
            .iter()
            .flat_map(|lane| lane.places.iter().map(move |place| (place, lane))),
    );
    all.sort_by_key(|(place, _)| place.queued);
    for (place, lane) in all {
        merged.push(&lane.text[place.start..place.end], place.level, place.queued);
    }
    for lane in lanes {
        lane.clear();
    }
}

/// The number of this thread's lane.
fn own_lane() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LANE: u64 = THREADS.fetch_add(1, Ordering::Relaxed) % STRIPES as u64);
    LANE.with(|lane| *lane)
}

impl Outlet {
    pub const fn new(name: &'static str, destination: LogDestination) -> Self {
        Self {
            name,
            started: AtomicBool::new(false),
            lanes: LazyLock::new(|| Stripes::new(Lines::default)),
            used_lanes: AtomicU64::new(0),
            has_lines: AtomicBool::new(false),
            writer: Mutex::new(Writer {
                destination,
                is_writing: false,
            }),
            filled: Condvar::new(),
            written: Condvar::new(),
            dropped: AtomicU64::new(0),
        }
    }

    pub fn start(&'static self) -> io::Result<()> {
        if !self.started.swap(true, Ordering::Relaxed) {
            std::thread::Builder::new()
                .name(format!("{}-log", self.name))
                .spawn(|| self.write_forever())?;
        }
        Ok(())
    }

    pub fn redirect(&self, destination: &LogDestination) {
        self.writer.lock().destination.clone_from(destination);
    }

    /// `line` ends in a line break.
    pub fn send(&self, level: Level, line: &[u8]) {
        let (lane, used) = (own_lane(), self.used_lanes.load(Ordering::Relaxed));
        if used & (1 << lane) == 0 {
            self.used_lanes.fetch_or(1 << lane, Ordering::Relaxed);
        }
        let mut lines = self.lanes.of(lane).lock();
        if lines.text.len() >= MAX_QUEUED_BYTES / used.count_ones().max(1) as usize {
            return self.count_dropped(1);
        }
        lines.push(line, level, Instant::now());
        drop(lines);
        if !self.has_lines.load(Ordering::SeqCst) {
            let _writer = self.writer.lock();
            self.has_lines.store(true, Ordering::SeqCst);
            self.filled.notify_one();
        }
    }

    pub fn count_dropped(&self, lines: usize) {
        self.dropped.fetch_add(lines as u64, Ordering::Relaxed);
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub fn flush(&self, deadline: Instant) {
        let is_busy = |writer: &mut Writer| writer.is_writing || self.has_lines.load(Ordering::SeqCst);
        self.written
            .wait_while_until(&mut self.writer.lock(), is_busy, deadline);
    }

    /// Waits for lines, and swaps them with the empty lanes of `taken`. Returns where they go.
    fn take_batch(&self, taken: &mut [Lines]) -> LogDestination {
        let mut writer = self.writer.lock();
        self.filled
            .wait_while(&mut writer, |_| !self.has_lines.load(Ordering::SeqCst));
        self.has_lines.store(false, Ordering::SeqCst);
        writer.is_writing = true;
        // All are locked at once, or a line could overtake an earlier one of another lane.
        let mut lanes = Vec::from_iter(self.lanes.all().map(Mutex::lock));
        for (lane, empty) in lanes.iter_mut().zip(taken) {
            std::mem::swap(&mut **lane, empty);
        }
        writer.destination.clone()
    }

    fn write_forever(&self) {
        let _vital = Vital;
        let (mut taken, mut lines) = ([(); STRIPES].map(|()| Lines::default()), Lines::default());
        let mut syslog = None;
        // The destination of the last write, if that failed. Only the first failure of a run is logged.
        let mut failing = None;
        loop {
            let destination = self.take_batch(&mut taken);
            merge(&mut taken, &mut lines);
            match write(&lines, &destination, &mut syslog) {
                Ok(()) => failing = None,
                Err(error) => {
                    self.count_dropped(lines.places.len());
                    if failing.as_ref() != Some(&destination) {
                        tracing::warn!(log = self.name, ?destination, %error, "cannot write a log; dropping its lines");
                    }
                    failing = Some(destination);
                }
            }
            lines.clear();
            self.writer.lock().is_writing = false;
            self.written.notify_all();
            std::thread::sleep(BATCH_DELAY);
        }
    }
}

fn write(lines: &Lines, destination: &LogDestination, syslog: &mut Option<Syslog>) -> io::Result<()> {
    match destination {
        LogDestination::Stdout => io::stdout().write_all(&lines.text),
        LogDestination::Stderr => io::stderr().write_all(&lines.text),
        // Opened anew each time, so that the file can be rotated without a signal.
        LogDestination::File(path) => OpenOptions::new()
            .append(true)
            .create(true)
            .open(path)?
            .write_all(&lines.text),
        LogDestination::Syslog(server) => {
            let current = match syslog.take() {
                Some(known) if known.server == *server && Instant::now() < known.expires => known,
                _ => Syslog::find(server)?,
            };
            syslog.insert(current).send(lines)
        }
    }
}

struct Syslog {
    server: String,
    address: SocketAddr,
    socket: UdpSocket,
    expires: Instant,
}

impl Syslog {
    fn find(server: &str) -> io::Result<Self> {
        let address = server.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
        let socket = match address {
            SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
            SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
        }?;
        Ok(Self {
            server: server.into(),
            address,
            socket,
            expires: Instant::now() + SYSLOG_LOOKUP_LIFETIME,
        })
    }

    /// RFC 3164, with nginx's facility and tag, which receivers filter by.
    fn send(&self, lines: &Lines) -> io::Result<()> {
        const LOCAL7: u8 = 23 << 3;
        let time = jiff::Zoned::now().strftime("%b %e %H:%M:%S").to_string();
        let system = rustix::system::uname();
        let hostname = system.nodename().to_string_lossy();
        for &Place { start, end, level, .. } in &lines.places {
            let severity = match level {
                Level::ERROR => 3,
                Level::WARN => 4,
                Level::INFO => 6,
                _ => 7,
            };
            let mut datagram = format!("<{}>{time} {hostname} nginx: ", LOCAL7 + severity).into_bytes();
            datagram.extend_from_slice(lines.text[start..end].trim_ascii_end());
            datagram.truncate(MAX_DATAGRAM_LENGTH);
            self.socket.send_to(&datagram, self.address)?;
        }
        Ok(())
    }
}
