//! Which tokens are those of agents. The hub's copy changes after each commit, one agent at a time.

use std::sync::Arc;

use eridis_engine::{Actor, Command, NodeId, NodeSet, State, TokenDigest};

use super::{Agents, Entry};
use crate::error::Failure;

/// An agent, as its token makes it known.
#[derive(Debug)]
pub struct Enrolled {
    pub name: String,
    /// Those for which it may send readings.
    pub nodes: NodeSet,
    /// The node on which it runs. `None` if it only polls.
    pub home: Option<NodeId>,
    pub token: TokenDigest,
}

impl Enrolled {
    fn new(name: &str, agent: &eridis_engine::Agent, state: &State) -> Arc<Self> {
        let home = state.inventory().id(name).filter(|_| agent.resident);
        Arc::new(Self { name: name.into(), nodes: agent.nodes.clone(), home, token: agent.token })
    }
}

impl Agents {
    pub(crate) fn authenticate(&self, token: &TokenDigest) -> Option<Arc<Enrolled>> {
        self.register().by_token.get(token).cloned()
    }

    pub(crate) async fn enrol(
        &self,
        actor: Actor,
        agent: Enrolled,
    ) -> Result<Arc<Enrolled>, Failure> {
        let (agents, agent) = (self.clone(), Arc::new(agent));
        let Enrolled { ref name, ref nodes, home, token } = *agent;
        let (name, nodes, resident) = (name.clone(), nodes.clone(), home.is_some());
        let command = Command::EnrolAgent { name, nodes, resident, token };
        let enrolled = self.0.writer.run_then(
            move |ledger| ledger.execute(&actor, command),
            move |_, _| {
                agents.admit(agent.clone(), None);
                Ok(agent)
            },
        );
        enrolled.await
    }

    pub(crate) async fn remove(&self, actor: Actor, name: String) -> Result<(), Failure> {
        let (agents, command) = (self.clone(), Command::RemoveAgent { name: name.clone() });
        let removed = self.0.writer.run_then(
            move |ledger| ledger.execute(&actor, command),
            move |_, _| {
                agents.forget(&name);
                Ok(())
            },
        );
        removed.await
    }

    pub(super) async fn load_enrolled(&self) -> Result<(), Failure> {
        let all = self.0.writer.run(|ledger| {
            let state = ledger.state();
            let agents = state.agents();
            Ok(agents.map(|(name, it)| (Enrolled::new(name, it, state), it.enforces)).collect())
        });
        let all: Vec<_> = all.await?;
        all.into_iter().for_each(|(agent, enforces)| self.admit(agent, enforces));
        Ok(())
    }

    /// Keeps it with the enrolment, so that it is known while the agent is silent.
    pub(super) async fn learn_whether_enforces(&self, agent: &Enrolled, enforces: bool) {
        let known = self.register().by_name.get(&agent.name).map(|entry| entry.enforces);
        if agent.home.is_none() || known == Some(Some(enforces)) {
            return;
        }
        let command = Command::AgentEnforces { name: agent.name.clone(), enforces };
        let kept = self.0.writer.run(move |ledger| ledger.execute(&Actor::System, command));
        if let Err(failure) = kept.await {
            tracing::warn!(
                agent = agent.name,
                "cannot record whether it enforces access: {failure}"
            );
        }
        self.update(agent, |entry| entry.enforces = Some(enforces));
    }

    fn admit(&self, agent: Arc<Enrolled>, enforces: Option<bool>) {
        self.forget(&agent.name);
        let mut register = self.register();
        register.by_token.insert(agent.token, agent.clone());
        register.residents.extend(agent.home.map(|node| (node, agent.name.clone())));
        let name = agent.name.clone();
        let entry = Entry { agent, orders: None, report: None, current: false, enforces };
        register.by_name.insert(name, entry);
    }

    fn forget(&self, name: &str) {
        let known = self.register().by_name.get(name).map(|entry| entry.agent.clone());
        let Some(agent) = known else { return };
        // First, so that the session finds its token gone when it ends.
        self.register().by_token.remove(&agent.token);
        self.update(&agent, Entry::disconnect);
        let mut register = self.register();
        register.by_name.remove(name);
        if let Some(node) = agent.home {
            register.residents.remove(&node);
        }
    }
}
