//! Connections to the other replicas, by mutual TLS.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use eridis_proto::connect_as_site;
use eridis_proto::token::Sha256;
use eridis_proto::v1::DeliverRequest;
use eridis_proto::v1::replication_service_client::ReplicationServiceClient;
use futures::FutureExt;
use futures::future::BoxFuture;
use tonic::transport::{Channel, Identity};

use super::{Member, Post};
use crate::Error;
use crate::tls::Authority;

/// Half of what a manager allows on one connection.
const CALLS_PER_CONNECTION: usize = 512;

/// Each call holds one of these, which is how a connection's calls are counted.
pub type Line = Arc<Channel>;
type Lines = Arc<tokio::sync::Mutex<Vec<Line>>>;

#[derive(Clone)]
pub struct Dialer {
    site: Sha256,
    identity: Arc<Identity>,
    lines: Arc<Mutex<HashMap<Vec<String>, Lines>>>,
}

impl Dialer {
    pub fn new(authority: &Authority) -> Result<Self, Error> {
        let identity = authority.client_identity()?.into();
        Ok(Self { site: authority.fingerprint(), identity, lines: Arc::default() })
    }

    pub fn site(&self) -> Sha256 {
        self.site
    }

    pub async fn line(&self, to: &Member) -> Result<Line, String> {
        let mut lines = self.lines(to).lock_owned().await;
        if let Some(line) = lines.iter().find(|it| Arc::strong_count(it) <= CALLS_PER_CONNECTION) {
            return Ok(line.clone());
        }
        let dialled = connect_as_site(&to.addresses, self.site, &self.identity).await;
        let line = Arc::new(dialled.map_err(|error| error.to_string())?);
        lines.push(line.clone());
        Ok(line)
    }

    /// A connection may be dead without knowing it. If they are locked, one is being made anew.
    pub fn hang_up(&self, to: &Member) {
        if let Ok(mut lines) = self.lines(to).try_lock() {
            lines.clear();
        }
    }

    fn lines(&self, to: &Member) -> Lines {
        let mut all = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        all.entry(to.addresses.clone()).or_default().clone()
    }

    async fn deliver(&self, to: &Member, letter: Vec<u8>) -> Result<Vec<u8>, String> {
        let line = self.line(to).await?;
        let mut client = ReplicationServiceClient::new(Channel::clone(&line));
        let delivered = client.deliver(DeliverRequest { letter }).await;
        Ok(delivered.map_err(|status| status.message().to_owned())?.into_inner().answer)
    }
}

impl Post for Dialer {
    /// The call goes on if its caller gives up: a server hangs up on many cancelled ones.
    fn send(
        &self,
        to: &Member,
        letter: Vec<u8>,
        patience: Duration,
    ) -> BoxFuture<'static, Result<Vec<u8>, String>> {
        let (dialer, to) = (self.clone(), to.clone());
        let call = tokio::spawn(async move {
            let answer = tokio::time::timeout(patience, dialer.deliver(&to, letter)).await;
            answer.unwrap_or(Err("it does not answer".into())).inspect_err(|_| dialer.hang_up(&to))
        });
        call.map(|ended| ended.unwrap_or_else(|error| Err(error.to_string()))).boxed()
    }
}
