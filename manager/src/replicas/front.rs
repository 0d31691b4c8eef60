//! Where every call arrives. The leader answers it, and any other replica passes it on unread.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use eridis_proto::token::{Sha256, sha256};
use eridis_proto::v1::replication_service_server::{ReplicationService, ReplicationServiceServer};
use eridis_proto::v1::{DeliverRequest, DeliverResponse};
use eridis_proto::{REPLICAS_HEADER, Unanswered, errors, send_once};
use futures::FutureExt;
use futures::future::BoxFuture;
use http_body::Frame;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tonic::body::Body;
use tonic::codegen::http::{Extensions, Request, Response};
use tonic::codegen::{Bytes, Service, StdError};
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};
use tonic::{Code, Status};

use super::dialer::Line;
use super::{Dialer, LeaderId, Member, Replica, View};
use crate::error::Failure;
use crate::reign::Court;
use crate::stopped;

/// How long a call waits for a leader. An election takes a third of it.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(10);
/// One entry may hold a whole site.
const LARGEST_LETTER: usize = 1 << 30;
const RELAYED_HEADER: &str = "eridis-relayed";

/// Who made a call that another replica has passed on.
#[derive(Clone)]
pub struct Relayed {
    pub address: IpAddr,
    /// Whose certificate the caller showed.
    pub site: Option<Sha256>,
}

#[derive(Clone)]
struct Front(Arc<Shared>);

struct Shared {
    replica: Replica,
    dialer: Dialer,
    court: watch::Receiver<Option<Arc<Court>>>,
    stop: watch::Receiver<bool>,
}

/// `dialer` must not be the one for the journal, which users' calls could then hold up.
pub fn front(
    replica: Replica,
    dialer: Dialer,
    court: watch::Receiver<Option<Arc<Court>>>,
    stop: watch::Receiver<bool>,
) -> Routes {
    let own = dialer.site();
    let guard = move |request: tonic::Request<()>| match caller(request.extensions()).site {
        Some(site) if site == own => Ok(request),
        _ => {
            let message = "this call is for the site's replicas, which show a certificate";
            Err(errors::status(Code::Unauthenticated, "NO_CERTIFICATE", message.into(), None))
        }
    };
    let letters =
        ReplicationServiceServer::new(replica.clone()).max_decoding_message_size(LARGEST_LETTER);
    let routes = Routes::new(InterceptedService::new(letters, guard)).into_axum_router();
    let front = Front(Arc::new(Shared { replica, dialer, court, stop }));
    Routes::from(routes.fallback_service(front)).prepare()
}

#[tonic::async_trait]
impl ReplicationService for Replica {
    async fn deliver(
        &self,
        request: tonic::Request<DeliverRequest>,
    ) -> Result<tonic::Response<DeliverResponse>, Status> {
        Ok(DeliverResponse { answer: self.receive(&request.get_ref().letter).await }.into())
    }
}

impl<B> Service<Request<B>> for Front
where
    B: http_body::Body<Data = Bytes, Error: Into<StdError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let answer = self.clone().answer(request.map(Body::new));
        answer.map(|answer| Ok(answer.unwrap_or_else(Status::into_http))).boxed()
    }
}

impl Front {
    async fn answer(self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        let Shared { replica, court, stop, .. } = &*self.0;
        let (relayed, deadline) = (self.relayed(&request), Instant::now() + PATIENCE);
        loop {
            // Some reads do not go through the writer, so the lease is what keeps them current.
            let court = court.borrow().clone().filter(|court| court.term.holds_lease());
            let view = replica.view();
            if let Some(court) = court {
                if let Some(caller) = relayed {
                    request.extensions_mut().insert(caller);
                }
                let Ok(mut response) = court.routes.clone().call(request).await;
                if !view.addresses.is_empty()
                    && let Ok(addresses) = view.addresses.join(",").parse()
                {
                    response.headers_mut().insert(REPLICAS_HEADER, addresses);
                }
                return Ok(response);
            }
            if let (Some(leader), Some((id, member))) = (view.leader, view.leading_member())
                && id != replica.id()
            {
                // Passed on twice, it could go in circles.
                if relayed.is_some() {
                    return Err(Failure::Stopping.into());
                }
                request = match self.pass_on(request, leader, member).await {
                    Ok(response) => return Ok(response),
                    Err(Some(unsent)) => *unsent,
                    Err(None) => return Err(Failure::Stopping.into()),
                };
            }
            if *stop.borrow() {
                return Err(Failure::Stopping.into());
            }
            if Instant::now() > deadline {
                return Err(no_majority(&view));
            }
            sleep(PAUSE).await;
        }
    }

