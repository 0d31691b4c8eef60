//! One port, which always accepts TLS, and plain text only from loopback.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::server::TlsStream;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::Connected;

use crate::stopped;

/// The first byte of a TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_GREETINGS: usize = 1024;
const CALLS_PER_CONNECTION: u32 = 1024;
const KEEP_ALIVE: Duration = Duration::from_secs(60);

/// Serves until `stop`, and then until the open connections have finished their calls.
pub async fn serve(
    socket: TcpListener,
    tls: ServerConfig,
    routes: Routes,
    stop: watch::Receiver<bool>,
) {
    let (plain, plain_connections) = mpsc::channel(1);
    let (secure, secure_connections) = mpsc::channel(1);
    let door = Arc::new(Door { tls: Arc::new(tls).into(), plain, secure });
    let accepting = async {
        tokio::select! { () = accept(socket, door.clone()) => {}, () = stopped(stop.clone()) => {} }
    };
    tokio::join!(
        accepting,
        answer(plain_connections, routes.clone(), stop.clone()),
        answer(secure_connections, routes, stop.clone()),
    );
}

async fn answer<Io>(connections: mpsc::Receiver<Io>, routes: Routes, stop: watch::Receiver<bool>)
where
    Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let connections = ReceiverStream::new(connections).map(Ok::<_, Infallible>);
    let served = Server::builder()
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        .http2_keepalive_interval(Some(KEEP_ALIVE))
        .serve_with_incoming_shutdown(routes, connections, stopped(stop));
    if let Err(error) = served.await {
        tracing::error!("the server ended: {error}");
    }
}

async fn accept(socket: TcpListener, door: Arc<Door>) {
    let mut greetings = JoinSet::new();
    loop {
        while greetings.try_join_next().is_some() {}
        if greetings.len() >= MOST_GREETINGS {
            greetings.join_next().await;
        }
        match socket.accept().await {
            Ok((stream, peer)) => {
                let door = door.clone();
                greetings.spawn(async move {
                    if let Ok(Err(error)) =
                        timeout(GREETING_TIMEOUT, door.greet(stream, peer)).await
                    {
                        tracing::debug!(%peer, "connection refused: {error}");
                    }
                });
            }
            Err(error) => {
                // Out of file descriptors, most likely, which trying at once would not mend.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

struct Door {
    tls: TlsAcceptor,
    plain: mpsc::Sender<TcpStream>,
    secure: mpsc::Sender<TlsStream<TcpStream>>,
}

impl Door {
    async fn greet(&self, stream: TcpStream, peer: SocketAddr) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut first = [0];
        stream.peek(&mut first).await?;
        if first == [TLS_HANDSHAKE] {
            self.secure.send(self.tls.accept(stream).await?).await.map_err(io::Error::other)
        } else if peer.ip().to_canonical().is_loopback() {
            self.plain.send(stream).await.map_err(io::Error::other)
        } else {
            Err(io::Error::other("plain text is accepted only from loopback"))
        }
    }
}
