//! The service: API, authentication, store and reconciler.

mod agents;
mod api;
mod audit;
pub mod backup;
mod calendar;
mod clock;
mod directory;
mod energy;
mod error;
mod federation;
mod hook;
mod listener;
mod notices;
mod peers;
mod reconciler;
mod runs;
mod sign_in;
mod signals;
mod simulation;
mod startup;
mod store;
mod tls;
mod trial;
mod turns;
mod writer;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use eridis_engine::{Actor, Site, Time, TokenKind};
use eridis_proto::{ConnectError, Connection};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

pub use crate::agents::{Agents, OrderError, Seen};
pub use crate::clock::{Clock, SystemClock};
use crate::directory::Directory;
pub use crate::energy::Retention;
use crate::energy::{Energy, Vault};
pub use crate::error::Error;
use crate::federation::Federation;
use crate::peers::Peers;
use crate::reconciler::Reconciler;
pub use crate::reconciler::{Drivers, machine};
use crate::sign_in::{SignIn, Wanted};
use crate::signals::Signals;
pub use crate::simulation::Past;
use crate::simulation::Simulation;
pub use crate::startup::{ADMIN, ADMIN_TOKEN_FILE};
pub use crate::tls::Certificate;
use crate::writer::{Threads, Writer};

/// How long calls in progress may take to finish, once the manager is told to stop.
const GRACE: Duration = Duration::from_secs(3);

pub struct Options {
    /// Proposes a change. With `None`, the stored site stays.
    pub site: Option<Site>,
    pub data: PathBuf,
    /// `HOST:PORT`. Port 0 takes a free one.
    pub listen: String,
    pub certificate: Option<Certificate>,
    pub clock: Arc<dyn Clock>,
    pub retention: Retention,
}

/// A running manager.
pub struct Manager {
    address: SocketAddr,
    /// It is nobody's, and only proves the manager to its holder.
    guest_token: String,
    sign_in: SignIn,
    is_new: bool,
    writer: Writer,
    agents: Agents,
    threads: Threads,
    readings: energy::Thread,
    stopping: watch::Sender<bool>,
    tasks: JoinSet<()>,
}

impl Manager {
    /// When this returns, [`ADMIN_TOKEN_FILE`] exists and calls are served.
    pub async fn start(options: Options) -> Result<Self, Error> {
        Self::start_with_drivers(options, reconciler::built_in_drivers()).await
    }

    /// Like [`Self::start`], with `drivers` in place of the built-in power drivers.
    pub async fn start_with_drivers(options: Options, drivers: Drivers) -> Result<Self, Error> {
        Self::start_any(options, drivers, None).await
    }

    /// Like [`Self::start`], for a new site that is made up and says so. It has its own clock, which
    /// starts at `since`, and `history` is what happens on the way to the present.
    pub async fn start_simulated(
        options: Options,
        since: Time,
        history: impl FnOnce(&mut Past) + Send + 'static,
    ) -> Result<Self, Error> {
        let simulation = Simulation::new(since, history);
        let options = Options { clock: simulation.clock.clone(), ..options };
        Self::start_any(options, reconciler::built_in_drivers(), Some(simulation)).await
    }

