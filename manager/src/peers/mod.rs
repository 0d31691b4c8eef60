//! Other sites' managers: who they are, and a warm, mutually authenticated channel to each.

pub mod addresses;
mod certificates;
mod fault;
mod greeting;
mod guard;
mod invitation;
mod joining;
mod link;
mod roll;
mod watch;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use eridis_engine::{Actor, Card, Command, PeerCommand, PeerName, SiteId};
use tonic::transport::Identity;
use tonic::{Response, Status};

pub use self::addresses::loopback_warning;
pub use self::certificates::AnySite;
pub use self::fault::PeerFault;
pub use self::guard::{PeerCaller, PeerGuard, SiteCaller, SiteGuard};
pub use self::invitation::{Invitation, REPLICA_INVITATION};
use self::link::Link;
pub use self::link::{Health, PeerTransport};
pub use self::roll::Roll;
use crate::error::Failure;
use crate::tls::Authority;
use crate::writer::{Ledger, Writer};
use crate::{Clock, Error};

/// Rises whenever managers of two versions could misunderstand each other.
pub const PROTOCOL: u32 = 1;
/// The most that a call to a peer costs, connecting included.
pub const TIMEOUT: Duration = Duration::from_secs(2);
/// In seconds. Sites whose clocks differ by more would not start a booking together.
const LARGEST_CLOCK_OFFSET: f64 = 5.0;

#[derive(Clone)]
pub struct Peers(Arc<Shared>);

struct Shared {
    writer: Writer,
    id: SiteId,
    identity: Identity,
    listening: SocketAddr,
    clock: Arc<dyn Clock>,
    links: Mutex<HashMap<SiteId, Arc<Link>>>,
    /// Held while this site joins another, whose first greeting may overtake its reply.
    joining: tokio::sync::Mutex<()>,
    back: tokio::sync::watch::Sender<()>,
}

impl Peers {
    pub fn new(
        writer: Writer,
        authority: &Authority,
        listening: SocketAddr,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, Error> {
        Ok(Self(Arc::new(Shared {
            writer,
            id: SiteId(authority.fingerprint()),
            identity: authority.client_identity()?,
            listening,
            clock,
            links: Mutex::default(),
            joining: <_>::default(),
            back: <_>::default(),
        })))
    }

    /// Makes one unary call, within [`TIMEOUT`], and notes what it shows of the peer's health.
    pub async fn call<T, Reply: Future<Output = Result<Response<T>, Status>>>(
        &self,
        name: &PeerName,
        call: impl FnOnce(PeerTransport) -> Reply,
    ) -> Result<T, PeerFault> {
        let roll = self.roll();
        let peer = roll.listed.get(name).filter(|peer| !peer.revoked).ok_or(PeerFault::Revoked)?;
        let link = self.link(peer.card.id);
        let outcome = link.call(self, &peer.card, TIMEOUT, call).await;
        if let Err(PeerFault::Revoked) = outcome {
            self.learn_revoked(peer.card.id).await?;
        }
        let fault = outcome.as_ref().err().filter(|fault| fault.is_of_the_link());
        if link.note(name, fault.cloned(), self.time()) {
            self.0.back.send_replace(());
        }
        outcome
    }

    /// Changes whenever a peer that was out of reach answers again.
    pub fn back(&self) -> tokio::sync::watch::Receiver<()> {
        self.0.back.subscribe()
    }

    pub fn health(&self, id: SiteId) -> Health {
        self.links().get(&id).map(|link| link.health()).unwrap_or_default()
    }

    async fn learn_revoked(&self, id: SiteId) -> Result<(), PeerFault> {
        let noted = self.0.writer.run(move |ledger| revoked(ledger, id)).await;
        // Until it is on disk, callers must not take the link as ended.
        noted.map_err(|failure| PeerFault::Down(failure.to_string()))
    }

    fn own_card(&self) -> Card {
        let inventory = self.0.writer.roster().inventory.clone();
        let site = inventory.site();
        let addresses = match &site.lending.address {
            Some(given) => vec![given.clone()],
            None => addresses::of(self.0.listening),
        };
        let addresses = addresses::with(addresses, &self.0.writer.term().replica().view());
        Card { id: self.0.id, site_name: site.name.clone(), addresses }
    }

    /// The system's own, since that is what a peer's is compared with.
    fn time(&self) -> Duration {
        self.0.clock.read().0
    }

    fn roll(&self) -> Arc<Roll> {
        self.0.writer.roster().peers.clone()
    }

    fn link(&self, id: SiteId) -> Arc<Link> {
        self.links().entry(id).or_default().clone()
    }

    fn links(&self) -> MutexGuard<'_, HashMap<SiteId, Arc<Link>>> {
        self.0.links.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Records what an authenticated peer has said.
fn record(ledger: &mut Ledger, command: PeerCommand) -> Result<(), Failure> {
    ledger.execute(&Actor::System, Command::Peers(command)).map(drop)
}

fn revoked(ledger: &mut Ledger, id: SiteId) -> Result<(), Failure> {
    if let Some((name, _)) = ledger.state().peer_by_id(id).filter(|(_, peer)| !peer.revoked) {
        tracing::warn!(peer = %name, "the peer has removed this site, so bookings across it end");
    }
    record(ledger, PeerCommand::Revoked(id))
}
