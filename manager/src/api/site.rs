//! `SiteService`.

use eridis_engine::{Command, Inventory, NodeId, NodeSet, PowerState, Reservation};
use eridis_proto::v1::site_service_server::SiteService;
use eridis_proto::v1::*;
use tonic::{Request, Response};

use super::{Api, Reply, open, paging, presence, sharing, views};
use crate::writer::Ledger;

const LIST: &str = "nodes";

#[tonic::async_trait]
impl SiteService for Api {
    async fn get_status(&self, request: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        let name = open(request).0.actor.name();
        let status = self.writer.run(move |ledger| Ok(status(ledger, &name))).await?;
        Ok(Response::new(GetStatusResponse { simulated: self.energy.is_simulation, ..status }))
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Reply<ListNodesResponse> {
        let request = request.into_inner();
        let inventory = self.inventory();
        let (page, next_page_token) =
            paging::nodes(LIST, inventory.nodes(), request.page_size, &request.page_token)?;
        let read = move |ledger: &mut Ledger| {
            let (state, now) = (ledger.state(), ledger.now());
            let in_use: Vec<_> = state.active().map(Reservation::nodes).collect();
            Ok((page.into_iter().map(|id| (id, state.power(id, now))).collect::<Vec<_>>(), in_use))
        };
        let (page, in_use) = self.writer.run(read).await?;
        let in_use: NodeSet = in_use.iter().collect();
        let view = |(id, power)| {
            let presence = presence::view(self.reconciler.condition(id).presence).into();
            Some(Node { presence, ..node(&inventory, id, power, in_use.contains(id))? })
        };
        let nodes = page.into_iter().filter_map(view).collect();
        Ok(Response::new(ListNodesResponse { nodes, next_page_token }))
    }

    async fn get_agenda(&self, request: Request<GetAgendaRequest>) -> Reply<GetAgendaResponse> {
        self.agenda(request.into_inner()).await.map(Response::new)
    }

    async fn get_agenda_rows(
        &self,
        request: Request<GetAgendaRowsRequest>,
    ) -> Reply<GetAgendaRowsResponse> {
        self.agenda_rows(request.into_inner()).await.map(Response::new)
    }

    async fn get_choices(&self, _: Request<GetChoicesRequest>) -> Reply<GetChoicesResponse> {
        Ok(Response::new(super::choices::of(self.inventory().site())))
    }

    async fn confirm_clock(
        &self,
        request: Request<ConfirmClockRequest>,
    ) -> Reply<ConfirmClockResponse> {
        let actor = open(request).0.actor;
        let confirmed = self.writer.run(move |ledger| {
            ledger.execute(&actor, Command::ConfirmClock)?;
            Ok(ledger.now())
        });
        Ok(Response::new(ConfirmClockResponse { time: views::time(confirmed.await?) }))
    }
}

fn status(ledger: &Ledger, caller: &str) -> GetStatusResponse {
    let eridis_engine::SleepScore { gaps, right, paper_right } = ledger.state().sleep_score();
    let (state, site) = (ledger.state(), ledger.state().site());
    let projects = state.projects_of(caller);
    GetStatusResponse {
        name: site.name.clone(),
        peers: state.peers().map(|(name, _)| name.to_string()).collect(),
        policy: site.policy.to_string(),
        objectives: super::grid::objectives(&site.grid),
        timezone: site.timezone.clone(),
        hold: views::length(site.hold),
        limits: Some(Limits {
            horizon: views::length(site.limits.horizon),
            max_duration: site.limits.max_duration.and_then(views::length),
            max_nodes: site.limits.max_nodes,
            max_holds: site.limits.max_holds,
        }),
        has_rules: site.sharing != <_>::default(),
        projects: sharing::names(projects),
        leads: sharing::names(projects.iter().filter(|it| state.leads(caller, Some(it)))),
        router_count: site.network.routers.len() as u32,
        node_count: state.inventory().nodes().len(),
        caller: state.user(caller).map(|user| views::whole_user(caller, user)),
        time: views::time(ledger.now()),
        system_time: views::time(ledger.system_time()),
        clock_in_doubt: ledger.clock_in_doubt(),
        restored: state.is_restored(),
        has_vms: !site.vms.images.is_empty() || state.next_vm_request().is_some(),
        sleep_score: Some(SleepScore { gaps, right, paper_right }),
        version: env!("CARGO_PKG_VERSION").into(),
        ..<_>::default()
    }
}

fn node(inventory: &Inventory, id: NodeId, power: PowerState, in_use: bool) -> Option<Node> {
    let group = inventory.group(id)?;
    Some(Node {
        name: inventory.name(id).into(),
        profile: group.profile.clone(),
        capacity: Some(views::amount(group.capacity)),
        labels: group.labels.clone().into_iter().collect(),
        power_driver: group.power.as_ref().map(|driver| driver.name.clone()).unwrap_or_default(),
        power: views::power(power).into(),
        in_use,
        ..Node::default()
    })
}
