//! What a site lends, and to whom.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PeerRefusal, peer_of};
use crate::refusal::listed;
use crate::{Claim, NodeSet, Refusal, Seconds, State, Terms, UserName};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lending {
    /// Where peers reach this manager, if not at an address of its own host.
    pub address: Option<String>,
    /// Whether a site that a peer introduces is lent to without an operator's approval.
    pub trust_introductions: bool,
    pub to_each: LendingRule,
    /// By peer name in lower case. What one leaves out comes from `to_each`.
    pub to: BTreeMap<String, LendingRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LendingRule {
    /// With `None`, every node that grants no logins.
    pub nodes: Option<Vec<String>>,
    pub max_nodes: Option<u32>,
    pub max_duration: Option<Seconds>,
}

/// What one peer may book, whenever it is free. The limits include those of any user.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lendable {
    pub nodes: NodeSet,
    pub max_nodes: Option<u32>,
    pub max_duration: Option<Seconds>,
}

impl Lending {
    fn setting<'a, T>(
        &'a self,
        peer: &str,
        of: impl Fn(&'a LendingRule) -> Option<T>,
    ) -> Option<T> {
        self.to.get(&peer.to_ascii_lowercase()).and_then(&of).or_else(|| of(&self.to_each))
    }
}

impl State {
    /// Nothing, unless the site [trusts](State::trusts) the peer.
    pub fn lent_to(&self, peer: &str) -> Lendable {
        let is_trusted = self.peer(peer).is_some_and(|peer| self.trusts(peer));
        if is_trusted { self.would_lend(peer) } else { Lendable::default() }
    }

    /// What a peer of this name is lent once it is trusted. Any other text gives the general rule.
    pub fn would_lend(&self, peer: &str) -> Lendable {
        let max_nodes = self.site().lending.setting(peer, |rule| rule.max_nodes);
        let nodes: NodeSet = match self.site().lending.setting(peer, |rule| rule.nodes.as_ref()) {
            Some(names) => names.iter().filter_map(|name| self.inventory.id(name)).collect(),
            None => self.inventory.nodes().without(&self.nodes_with_logins()),
        };
        Lendable {
            nodes: nodes.without(&self.closed_to(&super::owner_for(peer), false)),
            max_nodes: self.site().limits.max_nodes.into_iter().chain(max_nodes).min(),
            max_duration: self.longest_booking(Some(peer)),
        }
    }

    /// The nodes that the peer's users may log in to. A node may have been lent before its agent
    /// came, so only those that the site names count.
    pub fn open_to_guests(&self, peer: &str) -> NodeSet {
        let named = self.site().lending.setting(peer, |rule| rule.nodes.as_ref());
        named.map(|_| self.lent_to(peer).nodes).unwrap_or_default()
    }

    /// A node whose agent has not yet said whether it lets users in is taken to.
    pub fn nodes_with_logins(&self) -> NodeSet {
        let agents = self.core.agents.values();
        let gates = agents.filter(|agent| agent.resident && agent.enforces != Some(false));
        gates.map(|agent| &agent.nodes).collect()
    }

    /// Of any user, or of `peer` as one user.
    pub(crate) fn longest_booking(&self, peer: Option<&str>) -> Option<Seconds> {
        let site = self.site();
        let lent = peer.and_then(|peer| site.lending.setting(peer, |rule| rule.max_duration));
        site.limits.max_duration.into_iter().chain(lent).min()
    }

    /// The terms to plan by: clear of other projects' nodes, and for a peer among those it is lent.
    pub(crate) fn confined<'a>(
        &self,
        owner: &UserName,
        terms: &'a Terms,
    ) -> Result<Cow<'a, Terms>, Refusal> {
        let Some(lent) = self.open_to(owner)? else { return self.clear_of_projects(owner, terms) };
        let among = terms.among.as_ref().map_or(lent.clone(), |among| among.intersection(&lent));
        match &terms.among {
            _ if !among.is_empty() => Ok(Cow::Owned(Terms { among: Some(among), ..terms.clone() })),
            Some(named) if !named.is_empty() => Err(self.not_lent(named)),
            _ => Err(PeerRefusal::NotLent("any nodes".into()).into()),
        }
    }

    /// It goes by the owner, so that no move or replacement gives a peer what it could not book.
    pub(crate) fn check_lent(&self, owner: &str, gained: &[Claim]) -> Result<(), Refusal> {
        let Some(lent) = self.open_to(owner)? else { return Ok(()) };
        let kept = gained.iter().map(|claim| &claim.nodes).collect::<NodeSet>().without(&lent);
        if kept.is_empty() { Ok(()) } else { Err(self.not_lent(&kept)) }
    }

    /// `None` if `owner` is no peer, and so may have any node.
    fn open_to(&self, owner: &str) -> Result<Option<NodeSet>, Refusal> {
        let Some(name) = peer_of(owner) else { return Ok(None) };
        match self.trusts(self.linked_peer(name)?) {
            true => Ok(Some(self.would_lend(name).nodes)),
            false => Err(PeerRefusal::NotApproved(name.into()).into()),
        }
    }

    fn not_lent(&self, nodes: &NodeSet) -> Refusal {
        PeerRefusal::NotLent(listed(&Vec::from_iter(self.inventory.names(nodes)))).into()
    }
}
