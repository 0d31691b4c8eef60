//! `AgentService` and `AttendanceService`.

use std::time::Duration;

use eridis_engine::{Actor, Inventory, NodeSet, Refusal, Role, is_valid_name};
use eridis_formats::hostlist;
use eridis_proto::v1::agent_service_server::AgentService;
use eridis_proto::v1::attendance_service_server::AttendanceService;
use eridis_proto::v1::*;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Api, Reply, open, open_as_agent, paging, status, terms, views};
use crate::agents::{Ended, Enrolled, Seen};
use crate::error::Failure;
use crate::stopped;

const LIST: &str = "agents";
const POLLER_NAME_RULE: &str =
    "an agent that only polls needs a name that no node has, of up to 64 letters, digits and . _ -";
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const WAITING_RESPONSES: usize = 8;

#[tonic::async_trait]
impl AgentService for Api {
    async fn enrol_agent(&self, request: Request<EnrolAgentRequest>) -> Reply<EnrolAgentResponse> {
        let (caller, EnrolAgentRequest { name, hostlist, polls_only }) = open(request);
        let inventory = self.inventory();
        let polled = terms::nodes("hostlist", &hostlist, &inventory)?;
        let routers = &inventory.site().network.routers;
        let is_on_router = routers.iter().any(|router| router.agent.as_ref() == Some(&name));
        let own = match polls_only {
            false => inventory.resolve([&*name]).map_err(Failure::from)?,
            true if polled.is_none() && !is_on_router => {
                let remedy = "name some nodes, or give a router this agent in the site file";
                return Err(status::invalid("hostlist", remedy));
            }
            true if is_valid_name(&name) && inventory.id(&name).is_none() => NodeSet::default(),
            true => return Err(status::invalid("name", POLLER_NAME_RULE)),
        };
        let nodes = own.union(&polled.unwrap_or_default());
        let (by, (token, digest)) = (caller.actor.name(), self.issuer.issue());
        let agent = Enrolled { name, nodes, home: own.first(), token: digest };
        let agent = self.agents.enrol(caller.actor, agent).await?;
        tracing::info!(agent = agent.name, %by, "agent enrolled");
        Ok(Response::new(EnrolAgentResponse { agent: Some(view(&agent, None, &inventory)), token }))
    }

    async fn list_agents(&self, request: Request<ListAgentsRequest>) -> Reply<ListAgentsResponse> {
        let (caller, request) = open(request);
        self.require_operator(caller.actor).await?;
        let (inventory, size) = (self.inventory(), paging::size(request.page_size));
        let mut page = self.agents.page(paging::start(LIST, &request.page_token)?, size + 1);
        let next = page.drain(size.min(page.len())..).next();
        let next_page_token = paging::token(LIST, next.as_ref().map(|(agent, _)| &agent.name));
        let agents = page.into_iter().map(|(agent, seen)| view(&agent, seen, &inventory)).collect();
        Ok(Response::new(ListAgentsResponse { agents, next_page_token }))
    }

    async fn remove_agent(
        &self,
        request: Request<RemoveAgentRequest>,
    ) -> Reply<RemoveAgentResponse> {
        let (caller, RemoveAgentRequest { name }) = open(request);
        let by = caller.actor.name();
        self.agents.remove(caller.actor, name.clone()).await?;
        tracing::info!(agent = name, %by, "agent removed");
        Ok(Response::new(RemoveAgentResponse {}))
    }
}

#[tonic::async_trait]
impl AttendanceService for Api {
    type AttendStream = ReceiverStream<Result<AttendResponse, Status>>;

    async fn attend(&self, call: Request<Streaming<AttendRequest>>) -> Reply<Self::AttendStream> {
        let (agent, mut up) = open_as_agent(call);
        let first = timeout(HELLO_TIMEOUT, up.message()).await.unwrap_or(Ok(None))?;
        let hello = first.and_then(|first| first.hello);
        let hello = hello.ok_or_else(|| status::invalid("hello", "the first message needs one"))?;
        check(&hello, &agent, &self.inventory())?;

        let (down, responses) = mpsc::channel(WAITING_RESPONSES);
        let session = self.agents.clone().attend(agent, hello, up, down.clone());
        let stop = stopped(self.stop.clone());
        let replica = self.writer.term().replica().clone();
        let known = replica.view().addresses.clone();
        tokio::spawn(async move {
            let last_word = tokio::select! {
                () = stop => status::stream_stopped(),
                // The agent learns of the replicas when it connects.
                _ = replica.until(|view| view.addresses != known) => status::replicas_changed(),
                ended = session => match ended {
                    Ended::Gone => return,
                    Ended::Revoked => status::not_an_agent(),
                    Ended::Replaced => status::agent_replaced(),
                },
            };
            // The stream ends without it, if the agent does not read.
            let _ = down.try_send(Err(last_word));
        });
        Ok(Response::new(responses.into()))
    }
}

impl Api {
    /// For reads that the engine does not guard.
    pub(super) async fn require_operator(&self, actor: Actor) -> Result<(), Status> {
        let role = self.writer.run(move |ledger| Ok(ledger.state().role(&actor.name()))).await?;
        if role == Some(Role::Operator) {
            Ok(())
        } else {
            Err(Failure::from(Refusal::NotOperator).into())
        }
    }
}

/// A node that has left the site is let pass, so that it costs the agent's other nodes nothing.
fn check(hello: &Hello, agent: &Enrolled, inventory: &Inventory) -> Result<(), Status> {
    if hello.name != agent.name || hello.resident != agent.home.is_some() {
        return Err(status::not_your_node(&agent.name, &hello.name));
    }
    if hello.hostlist.is_empty() {
        return Ok(());
    }
    let mut foreign =
        hostlist::expand(&hello.hostlist).map_err(|error| status::invalid("hostlist", error))?;
    foreign.retain(|name| inventory.id(name).is_none_or(|node| !agent.nodes.contains(node)));
    let foreign = hostlist::fold(foreign.iter().map(String::as_str));
    if foreign.is_empty() { Ok(()) } else { Err(status::not_your_node(&agent.name, &foreign)) }
}

fn view(agent: &Enrolled, seen: Option<Seen>, inventory: &Inventory) -> Agent {
    Agent {
        name: agent.name.clone(),
        hostlist: views::hostlist(&agent.nodes, inventory),
        resident: agent.home.is_some(),
        connected: seen.as_ref().is_some_and(|seen| seen.connected),
        report_age: seen.as_ref().and_then(|seen| seen.age.try_into().ok()),
        report: seen.map(|seen| AgentReport::clone(&seen.report)),
    }
}
