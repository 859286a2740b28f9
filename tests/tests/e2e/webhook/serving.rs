//! Requests that an API server would never send, and the end of the process.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use kcp_tests::{
    Webhook,
    http::runtime,
    load::{Protocol, Target},
    reviews::{self, UID},
    timing::peak_kib,
    wait_until,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::MEMORY_CAP_KIB;

const MIB: usize = 1024 * 1024;

fn target(webhook: &Webhook, protocol: Protocol) -> Target {
    Target::new(webhook.port.address(), "localhost", &webhook.ca, protocol)
}

fn downgrade() -> String {
    reviews::image_change("v1.12.1", "v1.11.1").to_string()
}

#[track_caller]
fn assert_still_judges(webhook: &Webhook) {
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let answer = target(webhook, protocol).post_once("/validate", downgrade()).unwrap();
        let answer: Value = serde_json::from_slice(&answer).unwrap();
        assert_eq!((&answer["response"]["uid"], &answer["response"]["allowed"]), (&json!(UID), &json!(false)));
    }
    let peak = peak_kib(webhook.process.id());
    assert!(peak < MEMORY_CAP_KIB, "{peak} KiB");
}

fn head(length: usize) -> String {
    format!("POST /validate HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")
}

/// All that the server sends before it closes the connection.
async fn last_words(mut stream: impl AsyncRead + Unpin) -> String {
    let mut words = Vec::new();
    let _ = timeout(Duration::from_secs(100), stream.read_to_end(&mut words)).await.expect("the server to hang up");
    String::from_utf8_lossy(&words).into_owned()
}

