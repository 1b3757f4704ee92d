//! gRPC backends, between a real client and a real server.

mod peers;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::channel::mpsc::{self, UnboundedSender};
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tonic::{Code, Status, Streaming};

use self::peers::{Client, Note, Pod};
use super::{annotated, slice_at};
use crate::faults::drill::Drill;
use crate::support::*;

fn serving(pod: &Pod, annotations: &[(&str, &str)]) -> Site {
    let app = annotated("app", &[&[("backend-protocol", "GRPC")], annotations].concat());
    Site::serving(&[]).with(slice_at(pod.address)).with(app).start()
}

fn plain_pod() -> Pod {
    Pod::start(false, |server| server)
}

/// The client's connection runs on another thread, so `test` may block.
fn with_client(proxy: std::net::SocketAddr, test: impl AsyncFnOnce(Client)) {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    let test = async { tokio::time::timeout(2 * PATIENCE, async { test(Client::connect(proxy).await).await }).await };
    runtime.block_on(test).expect("the calls did not end in time");
}

/// Reads a stream to its end, and returns the last note's number.
async fn last_count(notes: Result<Streaming<Note>, Status>) -> Result<u32, Status> {
    notes?.try_fold(0, async |_, note| Ok(note.count)).await
}

/// A two-way stream to `Echo`.
struct Chat(UnboundedSender<Note>, Streaming<Note>);

impl Chat {
    /// Waits for the response's headers before it sends anything, as many clients do.
    async fn open(client: &Client) -> Self {
        let (sender, notes) = mpsc::unbounded();
        Self(sender, client.stream("Echo", notes).await.unwrap())
    }

    async fn echoes(&mut self) -> bool {
        self.0.unbounded_send(Note::saying("ping")).is_ok()
            && self
                .1
                .message()
                .await
                .is_ok_and(|note| note == Some(Note::saying("ping")))
    }
}

#[test]
fn unary_calls_carry_their_metadata_and_their_errors() {
    for protocol in ["GRPC", "GRPCS", "grpc"] {
        let pod = Pod::start(protocol == "GRPCS", |server| server);
        let site = serving(&pod, &[("backend-protocol", protocol)]);
        with_client(site.https, async |client| {
            let note = Note::saying("x".repeat(300_000));
            let mut request = tonic::Request::new(note.clone());
            request.metadata_mut().insert("x-user", "ann".parse().unwrap());
            request.set_timeout(PATIENCE);
            let response = client.unary("Echo", request).await.unwrap();
            let seen = |name: &str| {
                response
                    .metadata()
                    .get(format!("seen-{name}"))
                    .map(|it| it.to_str().unwrap())
            };
            assert_eq!(
                ["x-user", "te", "authority", "x-real-ip", "connection"].map(seen),
                [
                    Some("ann"),
                    Some("trailers"),
                    Some("app.example.com"),
                    Some("127.0.0.1"),
                    None
                ]
            );
            assert!(seen("grpc-timeout").is_some() && *response.get_ref() == note);

            let mut later = client
                .stream("FailLater", stream::iter([Note::saying("first")]))
                .await
                .unwrap();
            assert_eq!(later.message().await.unwrap(), Some(Note::saying("first")));
            for error in [
                client.unary("Fail", Note::default()).await.unwrap_err(),
                later.message().await.unwrap_err(),
            ] {
                assert_eq!(
                    (error.code(), error.message()),
                    (Code::FailedPrecondition, "100% not ready")
                );
                assert_eq!(error.metadata().get("reason").unwrap(), "test");
            }
        });
    }
}

#[test]
fn busy_streams_outlast_the_timeouts_and_silent_ones_do_not() {
    let pod = plain_pod();
    let site = serving(&pod, &[("proxy-read-timeout", "2"), ("proxy-send-timeout", "2")]);
    with_client(site.https, async |client| {
        let slow = Note {
            count: 25,
            pause_ms: 200,
            ..Note::default()
        };
        let (both_ways, down, up, silent, unanswered) = tokio::join!(
            async { last_count(client.stream("Echo", slow.series()).await).await },
            async { last_count(client.stream("Series", stream::iter([slow.clone()])).await).await },
            async { last_count(client.stream("Count", slow.series()).await).await },
            async { last_count(client.stream("Echo", stream::pending()).await).await },
            client.unary("Hang", Note::default()),
        );
        assert_eq!([both_ways.unwrap(), down.unwrap(), up.unwrap()], [25, 25, 24]);
        assert!(silent.is_err());
        assert!(unanswered.unwrap_err().message().contains("504 Gateway Timeout"));
        wait_until("the server's calls end", || pod.tally.open.load(SeqCst) == 0);
    });
}

