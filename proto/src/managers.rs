//! The way to a site, through whichever of its replicas reaches the leader.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, Request, Response};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use crate::connection::{ConnectError, endpoints, explain};
use crate::errors;
use crate::resend::{Unanswered, send_once};
use crate::token::Sha256;
use crate::v1::GetPresenceRequest;
use crate::v1::presence_service_client::PresenceServiceClient;

/// On every reply of a site with several replicas: their addresses, with commas.
pub const REPLICAS_HEADER: &str = "eridis-replicas";

/// Where there is another replica to turn to, a silent one is pinged this soon, and then given up.
const KEEP_ALIVE: Duration = Duration::from_secs(2);
/// A replica waits a little less for a leader.
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Managers(Arc<Shared>);

struct Shared {
    given: String,
    authority: Option<Sha256>,
    known: Mutex<Known>,
    choosing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    /// The last header that named the replicas.
    told: String,
    chosen: Option<Arc<Chosen>>,
}

struct Chosen {
    channel: Channel,
    /// When it was made, if no other replica was known then.
    alone_since: Option<Instant>,
}

impl Managers {
    /// It connects at the first call.
    pub(crate) fn new(urls: &str, authority: Option<Sha256>) -> Result<Self, ConnectError> {
        endpoints(urls, authority, None)?;
        let (known, choosing) = <_>::default();
        Ok(Self(Arc::new(Shared { given: urls.into(), authority, known, choosing })))
    }

    pub(crate) async fn connected(self) -> Result<Self, ConnectError> {
        self.chosen().await.map(|_| self)
    }

    /// The replicas that the site has named, as addresses that are reached by TLS.
    pub(crate) fn told(&self) -> Vec<String> {
        let known = self.known();
        let addresses = known.told.split(',').filter(|address| !address.is_empty());
        addresses.map(|address| format!("https://{address}")).collect()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn chosen(&self) -> Result<Arc<Chosen>, ConnectError> {
        let current = || self.known().chosen.clone();
        if let Some(chosen) = current() {
            return Ok(chosen);
        }
        // Calls that wait here give up together, and not one after another.
        let began = Instant::now();
        let _turn = self.0.choosing.lock().await;
        if let Some(chosen) = current() {
            return Ok(chosen);
        }
        let Shared { given, authority, .. } = &*self.0;
        if began.elapsed() > KEEP_ALIVE {
            return Err(unreachable(given, "none answers"));
        }
        let mut all = endpoints(given, *authority, None)?;
        all.extend(endpoints(&self.told().join(","), *authority, None).unwrap_or_default());
        let mut seen = HashSet::new();
        all.retain(|endpoint| seen.insert(endpoint.uri().authority().map(ToString::to_string)));
        let chosen = Arc::new(match &all[..] {
            [only] => {
                let channel = only.connect().await.map_err(|error| explain(given, &error))?;
                Chosen { channel, alone_since: Some(Instant::now()) }
            }
            _ => Chosen { channel: first_with_a_leader(given, all).await?, alone_since: None },
        });
        self.known().chosen = Some(chosen.clone());
        Ok(chosen)
    }

    fn give_up(&self, chosen: &Arc<Chosen>) {
        self.known().chosen.take_if(|current| Arc::ptr_eq(current, chosen));
    }

    fn learn(&self, chosen: &Arc<Chosen>, headers: &HeaderMap) {
        if let Some(told) = headers.get(REPLICAS_HEADER).and_then(|told| told.to_str().ok()) {
            told.clone_into(&mut self.known().told);
            // A client that stays gets a connection that is quicker to notice a silent replica.
            if chosen.alone_since.is_some_and(|since| since.elapsed() > KEEP_ALIVE) {
                self.give_up(chosen);
            }
        }
        let code = headers.get("grpc-status").map(|code| Code::from_bytes(code.as_bytes()));
        if code == Some(Code::Unavailable)
            && !headers.contains_key(REPLICAS_HEADER)
            && (chosen.alone_since.is_none() || !self.known().told.is_empty())
        {
            self.give_up(chosen);
        }
    }

    async fn send(self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        let mut may_resend = true;
        loop {
            let chosen = self.chosen().await.map_err(|error| {
                let mut status = Status::unavailable(error.to_string());
                status.set_source(Arc::new(error));
                status
            })?;
            let sent = send_once(&chosen.channel, request).await;
            request = match sent.inspect_err(|_| self.give_up(&chosen)) {
                Ok(response) => {
                    self.learn(&chosen, response.headers());
                    return Ok(response);
                }
                Err(Unanswered { unsent: Some(unsent), .. }) if may_resend => *unsent,
                Err(Unanswered { cause, .. }) => return Err(Status::from_error(cause.into())),
            };
            may_resend = false;
        }
    }
}

impl tower::Service<Request<Body>> for Managers {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Response<Body>, Status>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.clone().send(request).boxed()
    }
}

/// A replica that is frozen or cut off still takes connections, so each is asked something that
/// only the leader answers.
async fn first_with_a_leader(urls: &str, all: Vec<Endpoint>) -> Result<Channel, ConnectError> {
    let probe = async |endpoint: Endpoint| {
        let endpoint =
            endpoint.http2_keep_alive_interval(KEEP_ALIVE).keep_alive_timeout(KEEP_ALIVE);
        let channel = endpoint.connect().await.map_err(|error| (false, explain(urls, &error)))?;
        let mut client = PresenceServiceClient::new(channel.clone());
        let asked = client.get_presence(GetPresenceRequest::default());
        match tokio::time::timeout(PROBE_TIMEOUT, asked).await {
            Ok(Err(status)) if status.code() == Code::NotFound => Ok(channel),
            Ok(Err(status)) if errors::reason(&status).as_deref() == Some("NO_MAJORITY") => {
                let address = endpoint.uri().authority().map_or(urls, |it| it.as_str()).into();
                Err((true, ConnectError::NoLeader { address, answer: status.message().into() }))
            }
            Ok(Err(status)) => Err((true, unreachable(urls, status.message()))),
            _ => Err((false, unreachable(urls, "it does not answer"))),
        }
    };
    let (mut probes, mut failures) = (FuturesUnordered::new(), Vec::new());
    for endpoint in all {
        probes.push(probe(endpoint));
    }
    while let Some(outcome) = probes.next().await {
        match outcome {
            Ok(channel) => return Ok(channel),
            Err(failure) => failures.push(failure),
        }
    }
    // A replica's own word says most, and a stranger at one address does not rule out the others.
    let telling = failures.into_iter().max_by_key(|(answered, error)| {
        let has_no_leader = matches!(error, ConnectError::NoLeader { .. });
        (has_no_leader, *answered, matches!(error, ConnectError::Unreachable { .. }))
    });
    Err(telling.map_or_else(|| ConnectError::BadAddress(urls.into()), |(_, error)| error))
}

fn unreachable(urls: &str, cause: &str) -> ConnectError {
    ConnectError::Unreachable { addresses: urls.into(), cause: cause.into() }
}
