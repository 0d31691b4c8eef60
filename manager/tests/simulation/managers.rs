//! A manager's process: the real replica, store, writer, reconciler, hub of agents and courier.

use std::sync::Arc;
use std::time::Duration;

use eridis_engine::{
    Actor, Card, Command, NodeId, PeerCommand, PeerName, Role, Site, SiteId, TokenDigest,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;

use super::network::call;
use super::nodes::{self, Switch};
use super::scheduler::{self, Lane, Place};
use super::world::{OUTSIDE, PEER, pause, with};
use crate::agents::Agents;
use crate::error::Failure;
use crate::federation::{Carrier, Federation, wire};
use crate::peers::PeerFault;
use crate::reconciler::{Drivers, Reconciler};
use crate::replicas::{Member, Post, Replica, ReplicaId, Term};
use crate::store::Store;
use crate::writer::{self, Desk, Ledger, Writer};
use crate::{Clock, Error, Retention};

pub fn site() -> Site {
    eridis_formats::site::parse(include_str!("site.toml"), "site.toml").expect("a valid site")
}

pub fn user() -> Actor {
    Actor::User("operator".into())
}

#[derive(Clone)]
pub struct Leader {
    pub writer: Writer,
    pub agents: Agents,
    pub federation: Federation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Which {
    Home,
    Peer,
}

impl Which {
    pub fn at(place: Place) -> Self {
        if place == PEER { Self::Peer } else { Self::Home }
    }

    fn other(self) -> Self {
        if self == Self::Home { Self::Peer } else { Self::Home }
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The place of one that believes that it leads, which may be wrong.
    pub fn any_leader(self) -> Option<Place> {
        with(|world| {
            let leads =
                |&place: &Place| Self::at(place) == self && world.hosts[place].leader.is_some();
            fastrand::choice(Vec::from_iter((0..=PEER).filter(leads)))
        })
    }

    /// Calls a leader from outside. `None` if no answer comes.
    pub async fn ask<T: Send + 'static, Work: Future<Output = Option<T>> + 'static>(
        self,
        work: impl FnOnce(Leader) -> Work + Clone + 'static,
    ) -> Option<T> {
        let Some(place) = self.any_leader() else {
            pause(200..600).await;
            return None;
        };
        call((OUTSIDE, place), false, || {
            let work = work.clone();
            async move { work(leader_at(place)?).await }
        })
        .await
    }

    pub async fn job<T: Send + 'static>(
        self,
        job: impl FnOnce(&mut Ledger) -> T + Clone + Send + 'static,
    ) -> Option<T> {
        self.ask(|leader| async move { leader.writer.run(|ledger| Ok(job(ledger))).await.ok() })
            .await
    }
}

pub fn leader_at(place: Place) -> Option<Leader> {
    with(|world| world.hosts[place].leader.clone())
}

fn member(place: Place) -> Member {
    Member { addresses: vec![place.to_string()] }
}

pub fn boot(place: Place) {
    if !with(|world| std::mem::replace(&mut world.hosts[place].is_up, true)) {
        scheduler::spawn(place, Lane::Tasks, async move {
            let ended = serve(place).await;
            // After a power cut in this very step, it is no fault of the manager's.
            with(|world| {
                if world.hosts[place].is_up {
                    world.checker.fail(format!("the manager at {place} ended: {ended:?}"));
                }
            });
        });
    }
}

async fn serve(place: Place) -> Result<(), Error> {
    let directory = with(|world| world.hosts[place].directory.clone());
    let mut store = Store::open(directory, Retention::default())?;
    let is_founded = with(|world| world.checker.has_begun(Which::at(place)));
    let id = match store.id()? {
        Some(id) => id,
        None if [0, PEER].contains(&place) && !is_founded => store.stand_alone(member(place))?,
        None => {
            let id = ReplicaId::random();
            store.take_id(id).map(|()| id)?
        }
    };
    let edge = Arc::new(Edge(place, watch::Sender::default()));
    let desk = Desk::load(store, edge.clone())?;
    let (replica, running) = Replica::start((id, member(place)), desk, edge.clone(), edge).await?;
    with(|world| world.hosts[place].replica = Some(replica.clone()));
    loop {
        tokio::select! {
            biased;
            () = replica.failed() => return running.stop().await,
            term = replica.elected() => reign(place, term).await?,
        }
    }
}

async fn reign(place: Place, term: Term) -> Result<(), Error> {
    let leader = term.leader();
    let prepare = move |ledger: &mut Ledger| Ok(furnish(ledger, Which::at(place)));
    let Some((writer, writing, furnished)) = writer::start(term, prepare).await? else {
        return Ok(());
    };
    with(|world| world.note("elections", format_args!("{place} leads as {leader}")));
    let duties = async {
        furnished?;
        let agents = Agents::load(writer.clone()).await?;
        let drivers: Drivers =
            Box::new(move |_, name| Ok(Arc::new(Switch::new(name, place, leader))));
        let reconciler = Reconciler::load(writer.clone(), agents.clone(), drivers.into()).await?;
        let edge = Edge(place, watch::Sender::default());
        let federation = Federation::new(writer.clone(), edge, agents.clone());
        let leader = Leader { writer: writer.clone(), agents, federation };
        with(|world| world.hosts[place].leader = Some(leader.clone()));
        let duties = async {
            futures::join!(leader.agents.run(), leader.federation.run(), reconciler.run())
        };
        writer.while_leading(duties).await;
        Ok::<(), Failure>(())
    };
    tokio::select! {
        biased;
        () = writer.ended() => {}
        _ = duties => {}
    }
    with(|world| world.hosts[place].leader = None);
    writing.stop().await
}

/// What operators do on the first day.
fn furnish(ledger: &mut Ledger, which: Which) -> Result<(), Failure> {
    ledger.advance();
    if ledger.state().agents().count() == nodes::COUNT || ledger.state().site().name == "peer" {
        return Ok(());
    }
    let mut site = Site { name: which.name(), ..site() };
    match (which, &mut site.groups[0].power) {
        (Which::Home, Some(driver)) => driver.name = "switch".into(),
        (_, driver) => *driver = None,
    }
    let (id, site_name) = (SiteId([which.other() as u8; 32]), which.other().name());
    let card = Card { id, site_name, addresses: Vec::new() };
    let link = Command::Peers(PeerCommand::Link { card, name: None });
    let agents =
        (0..nodes::COUNT).filter(|_| which == Which::Home).map(|node| Command::EnrolAgent {
            name: format!("n{node}"),
            nodes: NodeId(node as u32).into(),
            resident: true,
            token: TokenDigest([node as u8; 32]),
        });
    let (name, token) = (user().name(), TokenDigest([u8::MAX; 32]));
    let add_user = Command::AddUser { name, role: Role::Operator, token };
    let mut commands = [Command::ApplySite(site.into()), link, add_user].into_iter().chain(agents);
    commands.try_for_each(|command| ledger.execute(&Actor::System, command).map(drop))
}

/// An operator, who admits each new replica and removes each whose disk is gone.
pub async fn keep_the_replicas_whole() {
    loop {
        pause(500..1_500).await;
        let Some(leader) = Which::Home.any_leader().and_then(leader_at) else { continue };
        let view = leader.writer.term().replica().view();
        for place in with(|world| world.replicas.clone()) {
            let id = with(|world| world.hosts[place].replica.as_ref().map(Replica::id));
            let Some(id) = id.filter(|id| view.membership.get_node(id).is_none()) else { continue };
            let former = view.membership.nodes().find(|(_, it)| **it == member(place));
            let former = former.map(|(id, _)| *id);
            let change = Which::Home.ask(move |leader| async move {
                let replica = leader.writer.term().replica();
                match former {
                    Some(former) => replica.remove(former).await.ok(),
                    None => replica.admit(id, member(place)).await.ok(),
                }
            });
            change.await;
        }
    }
}

/// A host's clock and its way to other hosts.
struct Edge(Place, watch::Sender<()>);

impl Clock for Edge {
    fn read(&self) -> (Duration, Duration) {
        let (time, jump) = with(|world| (world.time(), world.hosts[self.0].jump));
        (Duration::new(time.as_secs().saturating_add_signed(jump), time.subsec_nanos()), time)
    }
}

impl Post for Edge {
    fn send(
        &self,
        to: &Member,
        letter: Vec<u8>,
        _: Duration,
    ) -> BoxFuture<'static, Result<Vec<u8>, String>> {
        let (to, letter): (Place, Arc<[u8]>) = (to.addresses[0].parse().unwrap(), letter.into());
        let answer = call((self.0, to), true, || {
            let letter = letter.clone();
            async move { Some(with(|world| world.hosts[to].replica.clone())?.receive(&letter).await) }
        });
        answer.map(|answer| answer.ok_or_else(String::new)).boxed()
    }
}

impl Carrier for Edge {
    fn carry<'a>(
        &'a self,
        _: &'a PeerName,
        message: Vec<u8>,
    ) -> BoxFuture<'a, Result<Vec<u8>, PeerFault>> {
        let from = Which::at(self.0);
        let answer = from.other().any_leader().map(|to| {
            call((self.0, to), true, || {
                let message = wire::decode(&message).unwrap();
                async move {
                    let answer =
                        leader_at(to)?.federation.receive(from.name().into(), message).await;
                    Some(wire::encode(&answer.ok()?))
                }
            })
        });
        async { answer.ok_or(PeerFault::Slow)?.await.ok_or(PeerFault::Slow) }.boxed()
    }

    fn back(&self) -> watch::Receiver<()> {
        self.1.subscribe()
    }
}
