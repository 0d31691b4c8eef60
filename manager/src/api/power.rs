//! `PowerService`.

use eridis_engine::{Actor, Command, Inventory, NodeChange, NodeSet};
use eridis_proto::v1::power_service_server::PowerService;
use eridis_proto::v1::*;
use tonic::{Request, Response, Status};

use super::{Api, Reply, open, paging, status, terms, views};
use crate::error::Failure;
use crate::reconciler::log::Entry;
use crate::reconciler::machine::Happening;
use crate::writer::Ledger;

const LOG: &str = "power log";
const LONGEST_REASON: usize = 200;

#[tonic::async_trait]
impl PowerService for Api {
    async fn list_node_power(
        &self,
        request: Request<ListNodePowerRequest>,
    ) -> Reply<ListNodePowerResponse> {
        let (caller, request) = open(request);
        self.require_operator(caller.actor).await?;
        self.node_power(request).await.map(Response::new)
    }

    async fn list_power_log(
        &self,
        request: Request<ListPowerLogRequest>,
    ) -> Reply<ListPowerLogResponse> {
        let (caller, request) = open(request);
        self.require_operator(caller.actor).await?;
        let (inventory, size) = (self.inventory(), paging::size(request.page_size));
        let asked = terms::nodes("hostlist", &request.hostlist, &inventory)?;
        let last = match paging::start(LOG, &request.page_token)? {
            0 => u64::MAX,
            last => last,
        };
        let narrowed = |entry: &Entry| match &asked {
            Some(asked) if !entry.nodes.is_empty() => Some(entry.nodes.intersection(asked))
                .filter(|nodes| !nodes.is_empty())
                .map(|nodes| Entry { nodes, ..entry.clone() }),
            _ => Some(entry.clone()),
        };
        let page = self.reconciler.with_log(|log| {
            log.back_from(last).filter_map(narrowed).take(size + 1).collect::<Vec<_>>()
        });
        Ok(Response::new(ListPowerLogResponse {
            entries: page.iter().take(size).map(|it| entry(it, &inventory)).collect(),
            next_page_token: paging::token(LOG, page.get(size).map(|next| next.number)),
        }))
    }

    async fn pause_power(&self, request: Request<PausePowerRequest>) -> Reply<PausePowerResponse> {
        let (caller, PausePowerRequest { paused }) = open(request);
        let reconciler = self.reconciler.clone();
        let pause = move |ledger: &mut Ledger| {
            let before = ledger.state().power_paused();
            ledger.execute(&caller.actor, Command::PausePower(paused))?;
            if paused != before {
                let happening = if paused { Happening::Paused } else { Happening::Resumed };
                let by = format!("by {}", caller.actor.name());
                reconciler.with_log(|log| log.add(ledger, NodeSet::default(), happening, &by));
            }
            Ok(PausePowerResponse {})
        };
        Ok(Response::new(self.writer.run(pause).await?))
    }

    async fn test_wake(&self, request: Request<TestWakeRequest>) -> Reply<TestWakeResponse> {
        let (caller, TestWakeRequest { node }) = open(request);
        self.require_operator(caller.actor.clone()).await?;
        // A test that has begun is seen through, even if its caller leaves.
        let test = tokio::spawn(self.clone().wake_test(caller.actor, node));
        let cycle = test.await.map_err(|_| Failure::Internal)??;
        Ok(Response::new(TestWakeResponse {
            shutdown: views::length(cycle.off - cycle.stopping),
            boot: views::length(cycle.on - cycle.booting),
        }))
    }

    async fn set_aside(&self, request: Request<SetAsideRequest>) -> Reply<SetAsideResponse> {
        let (caller, request) = open(request);
        self.take_out(caller.actor, request).await.map(Response::new)
    }

    async fn restore_nodes(
        &self,
        request: Request<RestoreNodesRequest>,
    ) -> Reply<RestoreNodesResponse> {
        let (caller, RestoreNodesRequest { hostlist }) = open(request);
        let (nodes, reconciler) = (self.named(&hostlist)?, self.reconciler.clone());
        let restored = self.writer.run(move |ledger| {
            let aside: NodeSet =
                nodes.iter().filter(|&id| ledger.state().aside(id).is_some()).collect();
            change(ledger, &caller.actor, &aside, NodeChange::Restore)?;
            if !aside.is_empty() {
                let by = format!("by {}", caller.actor.name());
                reconciler.with_log(|log| log.add(ledger, aside.clone(), Happening::Restored, &by));
            }
            Ok(aside)
        });
        let hostlist = views::hostlist(&restored.await?, &self.inventory());
        Ok(Response::new(RestoreNodesResponse { hostlist }))
    }
}

pub fn change(
    ledger: &mut Ledger,
    actor: &Actor,
    nodes: &NodeSet,
    change: NodeChange,
) -> Result<(), Failure> {
    ledger.execute(actor, Command::Nodes { nodes: nodes.clone(), change }).map(drop)
}

pub fn entry(entry: &Entry, inventory: &Inventory) -> PowerLogEntry {
    PowerLogEntry {
        time: views::time(entry.at),
        hostlist: views::hostlist(&entry.nodes, inventory),
        event: event(entry.happening).into(),
        reason: entry.reason.clone(),
    }
}

fn event(happening: Happening) -> PowerEvent {
    match happening {
        Happening::ShutDown => PowerEvent::ShutDown,
        Happening::Cut => PowerEvent::Cut,
        Happening::Off => PowerEvent::Off,
        Happening::Wake => PowerEvent::Wake,
        Happening::On => PowerEvent::On,
        Happening::KeptOn => PowerEvent::KeptOn,
        Happening::Fault => PowerEvent::Fault,
        Happening::SetAside => PowerEvent::SetAside,
        Happening::Restored => PowerEvent::Restored,
        Happening::Paused => PowerEvent::Paused,
        Happening::Resumed => PowerEvent::Resumed,
        Happening::Tested => PowerEvent::Tested,
        Happening::Suspend => PowerEvent::Suspend,
        Happening::Suspended => PowerEvent::Suspended,
        Happening::WakeFromSuspend => PowerEvent::WakeFromSuspend,
    }
}

/// Why an operator takes something out of service.
pub(super) fn reason(text: &str) -> Result<String, Status> {
    if !(1..=LONGEST_REASON).contains(&text.trim().chars().count()) {
        let problem = format_args!("say why in 1 to {LONGEST_REASON} characters");
        return Err(status::invalid("reason", problem));
    }
    Ok(text.trim().into())
}
