//! One socket of `udpServices` or of a UDP listener. It sorts datagrams into sessions, and all of them live on its worker.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lru::LruCache;
use socket_pktinfo::PktInfoUdpSocket;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::spawn_local;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::datagrams::{Datagrams, Flow};
use super::udp_session;
use crate::base::budget::Charge;
use crate::model::streams::Port;
use crate::panics::Vital;
use crate::proxy::budgets::{Accounts, Holder};
use crate::proxy::downstream::listener::PAUSE_AFTER_ERROR;
use crate::proxy::worker::Worker;
use crate::telemetry::budgets::{Remedy, Resource};

/// Each session takes a descriptor and an ephemeral port. Past this many in all, a socket with more than its share
/// ends its least recently used session for each new one.
const MAX_SESSIONS: usize = 8192;
/// What may wait for the sessions of one socket, and what a datagram counts for besides its bytes.
const MAX_QUEUED_BYTES: usize = 4 << 20;
const DATAGRAM_OVERHEAD: usize = 64;
const MAX_DATAGRAM_LENGTH: usize = 65_535;
/// The memory of a session.
const SESSION_COST: u64 = 6 << 10;

static SOCKETS: AtomicUsize = AtomicUsize::new(0);
static SESSIONS: AtomicUsize = AtomicUsize::new(0);

pub struct Bound {
    pub socket: PktInfoUdpSocket,
    pub port: Port,
    pub removed: CancellationToken,
}

pub struct Datagram {
    pub bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
    _memory: Charge,
}

impl Datagram {
    /// Gives its room in the queue back.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// What a socket shares with its sessions.
pub struct UdpListener {
    pub port: Port,
    pub socket: Datagrams,
    pub worker: Rc<Worker>,
    /// Every datagram is read into this, so that an idle session holds no buffer.
    pub scratch: RefCell<Vec<u8>>,
    sessions: RefCell<LruCache<Flow, SessionHandle>>,
    accounts: Arc<Accounts>,
    room: Arc<Semaphore>,
    running: TaskTracker,
}

/// Dropping it ends its session.
struct SessionHandle {
    inbox: mpsc::UnboundedSender<Datagram>,
    _counted: Counted,
    /// For its memory and its descriptor.
    _charges: [Charge; 2],
}

/// Counts its owner in a total, until it is dropped.
struct Counted(&'static AtomicUsize);

impl Counted {
    fn among(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Runs until the port is removed, or the proxy drains and the last session has ended.
pub async fn serve(worker: Rc<Worker>, Bound { socket, port, removed }: Bound) {
    let socket = match Datagrams::new(socket) {
        Ok(socket) => socket,
        Err(error) => return tracing::error!(%port, %error, "the listener failed"),
    };
    let (_counted, _vital) = (Counted::among(&SOCKETS), Vital);
    let listener = Rc::new(UdpListener {
        accounts: worker.shared.budgets.of(Holder::Port(port)),
        port,
        socket,
        worker,
        scratch: RefCell::new(vec![0; MAX_DATAGRAM_LENGTH]),
        sessions: RefCell::new(LruCache::unbounded()),
        room: Semaphore::new(MAX_QUEUED_BYTES).into(),
        running: TaskTracker::new(),
    });
    let receiving = async {
        loop {
            if let Err(error) = listener.socket.when_readable(|| listener.receive()).await {
                tracing::error!(%port, %error, "cannot receive a datagram");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    };
    let drained = async {
        listener.worker.draining.cancelled().await;
        listener.running.close();
        listener.running.wait().await;
    };
    tokio::select! {
        () = receiving => {}
        () = drained => {}
        () = removed.cancelled() => {}
    }
    listener.sessions.borrow_mut().clear();
}

impl UdpListener {
    fn refuse(&self, resource: Resource) {
        self.accounts.report(resource, Remedy::Refused);
        self.worker.recorder.datagram_dropped(self.port);
    }

    /// Ends the least recently used session if there is no room for one more. Returns whether a new one may start.
    fn make_room(&self, sessions: &mut LruCache<Flow, SessionHandle>) -> bool {
        // The datagrams that wait need room as well, so sessions leave some.
        let lacking = if !self.accounts.memory.has_room(SESSION_COST + MAX_DATAGRAM_LENGTH as u64) {
            Some(Resource::Memory)
        } else if !self.accounts.connections.has_room(1) {
            Some(Resource::Connections)
        } else {
            None
        };
        let share = MAX_SESSIONS / SOCKETS.load(Ordering::Relaxed).max(1);
        match lacking {
            Some(resource) if sessions.is_empty() => {
                self.refuse(resource);
                return false;
            }
            Some(resource) => self.accounts.report(resource, Remedy::ClosedIdle),
            None if SESSIONS.load(Ordering::Relaxed) >= MAX_SESSIONS && sessions.len() >= share => {}
            None => return true,
        }
        sessions.pop_lru();
        true
    }

    /// Reads one datagram, and queues it for its flow's session, which it starts if there is none.
    fn receive(self: &Rc<Self>) -> io::Result<()> {
        let mut scratch = self.scratch.borrow_mut();
        let (length, flow) = self.socket.try_receive(&mut scratch)?;
        let Ok(room) = self
            .room
            .clone()
            .try_acquire_many_owned((length + DATAGRAM_OVERHEAD) as u32)
        else {
            self.worker.recorder.datagram_dropped(self.port);
            return Ok(());
        };
        let mut memory = Charge::new(self.accounts.memory.clone());
        if !memory.try_add((length + DATAGRAM_OVERHEAD) as u64) {
            self.refuse(Resource::Memory);
            return Ok(());
        }
        let mut datagram = Datagram {
            bytes: scratch[..length].to_vec(),
            _room: room,
            _memory: memory,
        };
        let mut sessions = self.sessions.borrow_mut();
        if let Some(session) = sessions.get(&flow) {
            match session.inbox.send(datagram) {
                Ok(()) => return Ok(()),
                Err(unsent) => datagram = unsent.0,
            }
        }
        if self.running.is_closed() {
            self.worker.recorder.datagram_dropped(self.port);
            return Ok(());
        }
        if !self.make_room(&mut sessions) {
            return Ok(());
        }
        let (sender, mut inbox) = mpsc::unbounded_channel();
        let costs = [(&self.accounts.memory, SESSION_COST), (&self.accounts.connections, 1)];
        let handle = SessionHandle {
            inbox: sender,
            _counted: Counted::among(&SESSIONS),
            _charges: costs.map(|(account, cost)| {
                let mut charge = Charge::new(account.clone());
                charge.set(cost);
                charge
            }),
        };
        sessions.put(flow, handle);
        let listener = self.clone();
        spawn_local(self.running.track_future(async move {
            let mut next = Some(datagram);
            // What came while a session was ending starts the next.
            while let Some(first) = next {
                udp_session::run(&listener, flow, first, &mut inbox).await;
                next = inbox.try_recv().ok();
            }
            // After an eviction the entry, if any, is a later session's.
            if !inbox.is_closed() {
                listener.sessions.borrow_mut().pop(&flow);
            }
        }));
        Ok(())
    }
}