    async fn start_any(
        options: Options,
        drivers: Drivers,
        simulation: Option<Simulation>,
    ) -> Result<Self, Error> {
        let Options { site, data, listen, certificate, clock, retention } = options;
        let given = certificate.as_ref().map(Certificate::load).transpose()?;
        let directory = Arc::new(Directory::claim(data)?);
        let files = runs::Files::within(directory.path());
        let is_new = !directory.store().exists();
        let cannot_listen = |cause| Error::Listen { address: listen.clone(), cause };
        let socket = TcpListener::bind(&listen).await.map_err(cannot_listen)?;
        let address = socket.local_addr().map_err(cannot_listen)?;

        let damaged = directory.damaged("it cannot be read");
        let writers_clock = clock.clone();
        let opening = spawn_blocking(move || {
            let (writer, threads, issuer) =
                startup::open(directory.clone(), site, writers_clock, retention)?;
            Ok((writer, threads, issuer, Vault::open(directory)?))
        });
        // sled panics on some kinds of damage.
        let (writer, threads, issuer, vault) = opening.await.unwrap_or(Err(damaged))?;
        let tls = issuer.authority().server_config(address.ip(), given)?;
        let peers = Peers::new(writer.clone(), issuer.authority(), address, clock.clone())?;

        let (stopping, stop) = watch::channel(false);
        let agents = Agents::load(writer.clone()).await.map_err(|_| Error::Crashed)?;
        let reconciler = Reconciler::load(writer.clone(), agents.clone(), drivers).await;
        let reconciler = reconciler.map_err(|_| Error::Crashed)?;
        let energy = Energy::start(
            vault,
            writer.clone(),
            reconciler.clone(),
            clock,
            retention,
            simulation.is_some(),
        )
        .await;
        let (energy, readings) = energy.map_err(|_| Error::Crashed)?;
        let (signals, following) = Signals::start(writer.clone(), energy.clone()).await;
        let (guest_token, _) = issuer.issue();
        let issuer = Arc::new(issuer);
        let sign_in = SignIn::new(writer.clone(), issuer.clone(), address.port());
        let federation = Federation::new(writer.clone(), peers.clone(), agents.clone());
        let notices = notices::Notices::new(writer.clone());
        let backups =
            backup::Backups::new(writer.clone(), energy.clone(), issuer.clone(), stop.clone());
        let is_ready = api::readiness(writer.clone(), agents.clone(), reconciler.clone());
        let routes = api::routes(
            writer.clone(),
            (issuer, sign_in.clone()),
            (agents.clone(), files.clone()),
            (energy.clone(), signals),
            reconciler.clone(),
            (peers.clone(), federation.clone()),
            (notices.clone(), backups.clone(), stop.clone()),
        )
        .await;
        let routes = turns::in_lanes(routes, writer.clone());
        let mut tasks = JoinSet::new();
        if let Some(simulation) = simulation {
            let played = simulation.play(&writer, reconciler.clone(), &energy);
            played.await.map_err(|_| Error::Crashed)?;
            let reading = simulation::keep_reading(writer.clone(), energy.clone());
            tasks.spawn(until_stopped(reading, stop.clone()));
        }
        tasks.spawn(until_stopped(agents.clone().run(), stop.clone()));
        tasks.spawn(until_stopped(energy.run(agents.clone()), stop.clone()));
        let running = runs::look_after(writer.clone(), agents.clone(), files);
        tasks.spawn(until_stopped(running, stop.clone()));
        tasks.spawn(until_stopped(federation.run(), stop.clone()));
        tasks.spawn(until_stopped(notices.run(is_ready), stop.clone()));
        tasks.spawn(until_stopped(backups.run(), stop.clone()));
        tasks.spawn(until_stopped(peers.run(), stop.clone()));
        tasks.spawn(until_stopped(following, stop.clone()));
        tasks.spawn(listener::serve(socket, tls, routes, stop.clone()));
        tasks.spawn(until_stopped(reconciler.run(), stop));
        tracing::info!("listening on {address}");
        Ok(Self {
            address,
            guest_token,
            sign_in,
            is_new,
            writer,
            agents,
            threads,
            readings,
            stopping,
            tasks,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A connection that is good only for the calls that need no token.
    pub async fn connect_as_guest(&self) -> Result<Connection, ConnectError> {
        eridis_proto::connect(&reachable(self.address).to_string(), &self.guest_token).await
    }

    /// Whether this start made the site.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Says where the portal of this process is, for links. The site's `portal_url` goes before it.
    pub fn set_portal(&self, address: SocketAddr) {
        self.sign_in.set_portal(format!("http://{}", reachable(address)));
    }

    /// A URL that signs `user` in to the portal, once.
    pub async fn sign_in_link(&self, user: &str) -> Result<String, Error> {
        let wanted = Wanted { kind: TokenKind::Link, label: String::new(), expires_at: None };
        let issued = self.sign_in.issue(Actor::System, user.into(), wanted).await;
        Ok(self.sign_in.url_of(&issued.map_err(Error::NoToken)?))
    }

    pub fn agents(&self) -> &Agents {
        &self.agents
    }

    /// Resolves if the manager can no longer store changes. [`Self::stop`] then says why.
    pub async fn failed(&self) {
        self.writer.ended().await;
    }

    /// Lets calls in progress finish, writes a checkpoint and frees the data directory.
    pub async fn stop(self) -> Result<(), Error> {
        self.stopping.send_replace(true);
        if tokio::time::timeout(GRACE, self.tasks.join_all()).await.is_err() {
            tracing::debug!("some connections were still open");
        }
        spawn_blocking(|| self.threads.stop().and(self.readings.stop()))
            .await
            .unwrap_or(Err(Error::Crashed))?;
        tracing::info!("stopped");
        Ok(())
    }
}

/// Where this machine reaches what listens on `address`.
fn reachable(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, address.port())
}

async fn until_stopped(work: impl Future<Output = ()>, stop: watch::Receiver<bool>) {
    tokio::select! { () = work => {}, () = stopped(stop) => {} }
}

/// Resolves when the manager is stopped or dropped.
async fn stopped(mut stop: watch::Receiver<bool>) {
    let _ = stop.wait_for(|&stopping| stopping).await;
}