    /// Gives the request back if none of it was sent.
    async fn pass_on(
        &self,
        mut request: Request<Body>,
        leader: LeaderId,
        member: &Member,
    ) -> Result<Response<Body>, Option<Box<Request<Body>>>> {
        let (dialer, mut gone) = (&self.0.dialer, self.clone().gone(leader).boxed());
        let dialled = tokio::select! {
            biased;
            line = timeout(PATIENCE, dialer.line(member)) => line.ok().and_then(Result::ok),
            () = &mut gone => None,
        };
        let Some(line) = dialled else { return Err(Some(request.into())) };
        let Relayed { address, site } = caller(request.extensions());
        let origin = format!("{address} {}", site.map(hex::encode).unwrap_or_default());
        let origin = origin.trim_end().parse().map_err(|_| None)?;
        request.headers_mut().insert(RELAYED_HEADER, origin);
        let sent = tokio::select! {
            biased;
            sent = send_once(&line, request) => sent.map_err(|Unanswered { unsent, .. }| unsent),
            () = &mut gone => Err(None),
        };
        let response = sent.inspect_err(|_| dialer.hang_up(member))?;
        Ok(response.map(|body| Body::new(Relay { body, gone, _line: line })))
    }

    async fn gone(self, leader: LeaderId) {
        tokio::select! {
            _ = self.0.replica.until(|view| view.leader != Some(leader)) => {}
            () = stopped(self.0.stop.clone()) => {}
        }
    }

    /// Only one of this site's replicas is believed.
    fn relayed(&self, request: &Request<Body>) -> Option<Relayed> {
        let origin = request.headers().get(RELAYED_HEADER)?.to_str().ok()?;
        caller(request.extensions()).site.filter(|site| *site == self.0.dialer.site())?;
        let (address, site) = origin.split_once(' ').unwrap_or((origin, ""));
        Some(Relayed { address: address.parse().ok()?, site: hex::FromHex::from_hex(site).ok() })
    }
}

/// The other end of the connection.
fn caller(extensions: &Extensions) -> Relayed {
    let tls = extensions.get::<TlsConnectInfo<TcpConnectInfo>>();
    let tcp = tls.map(TlsConnectInfo::get_ref).or(extensions.get());
    let socket = tcp.and_then(TcpConnectInfo::remote_addr);
    Relayed {
        address: socket.map_or(Ipv4Addr::UNSPECIFIED.into(), |socket| socket.ip()),
        // The handshake has checked that the second certificate signed the first.
        site: tls.and_then(|tls| Some(sha256(tls.peer_certs()?.get(1)?))),
    }
}

fn no_majority(view: &View) -> Status {
    let voters = view.membership.voter_ids().count();
    let message = match voters {
        0 | 1 => "this manager is still starting; try again in a moment".into(),
        _ => format!(
            "this replica reaches no leader, so nothing was done. The site needs {} of its {voters} \
             replicas to run and to reach one another",
            voters / 2 + 1
        ),
    };
    errors::status(Code::Unavailable, "NO_MAJORITY", message, None)
}

/// The leader's reply, which breaks off when that leader goes, so that the caller tries again.
struct Relay {
    body: Body,
    gone: BoxFuture<'static, ()>,
    _line: Line,
}

impl http_body::Body for Relay {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        match Pin::new(&mut self.body).poll_frame(context) {
            Poll::Pending if self.gone.poll_unpin(context).is_ready() => {
                self.body = Body::empty();
                let mut trailers = <_>::default();
                let added = Status::from(Failure::Stopping).add_header(&mut trailers);
                Poll::Ready(Some(added.map(|()| Frame::trailers(trailers))))
            }
            polled => polled,
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
