//! Doors to one API server, each of which notes who came through: plain ones, and HTTP and SOCKS proxies.
//!
//! A proxy leads to that server whatever it is asked for, so nothing leaves the machine.

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, Mutex},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    Cluster,
    http::{runtime, serving},
};

#[derive(Clone, Copy)]
pub enum Door {
    /// Passes TLS on, and refuses plain HTTP as an API server does.
    Direct,
    HttpProxy,
    HttpsProxy,
    SocksProxy,
}

pub struct Relays {
    server: String,
    tls: TlsAcceptor,
    visits: Arc<Mutex<BTreeSet<String>>>,
    accepting: Vec<JoinHandle<()>>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Relays {
    pub fn to(cluster: &Cluster) -> Self {
        let tls = serving(&cluster.authority.loopback_server()).into();
        Self { server: cluster.address(), tls, visits: Arc::default(), accepting: Vec::new() }
    }

    /// Opens a door, and returns its port.
    pub fn open(&mut self, name: &'static str, door: Door) -> u16 {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let port = listener.local_addr().expect("an address").port();
        let (server, tls, visits) = (self.server.clone(), self.tls.clone(), Arc::clone(&self.visits));
        self.accepting.push(runtime().spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (server, tls, visits) = (server.clone(), tls.clone(), Arc::clone(&visits));
                tokio::spawn(async move {
                    let (mut client, remark) = admit(client, door, tls).await?;
                    visits.lock().expect("the visits").insert(format!("{name}{remark}"));
                    if remark.starts_with(" in plain HTTP") {
                        return client.write_all(b"HTTP/1.0 400 Bad Request\r\n\r\n").await;
                    }
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await.map(drop)
                });
            }
        }));
        port
    }

    /// Each door that was used since the last call, with what its visitor said there.
    pub fn take_visits(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.visits.lock().expect("the visits"))
    }
}

async fn admit(mut client: TcpStream, door: Door, tls: TlsAcceptor) -> io::Result<(Box<dyn Stream>, String)> {
    const TLS_HANDSHAKE: u8 = 22;
    client.set_nodelay(true)?;
    let mut first = [0];
    client.peek(&mut first).await?;
    let remark = match door {
        Door::Direct if first == [TLS_HANDSHAKE] => String::new(),
        Door::Direct => format!(" in plain HTTP{}", login_in(&head_of(&mut client).await?, "authorization")),
        Door::HttpProxy => tunnel(&mut client).await?,
        Door::HttpsProxy => {
            let mut client = tls.accept(client).await?;
            let remark = tunnel(&mut client).await?;
            return Ok((Box::new(client), remark));
        }
        Door::SocksProxy => socks(&mut client).await?,
    };
    Ok((Box::new(client), remark))
}

async fn head_of(client: &mut impl Stream) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    Ok(head)
}

fn login_in(head: &str, header: &str) -> String {
    let mut headers = head.lines().filter_map(|line| line.split_once(": "));
    let Some((_, value)) = headers.find(|(name, _)| name.eq_ignore_ascii_case(header)) else { return String::new() };
    let password = value.strip_prefix("Basic ").and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    format!(" with {}", password.map_or(value.to_owned(), |bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

async fn tunnel(client: &mut impl Stream) -> io::Result<String> {
    let head = head_of(client).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let host = head.split([' ', ':']).nth(1).unwrap_or_default();
    Ok(format!(" to {host}{}", login_in(&head, "proxy-authorization")))
}

async fn counted_text(client: &mut TcpStream) -> io::Result<String> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// RFC 1928 and 1929, for a target that is given by name.
async fn socks(client: &mut TcpStream) -> io::Result<String> {
    const PASSWORD: u8 = 2;
    client.read_u8().await?;
    let has_password = counted_text(client).await?.contains(char::from(PASSWORD));
    client.write_all(&[5, if has_password { PASSWORD } else { 0 }]).await?;
    let mut login = String::new();
    if has_password {
        client.read_u8().await?;
        login = format!(" with {}:{}", counted_text(client).await?, counted_text(client).await?);
        client.write_all(&[1, 0]).await?;
    }
    client.read_u32().await?;
    let host = counted_text(client).await?;
    client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).await?;
    Ok(format!(" to {host}{login}"))
}

impl Drop for Relays {
    fn drop(&mut self) {
        self.accepting.iter().for_each(JoinHandle::abort);
    }
}
