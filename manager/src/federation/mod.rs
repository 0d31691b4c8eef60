//! Carries the engine's messages to peers. What they say, and when, is the engine's to decide.

mod courier;
mod negotiating;
pub mod wire;

use std::sync::Arc;

use eridis_engine::federation::{Answer, FederationCommand, Message};
use eridis_engine::{Actor, Command, PeerName};
use eridis_proto::v1::ExchangeRequest;
use eridis_proto::v1::lending_service_client::LendingServiceClient;
use futures::future::BoxFuture;
use tokio::sync::watch;

pub use self::courier::Faults;
pub use self::negotiating::Negotiated;
use self::negotiating::Turns;
use crate::agents::Agents;
use crate::error::Failure;
use crate::peers::{PeerFault, Peers};
use crate::writer::Writer;

/// Takes messages to other sites.
pub trait Carrier: Send + Sync {
    fn carry<'a>(
        &'a self,
        site: &'a PeerName,
        message: Vec<u8>,
    ) -> BoxFuture<'a, Result<Vec<u8>, PeerFault>>;

    /// Changes whenever a site that was out of reach answers again.
    fn back(&self) -> watch::Receiver<()>;
}

impl Carrier for Peers {
    fn carry<'a>(
        &'a self,
        site: &'a PeerName,
        message: Vec<u8>,
    ) -> BoxFuture<'a, Result<Vec<u8>, PeerFault>> {
        let exchange = |transport| async move {
            let mut client =
                LendingServiceClient::new(transport).max_decoding_message_size(wire::LARGEST);
            client.exchange(ExchangeRequest { message }).await
        };
        Box::pin(async move { Ok(self.call(site, exchange).await?.answer) })
    }

    fn back(&self) -> watch::Receiver<()> {
        Peers::back(self)
    }
}

#[derive(Clone)]
pub struct Federation {
    writer: Writer,
    peers: Arc<dyn Carrier>,
    agents: Agents,
    turns: Arc<Turns>,
}

impl Federation {
    pub fn new(writer: Writer, peers: impl Carrier + 'static, agents: Agents) -> Self {
        Self { writer, peers: Arc::new(peers), agents, turns: Arc::default() }
    }

    /// The answer has yet to be vetted.
    pub async fn ask(&self, site: &PeerName, message: &Message) -> Result<Answer, PeerFault> {
        let answer = self.peers.carry(site, wire::encode(message)).await?;
        wire::decode(&answer).map_err(PeerFault::Nonsense)
    }

    /// Answers the message of the peer `home`.
    pub async fn receive(&self, home: PeerName, message: Message) -> Result<Answer, Failure> {
        let answered = self.writer.run(move |ledger| {
            let receive = FederationCommand::Receive(message.clone());
            ledger.execute(&Actor::Peer(home.clone()), Command::Federation(receive))?;
            Ok(ledger.ponder(|state, now| state.answer(now, &home, &message))??)
        });
        match answered.await {
            Err(Failure::Refused(refusal)) => Ok(Answer::Refused(refusal.to_string())),
            answered => answered,
        }
    }
}
