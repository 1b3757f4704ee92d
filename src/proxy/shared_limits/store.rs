//! The connection to Valkey or Redis, and the batches that are settled over it.
//!
//! Each number is the score of a sorted set's one member, since `ZADD GT` can raise that without a script.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, RedisConnectionInfo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::counters::{Report, SharedLimits};
use crate::model::limit_store::{LimitStore, StoreState};
use crate::model::tls::{SubjectName, UpstreamTls};
use crate::pki::trust_store::TrustStore;
use crate::proxy::upstream::tls::TlsClient;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// The pause between two batches, in which the next one gathers.
const BATCH_PAUSE: Duration = Duration::from_millis(2);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// A replica that the store has not heard from for this long no longer counts.
const REPLICA_LIFETIME_SECONDS: u32 = 5;
const REPLICAS_KEY: &str = "tidegate:replicas";
const CHAIN_DEPTH: usize = 8;

/// Settles with whichever store is `wanted`, for as long as the proxy runs.
pub async fn keep_settling(limits: &SharedLimits, mut wanted: watch::Receiver<Option<Arc<LimitStore>>>) {
    let name = rand::random::<u64>();
    loop {
        let store = wanted.borrow_and_update().clone();
        let work = async {
            let Some(store) = store else {
                limits.set_store_state(StoreState::Absent);
                return std::future::pending().await;
            };
            limits.set_store_state(StoreState::Down("it is being connected to".into()));
            loop {
                let Err(error) = Box::pin(settle_with(&store, limits, name)).await;
                let cause = format!("{:.300}", error.to_string());
                if limits.set_store_state(StoreState::Down(cause.clone())) {
                    tracing::warn!(
                        cause,
                        "rateLimitStore is unavailable; this replica enforces its share of each limit"
                    );
                }
                sleep(RECONNECT_PAUSE).await;
            }
        };
        tokio::select! {
            () = work => {}
            changed = wanted.changed() => if changed.is_err() { return },
        }
    }
}

/// Returns when the connection has failed.
async fn settle_with(store: &LimitStore, limits: &SharedLimits, name: u64) -> anyhow::Result<Infallible> {
    let mut session = timeout(CONNECT_TIMEOUT, Session::open(store))
        .await
        .context("it did not answer in time")??;
    let mut counted = 0;
    loop {
        let replicas = session.heartbeat(limits, name).await?;
        limits.count_in_store(replicas);
        if limits.set_store_state(StoreState::Connected) || replicas != counted {
            tracing::info!(replicas, "limits are shared through rateLimitStore");
        }
        counted = replicas;
        let next_heartbeat = Instant::now() + HEARTBEAT_EVERY;
        while Instant::now() < next_heartbeat
            && timeout_at(next_heartbeat.into(), limits.has_news.notified())
                .await
                .is_ok()
        {
            let (mut batch, has_more) = limits.take_batch();
            limits.count_in_store(session.report(&mut batch, limits.now()).await?);
            limits.settle(&batch, limits.now());
            if has_more {
                limits.has_news.notify_one();
            } else {
                sleep(BATCH_PAUSE).await;
            }
        }
    }
}

struct Session {
    connection: MultiplexedConnection,
    _driver: AbortOnDropHandle<()>,
    /// By how many seconds the store's clock is ahead of this replica's. Buckets are kept by the store's.
    ahead: f64,
}

impl Session {
    async fn open(store: &LimitStore) -> anyhow::Result<Self> {
        let address = &store.address;
        let socket = TcpStream::connect((&*address.host, address.port)).await?;
        socket.set_nodelay(true)?;
        if !address.is_tls {
            return Self::over(socket, store).await;
        }
        let trust = match &store.trust {
            Some(trust) => Some(trust.clone()),
            None => tokio::task::spawn_blocking(TrustStore::of_system).await?.map(Arc::new),
        };
        let policy = UpstreamTls {
            trust,
            verify: true,
            depth: CHAIN_DEPTH,
            send_name: true,
            subject_names: Vec::from_iter(address.host.parse().map(SubjectName::Address)),
            ..UpstreamTls::default()
        };
        let client = TlsClient::named(&policy, &address.host).map_err(|cause| anyhow!(cause))?;
        Self::over(client.handshake(socket, false).await?, store).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        store: &LimitStore,
    ) -> anyhow::Result<Self> {
        let mut login = RedisConnectionInfo::default()
            .set_db(store.address.database.into())
            .set_skip_set_lib_name();
        if let Some(username) = &store.username {
            login = login.set_username(username);
        }
        if let Some(password) = &store.password {
            login = login.set_password(password);
        }
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(ANSWER_TIMEOUT));
        let (connection, driver) = MultiplexedConnection::new_with_config(&login, stream, config).await?;
        Ok(Self {
            connection,
            _driver: AbortOnDropHandle::new(tokio::task::spawn_local(driver)),
            ahead: 0.0,
        })
    }

    /// Reads the store's clock and says that this replica lives. Returns how many do.
    async fn heartbeat(&mut self, limits: &SharedLimits, name: u64) -> redis::RedisResult<usize> {
        let asked = limits.now();
        let (seconds, microseconds): (f64, f64) = redis::cmd("TIME").query_async(&mut self.connection).await?;
        let moment = seconds + microseconds / 1e6;
        // A slow answer says little, so the estimate moves only as far as the answer proves it wrong.
        self.ahead = self.ahead.max(moment - limits.now()).min(moment - asked);

        let mut commands = redis::pipe();
        commands.cmd("ZADD").arg((REPLICAS_KEY, "GT", moment, name)).ignore();
        commands
            .cmd("ZREMRANGEBYSCORE")
            .arg((REPLICAS_KEY, 0, moment - f64::from(REPLICA_LIFETIME_SECONDS)))
            .ignore();
        commands
            .cmd("EXPIRE")
            .arg((REPLICAS_KEY, REPLICA_LIFETIME_SECONDS))
            .ignore();
        let (count,) = commands
            .cmd("ZCARD")
            .arg(REPLICAS_KEY)
            .query_async(&mut self.connection)
            .await?;
        Ok(count)
    }

    /// Sends a batch, and replaces its estimates with the store's counts. Returns how many replicas the store knows.
    async fn report(&mut self, batch: &mut [Report], now: f64) -> redis::RedisResult<usize> {
        let (mut commands, mut counts) = (redis::pipe(), Vec::new());
        commands.atomic().cmd("ZCARD").arg(REPLICAS_KEY);
        for report in &*batch {
            let mut count = 0;
            for cell in report.estimate.cells(report.requests, now, self.ahead) {
                let key = format!("tidegate:{}:{}", hex::encode(report.id), cell.suffix);
                commands.cmd("ZADD").arg((&key, "GT", cell.at_least, "n")).ignore();
                commands.cmd("ZINCRBY").arg((&key, cell.add, "n"));
                commands.cmd("EXPIRE").arg((&key, cell.lifetime)).ignore();
                count += 1;
            }
            counts.push(count);
        }
        let values: Vec<f64> = commands.query_async(&mut self.connection).await?;
        let (replicas, mut rest) = values.split_first().unwrap_or((&0.0, &[]));
        for (report, count) in batch.iter_mut().zip(counts) {
            let own = rest.split_off(..count).unwrap_or_default();
            report.estimate = report.estimate.settled(own, self.ahead);
        }
        Ok(*replicas as usize)
    }
}
