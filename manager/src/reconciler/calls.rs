//! Carries out a state machine's calls, on switches and through agents.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use eridis_devices::{DeviceError, Power, PowerSwitch, WakeUp};
use eridis_engine::{Depth, NodeId};
use eridis_proto::v1::{RelayWakeOrder, SleepOrder, order};
use futures::future::{OptionFuture, join_all};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};

use super::Reconciler;
use super::machine::{Call, Outcome, Sleep};
use super::wiring::{Wiring, is_never_off, real_driver};
use crate::agents::OrderError;

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// The least time that an order to switch off has to get out.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);
/// One relay may be cut off, and a second packet does no harm.
const RELAYS: usize = 2;

impl Reconciler {
    /// Only the leader makes a call. One that switches off also lapses before a booking can have the
    /// node again, which a process that was frozen on the way would otherwise not know.
    pub(super) async fn perform_in_time(
        &self,
        wiring: &Wiring,
        call: Call,
        decided: Instant,
    ) -> Outcome {
        let lapses = matches!(call, Call::ShutDown | Call::Cut);
        let boot = self.fleet().inventory.class(wiring.node).map(|it| it.profile.boot.length.0);
        let life = SHORTEST_LIFE.max(Duration::from_secs(boot.unwrap_or(0).unsigned_abs()));
        tokio::select! {
            biased;
            () = sleep_until(decided + life), if lapses => {
                Outcome::Failed("the order did not get out in time".into())
            }
            outcome = self.0.writer.while_leading(self.perform(wiring, call)) => outcome,
        }
    }

    async fn perform(&self, wiring: &Wiring, call: Call) -> Outcome {
        let Some(switch) = wiring.switch() else { return Outcome::Refused("no switch".into()) };
        let sent = match call {
            Call::Look { read, probe } => {
                let reading = OptionFuture::from(read.then(|| self.read(switch)));
                let probing = async { probe && answers(&wiring.address).await };
                let (power, answers) = tokio::join!(reading, probing);
                return Outcome::Seen { power, answers };
            }
            Call::Check(sleep) => return self.ask_to_sleep(wiring.node, sleep, None).await,
            Call::Halt(sleep) => {
                return self.ask_to_sleep(wiring.node, sleep, Some(Depth::Off)).await;
            }
            Call::Suspend(sleep) => {
                return self.ask_to_sleep(wiring.node, sleep, Some(Depth::Suspend)).await;
            }
            Call::ShutDown => switch.set(Power::Off).await,
            Call::Cut => switch.cut().await,
            Call::Wake => self.wake(wiring, switch, Depth::Off).await,
            Call::Resume => self.wake(wiring, switch, Depth::Suspend).await,
        };
        sent.map_or_else(|error| Outcome::Failed(error.0), |()| Outcome::Done)
    }

    pub(super) async fn read(&self, switch: &dyn PowerSwitch) -> Result<Power, String> {
        let _turn = self.0.readings.acquire().await;
        switch.read().await.map_err(|error| error.0)
    }

    /// Without a depth, the agent only checks.
    async fn ask_to_sleep(&self, node: NodeId, sleep: Sleep, depth: Option<Depth>) -> Outcome {
        let order = order::Kind::Sleep(SleepOrder {
            wake_at: sleep.alarm.map(|alarm| eridis_proto::timestamp(alarm.0)),
            shut_down: depth.is_some(),
            suspend: depth == Some(Depth::Suspend),
            test_reservation_id: sleep.test.map(|id| id.to_string()).unwrap_or_default(),
        });
        match self.0.agents.order(node, order).await {
            Ok(()) => Outcome::Done,
            Err(error @ OrderError::Silent) => Outcome::Failed(error.to_string()),
            Err(error) => Outcome::Refused(error.to_string()),
        }
    }

    async fn wake(
        &self,
        wiring: &Wiring,
        switch: &dyn PowerSwitch,
        from: Depth,
    ) -> Result<(), DeviceError> {
        // Two machines must never answer for one address.
        self.tell_stand_ins().await;
        let relaying = OptionFuture::from(switch.wake_up().map(|up| self.relay(wiring, up)));
        let order = if from == Depth::Suspend { switch.resume() } else { switch.set(Power::On) };
        match tokio::join!(order, relaying) {
            (_, Some(true)) => Ok(()),
            (sent, _) => sent,
        }
    }

    /// Says whether an agent sent the packet.
    async fn relay(&self, wiring: &Wiring, WakeUp { mac, to }: WakeUp) -> bool {
        // The broadcast address of all subnets does not say which one the node is on.
        let near = if to.ip().is_broadcast() { wiring.ipv4().await } else { Some(*to.ip()) };
        let Some(near) = near else { return false };
        let order = order::Kind::RelayWake(RelayWakeOrder {
            mac: mac.map(|byte| format!("{byte:02x}")).join(":"),
            target: SocketAddrV4::new(near, to.port()).to_string(),
        });
        let relays = self.neighbours(near).into_iter().take(RELAYS);
        let sent = join_all(relays.map(|relay| self.0.agents.order(relay, order.clone()))).await;
        sent.iter().any(Result::is_ok)
    }

    /// The agents on the subnet of `address` whose nodes never sleep. A wake test that passed
    /// through any other would prove nothing for the night on which that one is off too.
    pub(super) fn neighbours(&self, address: Ipv4Addr) -> Vec<NodeId> {
        let inventory = self.fleet().inventory.clone();
        let mut nodes = self.0.agents.on_subnet(address);
        nodes.retain(|&id| real_driver(&inventory, id).is_none() || is_never_off(&inventory, id));
        nodes
    }
}

async fn answers(address: &str) -> bool {
    matches!(timeout(PROBE_TIMEOUT, TcpStream::connect(address)).await, Ok(Ok(_)))
}