#[test]
fn a_review_that_cannot_be_understood_is_admitted_with_a_warning_and_counted() {
    let webhook = Webhook::start(&[]);
    let whole = downgrade();
    let containers = |text: &str| whole.replacen(r#""containers":["#, &format!(r#""containers":[{text}"#), 1);
    let with_uid = [
        containers("\"hunter2\","),
        containers(&format!("{}{},", "[".repeat(200_000), "]".repeat(200_000))),
        containers(&"{},".repeat(2 * MIB)),
        whole.replace(r#""oldObject":"#, r#""oldObject":null,"other":"#),
    ];
    let without_uid = ["", "null", "{}", "\u{0}", &whole[..whole.len() / 2], &"[".repeat(MIB)].map(String::from);
    for (bodies, uid) in [(&with_uid[..], UID), (&without_uid[..], "")] {
        for body in bodies {
            for path in ["/validate", "/mutate"] {
                let response = webhook.post(path, body.clone()).success()["response"].clone();
                assert_eq!((&response["allowed"], &response["uid"]), (&json!(true), &json!(uid)), "{response}");
                let warning = response["warnings"][0].as_str().unwrap();
                assert!(warning.starts_with("[review-not-checked]") && !warning.contains("hunter2"), "{warning}");
            }
        }
    }
    assert_eq!(webhook.metric(&["reviews_total", "unchecked"]), 20.0);
    assert!(!webhook.process.log().contains("hunter2"));
    assert_still_judges(&webhook);
}

#[test]
fn the_order_of_a_reviews_keys_does_not_matter() {
    let webhook = Webhook::start(&[]);
    let mut review = reviews::image_change("v1.12.1", "v1.11.1");
    let in_order = webhook.post("/validate", review.to_string()).success();
    review["request"] = review["request"].as_object().unwrap().clone().into_iter().rev().collect();
    assert_eq!(webhook.post("/validate", format!("{review:#}")).success(), in_order);
    assert_eq!(in_order["response"]["status"]["code"], 403);
}

#[test]
fn oversized_and_slow_requests_are_cut_off() {
    let webhook = Webhook::start(&[]);
    let http1 = target(&webhook, Protocol::Http1);
    let send = async |bytes: &[u8]| {
        let mut stream = http1.handshake().await.unwrap();
        // The server may hang up before it has read everything.
        let _ = stream.write_all(bytes).await;
        let _ = stream.flush().await;
        last_words(stream).await
    };
    let (announced_too_large, stalled_body) = (head(19 * MIB + 1), head(1000) + "{");
    runtime().block_on(async {
        let no_handshake = last_words(TcpStream::connect(webhook.port.address()).await.unwrap());
        let (too_large, stalled_body, stalled_head, no_request, no_handshake) = tokio::join!(
            send(announced_too_large.as_bytes()),
            send(stalled_body.as_bytes()),
            send(b"POST /validate HTTP/1.1\r\nhost"),
            send(b""),
            no_handshake,
        );
        assert!(too_large.starts_with("HTTP/1.1 413") && too_large.contains("19 MiB"), "{too_large}");
        assert!(stalled_body.starts_with("HTTP/1.1 408"), "{stalled_body}");
        assert_eq!([stalled_head, no_request, no_handshake], ["", "", ""]);

        let chunk = format!("{MIB:x}\r\n{}\r\n", " ".repeat(MIB));
        let unannounced = "POST /validate HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n";
        send((unannounced.to_owned() + &chunk.repeat(20)).as_bytes()).await;

        // Together, far more than the memory cap.
        let nearly_whole = head(8 * MIB) + &" ".repeat(7 * MIB);
        let closing = nearly_whole.replacen("host:", "connection: close\r\nhost:", 1);
        join_all((0..20).map(|_| send(closing.as_bytes()))).await;
    });
    assert!(webhook.metric(&["refused_requests_total", "too-large"]) >= 1.0);
    // Those that found no memory in time were told so.
    assert!(webhook.metric(&["reviews_total", "unchecked"]) >= 1.0);
    assert_eq!(webhook.metric(&["reviews_total"]), webhook.metric(&["reviews_total", "unchecked"]));
    assert_still_judges(&webhook);
}

#[test]
fn idle_connections_do_not_lock_the_api_server_out() {
    let webhook = Webhook::start(&[]);
    let http1 = target(&webhook, Protocol::Http1);
    let _idle = runtime().block_on(async {
        let mut in_use = http1.connect().await.unwrap();
        let mut idle = Vec::new();
        for count in 0..1000 {
            // Also what keeps this connection from timing out on a slow machine.
            if count % 600 == 0 {
                in_use.post("/validate", downgrade().into()).await.unwrap();
            }
            idle.push(http1.handshake().await.unwrap());
            // Let go of those that the server has closed, to stay within a limit of 1024 open files.
            if idle.len() > 600 {
                assert_eq!(last_words(idle.remove(0)).await, "");
            }
        }
        in_use.post("/validate", downgrade().into()).await.unwrap();
        idle
    });
    assert_still_judges(&webhook);
}

#[test]
fn sigterm_finishes_the_review_in_flight() {
    let mut webhook = Webhook::start(&["--shutdown-delay=0"]);
    let body = downgrade();
    let (sent, held_back) = body.split_at(100);
    let mut stream = runtime().block_on(async {
        let mut stream = target(&webhook, Protocol::Http1).handshake().await.unwrap();
        let head = head(body.len()).replace("host:", "expect: 100-continue\r\nhost:");
        stream.write_all((head + sent).as_bytes()).await.unwrap();
        stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
        stream
    });
    webhook.process.signal("TERM");
    wait_until("the listener to close", || std::net::TcpStream::connect(webhook.port.address()).is_err());
    let answer = runtime().block_on(async {
        stream.write_all(held_back.as_bytes()).await.unwrap();
        last_words(stream).await
    });
    assert!(answer.contains("connection: close") && answer.contains("coredns-downgrade"), "{answer}");
    assert!(webhook.process.wait_for_exit().success());
}

#[test]
fn it_turns_unready_but_answers_until_a_second_signal() {
    let mut webhook = Webhook::start(&["--shutdown-delay=1h"]);
    webhook.process.signal("TERM");
    wait_until("readiness to end", || webhook.admin("/readyz").status == 503);
    assert!(webhook.admin("/healthz").is_success());
    assert!(target(&webhook, Protocol::Http1).post_once("/other", Bytes::new()).is_err());
    assert_still_judges(&webhook);
    webhook.process.signal("TERM");
    assert_eq!(webhook.process.wait_for_exit().code(), Some(1));
}