#[test]
fn a_chatty_server_survives_a_client_that_falls_behind() {
    let pod = plain_pod();
    let site = serving(&pod, &[("proxy-body-size", "0")]);
    with_client(site.https, async |client| {
        let mut bystander = Chat::open(&client).await;
        let flood = Note {
            count: 30_000,
            ..Note::default()
        };
        let unread = client.stream("Series", stream::iter([flood.clone()])).await;
        let mut sent = 0;
        wait_until("the server has sent all that it can", || {
            std::thread::sleep(Duration::from_millis(300));
            let now = pod.tally.sent.load(SeqCst);
            std::mem::replace(&mut sent, now) == now
        });
        assert!(bystander.echoes().await);
        assert_eq!(last_count(unread).await.unwrap(), flood.count);
    });
}

#[test]
fn responses_that_nobody_reads_stay_within_the_memory_budget() {
    let pod = plain_pod();
    let app = annotated("app", &[("backend-protocol", "GRPC")]);
    let site = Site::serving(&[]).with(slice_at(pod.address)).with(app);
    let drill = Drill::start(site.spec(json!({"memoryBudget": "16Mi"})));
    let before = drill.peak_memory();
    let flood = Note {
        count: u32::MAX,
        ..Note::saying("x".repeat(16_000))
    };
    with_client(drill.https, async |client| {
        let mut unread = Vec::new();
        for connection in [
            client,
            Client::connect(drill.https).await,
            Client::connect(drill.https).await,
        ] {
            for _ in 0..100 {
                unread.push(connection.stream("Series", stream::iter([flood.clone()])).await);
            }
        }
        drill.wait_until_over_share("memory");
        drill.assert_calm();
    });
    let grown = (drill.peak_memory() - before) >> 20;
    assert!(grown < 32, "it grew by {grown} MiB");
    drill.finish();
}

#[test]
fn a_chatty_client_survives_a_server_that_falls_behind() {
    let pod = plain_pod();
    let site = serving(&pod, &[("proxy-body-size", "0")]);
    with_client(site.https, async |client| {
        let mut bystander = Chat::open(&client).await;
        let flood = Note {
            count: 30_000,
            ..Note::default()
        };
        let late = stream::iter([Note {
            pause_ms: 2000,
            ..Note::default()
        }])
        .chain(flood.series());
        assert_eq!(
            last_count(client.stream("Count", late).await).await.unwrap(),
            flood.count
        );
        assert!(bystander.echoes().await);
    });
}

#[test]
fn a_cancelled_call_ends_at_the_server_and_harms_no_other() {
    let pod = plain_pod();
    let site = serving(&pod, &[("proxy-read-timeout", "600")]);
    let wait_for_calls = |count| {
        wait_until(&format!("{count} calls are open"), || {
            pod.tally.open.load(SeqCst) == count
        })
    };
    with_client(site.https, async |client| {
        let mut bystander = Chat::open(&client).await;
        for _ in 0..30 {
            let caller = client.clone();
            let unanswered = tokio::spawn(async move { caller.unary("Hang", Note::default()).await });
            let endless = Note {
                count: 1,
                pause_ms: 600_000,
                ..Note::default()
            };
            let answering = client.stream("Series", stream::iter([endless])).await.unwrap();
            wait_for_calls(3);
            unanswered.abort();
            drop(answering);
            wait_for_calls(1);
        }
        assert!(bystander.echoes().await);
    });
    wait_for_calls(0);
}

#[test]
fn a_stream_outlives_changes_but_not_its_pod() {
    let (old, new) = (plain_pod(), plain_pod());
    let mut site = serving(&old, &[]);
    with_client(site.https, async |client| {
        let mut chat = Chat::open(&client).await;
        site.configure(json!({"proxyRequestBuffering": true, "proxyBuffering": true, "useGzip": true}));
        site.apply(slice_at(new.address));
        assert!(chat.echoes().await);
        assert!(Chat::open(&client).await.echoes().await);
        assert_eq!(new.tally.sent.load(SeqCst), 1);

        drop(old);
        assert!(chat.1.message().await.is_err());
        let dead = Backend::dead();
        site.apply(slice_at(dead.address));
        assert!(
            client
                .unary("Echo", Note::default())
                .await
                .unwrap_err()
                .message()
                .contains("502 Bad Gateway")
        );
        let mut beside = slice_at(new.address);
        beside["metadata"]["name"] = json!("beside");
        site.apply(beside);
        for _ in 0..4 {
            client.unary("Echo", Note::saying("retried")).await.unwrap();
        }
    });
}

