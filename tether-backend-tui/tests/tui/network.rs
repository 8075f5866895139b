//! TLS, proxies and compression, against servers on loopback.

use std::fs;
use std::sync::Arc;

use async_compression::tokio::write::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tether_core::backend::Assembler;
use tether_core::{Block, ErrorKind, Message, Route, Stop, Usage};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc};
use tokio_rustls::TlsAcceptor;

use crate::{Fixture, hello, request, tether};

/// Serves each connection with `serve`, and returns the port.
async fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> u16
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    port
}

async fn read_head(socket: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut head = String::new();
    while socket.read_line(&mut head).await? > "\r\n".len() {}
    Ok(head)
}

/// Puts TLS in front of the stand-in. Its certificate is in the file `ca.pem`.
async fn secure(fixture: &mut Fixture) -> u16 {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(fixture.sandbox.data().join("ca.pem"), made.cert.pem()).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    #[allow(deprecated)]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    let tls = TlsAcceptor::from(Arc::new(config));
    let plain = fixture.upstream.url().trim_start_matches("http://").to_owned();
    let port = listen(move |socket| {
        let (accepted, plain) = (tls.accept(socket), TcpStream::connect(plain.clone()));
        async { io::copy_bidirectional(&mut accepted.await?, &mut plain.await?).await.map(drop) }
    });
    let port = port.await;
    fixture.set("ANTHROPIC_BASE_URL", format!("https://localhost:{port}/"));
    port
}

#[tokio::test]
async fn an_unknown_certificate_gets_no_request() {
    let mut fixture = Fixture::new().await;
    secure(&mut fixture).await;
    let message = fixture.refusal(fixture.config(), ErrorKind::Upstream).await;
    assert!(message.contains("certificate"), "{message}");
}

#[tokio::test]
async fn tls_goes_through_the_proxy_unless_the_host_is_exempt() {
    let mut fixture = Fixture::new().await;
    let target = secure(&mut fixture).await;
    let (seen, mut tunnels) = mpsc::unbounded_channel();
    let proxy = listen(move |socket| {
        let (seen, mut socket) = (seen.clone(), BufReader::new(socket));
        async move {
            seen.send(read_head(&mut socket).await?).unwrap();
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            let mut onward = TcpStream::connect(("127.0.0.1", target)).await?;
            io::copy_bidirectional(&mut socket, &mut onward).await.map(drop)
        }
    });
    fixture.set("HTTPS_PROXY", format!("http://user:word@127.0.0.1:{}", proxy.await));
    fixture.set("NODE_EXTRA_CA_CERTS", fixture.sandbox.data().join("ca.pem"));

    for (exempt, is_tunnelled) in [("other.invalid", true), ("other.invalid, localhost", false)] {
        fixture.set("NO_PROXY", exempt);
        let tether = tether(fixture.config());
        tether.complete(hello()).await.unwrap();
        tether.shutdown().await;
        let heads: Vec<_> = std::iter::from_fn(|| tunnels.try_recv().ok()).collect();
        let ours = heads.iter().find(|h| h.starts_with(&format!("CONNECT localhost:{target} ")));
        assert_eq!(ours.is_some(), is_tunnelled, "{heads:?}");
        assert!(ours.is_none_or(|head| head.contains("Basic dXNlcjp3b3Jk")), "{heads:?}");
        assert!(heads.iter().all(|head| !head.contains("127.0.0.1")), "{heads:?}");
    }
}

#[tokio::test]
async fn a_url_that_cannot_be_used_is_named_but_not_shown() {
    for name in ["HTTPS_PROXY", "ANTHROPIC_BASE_URL"] {
        let mut fixture = Fixture::new().await;
        fixture.set(name, "socks5://user:WORD@127.0.0.1:1");
        let message = fixture.refusal(fixture.config(), ErrorKind::Config).await;
        assert!(message.contains(name) && !message.contains("WORD"), "{message}");
    }
}

/// Answers in the encoding that the last message names, and pauses after the first text.
async fn compress(socket: TcpStream, shown: Arc<Notify>) -> io::Result<()> {
    let mut socket = BufReader::new(socket);
    let head = read_head(&mut socket).await?;
    // The CLI's own spelling shows that its headers were not made anew.
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
    let mut body = vec![0; length.unwrap().parse().unwrap()];
    socket.read_exact(&mut body).await?;
    assert!(head.contains("\nAccept-Encoding: gzip, deflate, br, zstd\r"), "{head}");
    let body = String::from_utf8(body).unwrap();
    let encoding = body.rsplit("ENCODE-").next().unwrap().split('"').next().unwrap();

    let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n";
    socket.write_all(format!("{head}content-encoding: {encoding}\r\n\r\n").as_bytes()).await?;
    let mut encoder: Box<dyn AsyncWrite + Send + Unpin> = match encoding {
        "gzip" => Box::new(GzipEncoder::new(socket)),
        "deflate" => Box::new(ZlibEncoder::new(socket)),
        "br" => Box::new(BrotliEncoder::new(socket)),
        _ => Box::new(ZstdEncoder::new(socket)),
    };
    let reply = [Block::text(encoding)];
    for event in Assembler::events("claude-sonnet-5-5", &reply, Stop::EndTurn, Usage::default()) {
        let mut data = serde_json::json!(event);
        if let Some(message) = data.get_mut("message") {
            message["id"] = format!("msg_{encoding}").into();
        }
        let frame = format!("event: {}\r\ndata: {data}\r\n\r\n", data["type"].as_str().unwrap());
        encoder.write_all(frame.as_bytes()).await?;
        encoder.flush().await?;
        if event.text().is_some() {
            shown.notified().await;
        }
    }
    encoder.shutdown().await
}

#[tokio::test]
async fn a_compressed_reply_streams_and_keeps_the_process() {
    let mut fixture = Fixture::new().await;
    let shown = Arc::new(Notify::new());
    let awaited = shown.clone();
    let port = listen(move |socket| compress(socket, awaited.clone())).await;
    fixture.set("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{port}"));
    let (tether, mut history) = (tether(fixture.config()), Vec::new());
    for encoding in ["gzip", "deflate", "br", "zstd"] {
        history.push(Message::user(format!("ENCODE-{encoding}")));
        let mut turn = tether.stream(request(&history));
        while turn.next().await.is_some_and(|event| event.text().is_none()) {}
        shown.notify_one();
        let reply = turn.finish().await.unwrap();
        assert_eq!(reply.message.text(), encoding);
        assert_eq!(reply.route == Route::Append, encoding != "gzip");
        history.push(reply.message);
    }
    tether.shutdown().await;
}
