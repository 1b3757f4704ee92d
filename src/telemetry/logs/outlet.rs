//! A bounded queue of lines with a thread that writes them, so that a slow reader costs lines and never time.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tracing::Level;

use crate::model::observe::LogDestination;
use crate::panics::Vital;

const MAX_QUEUED_BYTES: usize = 4 << 20;
/// Lines gather for this long after a write, so that a busy worker does not wake the writer for each.
const BATCH_DELAY: Duration = Duration::from_millis(5);
const SYSLOG_LOOKUP_LIFETIME: Duration = Duration::from_secs(30);
const MAX_DATAGRAM_LENGTH: usize = 65_000;

pub struct Outlet {
    pub name: &'static str,
    started: AtomicBool,
    queue: Mutex<Queue>,
    filled: Condvar,
    written: Condvar,
    dropped: AtomicU64,
}

struct Queue {
    destination: LogDestination,
    lines: Lines,
    writing: bool,
}

struct Lines {
    text: Vec<u8>,
    /// A format may have line breaks of its own, so the ends are kept apart.
    ends: Vec<(usize, Level)>,
}

impl Lines {
    const fn new() -> Self {
        Self {
            text: Vec::new(),
            ends: Vec::new(),
        }
    }
}

impl Outlet {
    pub const fn new(name: &'static str, destination: LogDestination) -> Self {
        Self {
            name,
            started: AtomicBool::new(false),
            queue: Mutex::new(Queue {
                destination,
                lines: Lines::new(),
                writing: false,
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
        self.queue.lock().destination.clone_from(destination);
    }

    /// `line` ends in a line break.
    pub fn send(&self, level: Level, line: &[u8]) {
        let mut queue = self.queue.lock();
        let lines = &mut queue.lines;
        if lines.text.len() >= MAX_QUEUED_BYTES {
            self.count_dropped(1);
            return;
        }
        lines.text.extend_from_slice(line);
        lines.ends.push((lines.text.len(), level));
        drop(queue);
        self.filled.notify_one();
    }

    pub fn count_dropped(&self, lines: usize) {
        self.dropped.fetch_add(lines as u64, Ordering::Relaxed);
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub fn flush(&self, deadline: Instant) {
        let busy = |queue: &mut Queue| queue.writing || !queue.lines.ends.is_empty();
        self.written.wait_while_until(&mut self.queue.lock(), busy, deadline);
    }

    fn write_forever(&self) {
        let _vital = Vital;
        let mut lines = Lines::new();
        let mut syslog = None;
        // The destination of the last write, if that failed. Only the first failure of a run is logged.
        let mut failing = None;
        loop {
            let destination = {
                let mut queue = self.queue.lock();
                self.filled.wait_while(&mut queue, |queue| queue.lines.ends.is_empty());
                std::mem::swap(&mut queue.lines, &mut lines);
                queue.writing = true;
                queue.destination.clone()
            };
            match write(&lines, &destination, &mut syslog) {
                Ok(()) => failing = None,
                Err(error) => {
                    self.count_dropped(lines.ends.len());
                    if failing.as_ref() != Some(&destination) {
                        tracing::warn!(log = self.name, ?destination, %error, "cannot write a log; dropping its lines");
                    }
                    failing = Some(destination);
                }
            }
            lines.text.clear();
            lines.ends.clear();
            self.queue.lock().writing = false;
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
        let mut start = 0;
        for &(end, level) in &lines.ends {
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
            start = end;
        }
        Ok(())
    }
}