#[test]
fn a_server_that_takes_few_streams_at_once_holds_up_no_call() {
    let pod = Pod::start(false, |server| server.max_concurrent_streams(2));
    let site = serving(&pod, &[]);
    with_client(site.https, async |client| {
        let mut chats = join_all((0..20).map(|_| Chat::open(&client))).await;
        assert_eq!(join_all(chats.iter_mut().map(Chat::echoes)).await, [true; 20]);
    });
}

#[test]
fn a_call_that_the_server_refuses_unread_is_sent_again() {
    let pod = plain_pod();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut refusing = slice_at(listener.local_addr().unwrap());
    refusing["metadata"]["name"] = json!("refusing");
    let mut site = serving(&pod, &[]);
    site.apply(refusing);
    with_client(site.https, async |client| {
        let refusal = tokio::spawn(async move {
            let socket = tokio::net::TcpListener::from_std(listener)
                .unwrap()
                .accept()
                .await
                .unwrap()
                .0;
            let mut connection = h2::server::handshake(socket).await.unwrap();
            while let Some(Ok((_, mut response))) = connection.accept().await {
                response.send_reset(h2::Reason::REFUSED_STREAM);
            }
        });
        for _ in 0..4 {
            client.unary("Echo", Note::saying("hello")).await.unwrap();
        }
        refusal.await.unwrap();
    });
}

#[test]
fn the_body_limit_counts_a_whole_stream() {
    let pod = plain_pod();
    let site = serving(&pod, &[("proxy-body-size", "10k")]);
    with_client(site.https, async |client| {
        let notes = |count| stream::repeat(Note::saying("x".repeat(1000))).take(count);
        assert_eq!(last_count(client.stream("Count", notes(9)).await).await.unwrap(), 8);
        assert!(last_count(client.stream("Count", notes(11)).await).await.is_err());
        assert!(last_count(client.stream("Echo", notes(11)).await).await.is_err());
    });
}

#[test]
fn an_answer_of_the_proxys_own_is_a_status_of_grpc() {
    let pod = plain_pod();
    let mut site = serving(&pod, &[("allowlist-source-range", "192.0.2.0/24")]);
    let assert_fails = |site: &Site, code, message: &str| {
        with_client(site.https, async |client| {
            let status = client.unary("Echo", Note::default()).await.unwrap_err();
            assert_eq!((status.code(), status.message()), (code, message));
        });
    };
    assert_fails(&site, Code::PermissionDenied, "HTTP status 403 Forbidden");
    site.wait_for_metric("tidegate_requests", &[r#"status="403""#], 1);
    let pages = Backend::always(Reply::status(503));
    site.set_pods("pages", &[&pages]);
    site.apply(
        Ingress::new("app")
            .to("none")
            .annotation("default-backend", "pages")
            .annotation("custom-http-errors", "503"),
    );
    assert_fails(&site, Code::Unavailable, "HTTP status 503 Service Unavailable");
    site.apply(Ingress::new("app").to("none"));
    assert_fails(&site, Code::Unavailable, "HTTP status 503 Service Unavailable");

    let with_type = |name| site.request(SECURE_APP).post("").header("Content-Type", name);
    let http2 = Http2::connect(&with_type(""));
    let [grpc, web] = ["application/grpc+proto", "application/grpc-web"].map(|name| http2.send(&with_type(name)));
    assert_eq!(
        (grpc.status(), grpc.header("grpc-status"), grpc.body.len()),
        (200, Some("14"), 0)
    );
    assert_eq!((web.status(), web.header("content-type")), (503, Some("text/html")));
}

#[test]
fn a_grpc_route_takes_calls_by_their_method_and_streams_both_ways() {
    use gateways::*;
    let pod = plain_pod();
    let echo = to("web").and("matches", json!([{"method": {"method": "Echo"}}]));
    let site = Site::builder()
        .spec(json!({"gatewayAddress": "Shared"}))
        .service("web", &[])
        .with(slice_at(pod.address));
    let site = site
        .with(objects::tls_secret("edge", &pki::issue("edge", &[])))
        .with(gateway("edge", [with_certificate("HTTPS", 443, "edge")]));
    let site = site
        .with(route(
            "GRPCRoute",
            "app",
            &["app.example.com"],
            json!([
                echo,
                to("missing").and("matches", json!([{"method": {"method": "Lost"}}]))
            ]),
        ))
        .start();
    with_client(site.https, async |client| {
        assert!(Chat::open(&client).await.echoes().await);
        for (method, code) in [("Fail", Code::Unimplemented), ("Lost", Code::Unavailable)] {
            assert_eq!(client.unary(method, Note::default()).await.unwrap_err().code(), code);
        }
    });
}
