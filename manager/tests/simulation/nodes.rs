//! Machines, each with a switch that may fail, and an agent that lets users in by its own agenda.

use std::time::Duration;

use eridis_devices::{DeviceError, Power, PowerSwitch};
use eridis_engine::{Seconds, Time, TokenDigest};
use eridis_proto::v1::*;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::managers::{Which, leader_at};
use super::scheduler::{self, Lane, Place};
use super::world::{OUTSIDE, now, pause, with};
use crate::replicas::LeaderId;

pub const COUNT: usize = 4;
/// A little less than the site file says.
const BOOT: Seconds = Seconds(8);
/// How long an agent bears with a manager that it cannot reach.
const PATIENCE: Seconds = Seconds(4);

pub struct Node {
    /// `None` while it is off.
    pub on_since: Option<Time>,
    pub fault: Option<Fault>,
    /// The agenda, which it keeps on its disk.
    grants: Vec<Grant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Errors,
    Hangs,
    DropsOrders,
}

impl Default for Node {
    fn default() -> Self {
        Self { on_since: Some(Time(0)), fault: None, grants: Vec::new() }
    }
}

impl Node {
    fn runs(&self, now: Time) -> bool {
        self.on_since.is_some_and(|since| now >= since + BOOT)
    }

    /// The bookings whose users are logged in.
    pub fn users(&self, now: Time) -> Vec<String> {
        let is_open = |grant: &&Grant| {
            let [start, end] =
                [grant.start, grant.end].map(|time| time.unwrap_or_default().seconds);
            self.runs(now) && (start..end).contains(&now.0)
        };
        self.grants.iter().filter(is_open).map(|grant| grant.reservation_id.clone()).collect()
    }

    fn report(&self, now: Time) -> AgentReport {
        let open = |reservation_id| GrantStatus {
            reservation_id,
            phase: GrantPhase::Open.into(),
            ..<_>::default()
        };
        let grants = self.users(now).into_iter().map(open).collect();
        let access =
            Some(AccessStatus { mode: AccessMode::Enforce.into(), grants, ..<_>::default() });
        let boot_id = format!("{:?}", self.on_since);
        AgentReport {
            node: Some(NodeReport { boot_id, access, ..<_>::default() }),
            ..<_>::default()
        }
    }
}

/// The node's agent.
pub async fn run(node: usize) {
    loop {
        pause(300..1_200).await;
        let now = now();
        if let Some(place) = Which::Home.any_leader().filter(|&place| reaches(place))
            && with(|world| world.nodes[node].runs(now))
        {
            attend(node, place).await;
        }
    }
}

fn reaches(place: Place) -> bool {
    let is_cut = |ends| with(|world| world.network.cut.contains(&ends));
    !is_cut((OUTSIDE, place)) && !is_cut((place, OUTSIDE)) && !scheduler::is_frozen(place)
}

/// Returns when the stream breaks.
async fn attend(node: usize, place: Place) -> Option<()> {
    let leader = leader_at(place)?;
    let enrolled = leader.agents.authenticate(&TokenDigest([node as u8; 32]))?;
    let ((up, requests), (responses, mut down)) = (mpsc::unbounded_channel(), mpsc::channel(16));
    scheduler::spawn(place, Lane::Tasks, async move {
        let requests = UnboundedReceiverStream::new(requests).map(Ok);
        tokio::select! {
            biased;
            () = leader.writer.ended() => {}
            _ = leader.agents.attend(enrolled, eridis_proto::v1::Hello { enforces_access: true, ..<_>::default() }, requests, responses) => {}
        }
    });
    let (mut reported, mut reached_at) = (None, now());
    loop {
        let response = match reaches(place) {
            true => timeout(Duration::from_secs(1), down.recv()).await.ok(),
            false => sleep(Duration::from_secs(1)).map(|()| None).await,
        };
        let now = now();
        if reaches(place) {
            reached_at = now;
        }
        if now > reached_at + PATIENCE || !with(|world| world.nodes[node].runs(now)) {
            return None;
        }
        let AttendResponse { agenda, order, order_id, .. } = match response {
            Some(response) => response?.ok()?,
            None => AttendResponse::default(),
        };
        let (report, is_used) = with(|world| {
            let node = &mut world.nodes[node];
            if let Some(agenda) = agenda {
                node.grants = agenda.grants.unwrap_or_default().grants;
            }
            (node.report(now), !node.users(now).is_empty())
        });
        let refusal = if is_used { "it is in use".into() } else { String::new() };
        let reply = order.map(|_| OrderReply { order_id, refusal });
        let news = (now.0 / 20, report.clone());
        if reaches(place) && (reported.replace(news.clone()) != Some(news) || reply.is_some()) {
            up.send(AttendRequest { report: Some(report), reply, ..<_>::default() }).ok()?;
        }
    }
}

/// A node's BMC, as one leader reaches it. It obeys anyone.
pub struct Switch {
    node: usize,
    place: Place,
    leader: LeaderId,
}

impl Switch {
    pub fn new(name: &str, place: Place, leader: LeaderId) -> Self {
        Self { node: name[1..].parse().unwrap(), place, leader }
    }

    /// Connecting takes a while, and the process may be frozen meanwhile. Gives whether it obeys.
    async fn reach(&self) -> Result<bool, DeviceError> {
        pause(10..900).await;
        while scheduler::is_frozen(self.place) {
            let (thawed, thaw) = oneshot::channel::<()>();
            scheduler::spawn(self.place, Lane::Tasks, async { drop(thawed) });
            thaw.await.unwrap_err();
        }
        match with(|world| world.nodes[self.node].fault) {
            Some(Fault::Errors) => Err(DeviceError("it is busy".into())),
            Some(Fault::Hangs) => {
                pause(3_000..6_000).await;
                Err(DeviceError("it does not answer".into()))
            }
            fault => Ok(fault.is_none()),
        }
    }
}

impl PowerSwitch for Switch {
    fn read(&self) -> BoxFuture<'_, Result<Power, DeviceError>> {
        let power =
            |_| with(|world| world.nodes[self.node].on_since.map_or(Power::Off, |_| Power::On));
        self.reach().map(move |reached| reached.map(power)).boxed()
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<(), DeviceError>> {
        let order = async move {
            super::faults::perhaps_freeze(self.place);
            let (obeys, now) = (self.reach().await?, now());
            with(|world| {
                let users = world.nodes[self.node].users(now);
                world.checker.observe_order(self.leader, self.node, power, &users);
                if obeys {
                    let what = if power == Power::On { "switched on" } else { "switched off" };
                    world.note(what, format_args!("n{} by {}", self.node, self.place));
                    let on_since = &mut world.nodes[self.node].on_since;
                    *on_since = on_since.or(Some(now)).filter(|_| power == Power::On);
                }
            });
            Ok(())
        };
        order.boxed()
    }
}
