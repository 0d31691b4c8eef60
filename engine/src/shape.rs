//! Requests that leave their size or their rack open: a range of nodes, or nodes that share a label.

use std::borrow::Cow;
use std::cmp::Reverse;

use crate::admission::Applicant;
use crate::replan::Draft;
use crate::{
    Actor, Inventory, Placement, Refusal, Seconds, Size, StartReason, State, Terms, Time, Timing,
    UserName,
};

/// How far a placement is from all that its terms wish for. The default is none at all.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shortfall {
    is_late: bool,
    /// For other bookings to end. A wait for nodes to boot does not count.
    wait: Seconds,
    missing_nodes: u32,
}

impl Placement {
    pub(crate) fn is_late(&self) -> bool {
        self.explanation.reason == StartReason::CounterOffer
    }
}

impl Terms {
    pub(crate) fn check_options(&self) -> Result<(), Refusal> {
        let has_range = self.up_to.is_some();
        match (self.size, self.up_to) {
            (_, None) => {}
            (Size::Nodes(least), Some(most)) if least <= most => {}
            _ => return Err(Refusal::BadRange),
        }
        let options = [
            ("a range of nodes", has_range),
            ("a shared label", self.same.is_some()),
            ("best effort", self.best_effort),
            ("the waiting list", self.waits),
        ];
        let obstacles = [
            ("bandwidth", self.bandwidth.is_some()),
            ("other sites", self.names_peers()),
            ("pieces", self.pieces_of.is_some() && (self.best_effort || self.waits)),
        ];
        let first = |all: &[(&'static str, bool)]| all.iter().find(|it| it.1).map(|it| it.0);
        match (first(&options), first(&obstacles)) {
            (Some(one), Some(other)) => Err(Refusal::Excluded(one, other)),
            _ if self.owner.is_some() && self.names_peers() => {
                Err(Refusal::Excluded("booking for another user", "other sites"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn names_peers(&self) -> bool {
        self.sites.peers.as_ref().is_some_and(|peers| !peers.is_empty())
            || self.bandwidth.as_ref().is_some_and(|it| it.names_a_site())
    }

    /// Whether it asks for something that peers know nothing of.
    pub(crate) fn stays_home(&self) -> bool {
        self.up_to.is_some()
            || self.same.is_some()
            || self.best_effort
            || self.waits
            || self.owner.is_some()
    }

    /// Adds the value that the nodes share to the labels, so that any later node has it too.
    pub(crate) fn pinned(mut self, inventory: &Inventory, placement: &Placement) -> Self {
        let shared = |key: &String| {
            let value = inventory.group(placement.nodes().first()?)?.labels.get(key)?;
            Some((key.clone(), value.clone()))
        };
        self.labels.extend(self.same.as_ref().and_then(shared));
        self
    }

    pub(crate) fn unpinned(mut self) -> Self {
        if let Some(key) = &self.same {
            self.labels.remove(key);
        }
        self
    }
}

impl State {
    /// Who gets what `actor` asks for.
    pub(crate) fn owner_for(&self, actor: &Actor, terms: &Terms) -> Result<UserName, Refusal> {
        match &terms.owner {
            Some(owner) if *owner != actor.name() && !self.is_operator(actor) => {
                Err(Refusal::NotOperator)
            }
            Some(owner) => self.enabled_user(owner).map(|_| owner.clone()),
            None => Ok(actor.name()),
        }
    }

    pub(crate) fn shortfall(&self, now: Time, terms: &Terms, placement: &Placement) -> Shortfall {
        let is_late = placement.is_late();
        let wanted = match terms.timing {
            Timing::Earliest { after } => self.all_awake(now).max(after.unwrap_or(now)),
            _ if is_late => now,
            _ => Time::NEVER,
        };
        Shortfall {
            is_late,
            wait: (placement.prepare_at() - wanted).max(Seconds::ZERO),
            missing_nodes: terms.up_to.map_or(0, |it| it.saturating_sub(placement.node_count())),
        }
    }

    /// By when any free node can be ready.
    pub(crate) fn all_awake(&self, now: Time) -> Time {
        let sleeping = self.inventory.classes().iter().filter(|class| class.sleep.is_some());
        let cycle = sleeping.map(|class| class.profile.cycle()).max().unwrap_or_default();
        now + cycle + self.inventory.longest_wake_queue
    }
}

impl Draft<'_> {
    /// Places a request for nodes in every way that its terms allow, moving others if it must.
    pub fn find_place(
        &mut self,
        terms: &Terms,
        applicant: &Applicant,
        look_around: bool,
    ) -> Result<Placement, Refusal> {
        let terms = self.state.confined(applicant.owner, terms)?;
        let terms = self.state.keeping_none_awake(self.now, terms)?;
        self.displacing(&terms, applicant, |draft| {
            let shaped = draft.shaped(&terms, applicant)?;
            draft.place_at_best_level(&shaped, applicant, look_around)
        })
    }

    /// The terms with the size and the label that serve them best.
    fn shaped<'t>(
        &self,
        terms: &'t Terms,
        applicant: &Applicant,
    ) -> Result<Cow<'t, Terms>, Refusal> {
        let Some(key) = terms.same.as_ref().filter(|key| !terms.labels.contains_key(*key)) else {
            return match terms.up_to {
                Some(_) => Ok(Cow::Owned(self.widest(terms.clone(), applicant)?.0)),
                None => Ok(Cow::Borrowed(terms)),
            };
        };
        let inventory = &self.state.inventory;
        inventory.with_labels(&terms.labels)?;
        let (mut found, mut refusal) = (Vec::new(), None);
        for value in inventory.values_of(key)? {
            let mut within = terms.clone();
            within.labels.insert(key.clone(), value.into());
            match self.widest(within, applicant) {
                Ok(placed) => found.push(placed),
                Err(Refusal::TooLarge { .. } | Refusal::NoSuchNodes(_)) => {}
                Err(other) => refusal = Some(other),
            }
        }
        let is_eager = matches!(terms.timing, Timing::Earliest { .. });
        let best = found.into_iter().min_by_key(|(_, placement)| {
            let shortfall = self.state.shortfall(self.now, terms, placement);
            (shortfall, is_eager.then_some(placement.booked.start), placement.estimate.added)
        });
        best.map(|(terms, _)| Cow::Owned(terms))
            .ok_or_else(|| refusal.unwrap_or_else(|| Refusal::NoGroupLargeEnough(key.clone())))
    }

    /// With the most nodes of its range that are no later than the fewest.
    fn widest(&self, terms: Terms, applicant: &Applicant) -> Result<(Terms, Placement), Refusal> {
        let (state, margins) = (self.state, self.state.margins(&terms)?);
        let plan = |terms: &Terms| self.plan_for(terms, margins, applicant, false);
        let fewest = plan(&terms)?;
        let (Size::Nodes(least), Some(most)) = (terms.size, terms.up_to) else {
            return Ok((terms, fewest));
        };
        let delay = |placement: &Placement| {
            let Shortfall { is_late, wait, .. } = state.shortfall(self.now, &terms, placement);
            Reverse((is_late, wait))
        };
        let wider = largest(least + 1, most.min(state.inventory.nodes().len()), |count| {
            let sized = Terms { size: Size::Nodes(count), ..terms.clone() };
            let placement = plan(&sized).ok().filter(|it| delay(it) >= delay(&fewest))?;
            state.admit_in(self, applicant, &placement).ok()?;
            Some((sized, placement))
        });
        Ok(wider.unwrap_or((terms, fewest)))
    }
}

/// What `attempt` gives for the largest count at which it succeeds. Smaller ones must succeed too.
pub(crate) fn largest<T>(
    mut least: u32,
    mut most: u32,
    attempt: impl Fn(u32) -> Option<T>,
) -> Option<T> {
    let mut best = None;
    while (1..=most).contains(&least) {
        let middle = least.midpoint(most);
        match attempt(middle) {
            Some(found) => (best, least) = (Some(found), middle + 1),
            None => most = middle - 1,
        }
    }
    best
}
