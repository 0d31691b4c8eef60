//! Keeps a search under the power caps: by other nodes at the same start, or else by another start.

use super::search::{Search, Selection};
use crate::cap::Excess;
use crate::replan::Draft;
use crate::{Interval, NodeSet, Overdraw, Refusal, Share, Time};

/// How many starts one request may be turned away from.
const MOST_TRIES: usize = 1_000;

/// What the caps have done to a search so far.
#[derive(Default)]
pub(super) struct Capping {
    /// At the first start that was tried.
    pub overdraw: Option<Box<Overdraw>>,
    tries: usize,
}

impl Search<'_> {
    /// `selection`, or other nodes that keep the caps at `start`. If there are none, the search
    /// avoids that start and its likes from now on.
    pub(super) fn keep_caps(
        &mut self,
        draft: &Draft,
        start: Time,
        selection: Selection,
        capping: &mut Capping,
    ) -> Result<Option<Selection>, Refusal> {
        let (state, claim) = (draft.state, Interval::lasting(start, self.duration));
        if state.check_horizon(self.now, claim.end - state.site().cleanup).is_err() {
            return capping
                .overdraw
                .take()
                .map_or(Ok(Some(selection)), |it| Err(Refusal::PowerCap(it)));
        }
        let excesses = match self.under_caps(draft, start, selection) {
            Ok(selection) => return Ok(Some(selection)),
            Err(excesses) => excesses,
        };
        let overdraw =
            capping.overdraw.get_or_insert_with(|| Box::new(excesses[0].overdraw.clone()));
        capping.tries += 1;
        if capping.tries > MOST_TRIES || capping.tries == 1 && !self.could_ever_fit(draft) {
            return Err(Refusal::PowerCap(overdraw.clone()));
        }
        // More room under any one of the caps may be enough.
        let each = excesses.iter().map(|excess| draft.starts_to_avoid(excess, claim));
        let avoided = each.fold(Interval::EVER, |all, one| all.overlap(one).unwrap_or(one));
        for pool in &mut self.pools {
            pool.barred.insert(pool.barred.partition_point(|it| it.start < avoided.start), avoided);
        }
        Ok(None)
    }

    pub(super) fn keeps_caps_at(&self, draft: &Draft, start: Time) -> bool {
        draft.state.inventory.caps().is_empty()
            || self.select(start).is_some_and(|it| self.under_caps(draft, start, it).is_ok())
    }

    /// Takes fewer nodes under each cap that is passed, until none is or too few are left.
    fn under_caps<'d>(
        &self,
        draft: &Draft<'d>,
        start: Time,
        mut selection: Selection,
    ) -> Result<Selection, Vec<Excess<'d>>> {
        let inventory = &draft.state.inventory;
        let (mut met, mut left_out) = (Vec::new(), NodeSet::default());
        while !inventory.caps().is_empty() {
            let claims = selection.claims(Interval::lasting(start, self.duration));
            let nodes: NodeSet = claims.iter().map(|claim| &claim.nodes).collect();
            let excesses = draft.excesses(&[], &claims, &NodeSet::default());
            if excesses.is_empty() {
                break;
            }
            for Excess { capped, most, .. } in &excesses {
                let own = nodes.intersection(&capped.nodes);
                let levels = inventory.split(&own).map(|(_, class, _)| class.levels());
                let each = levels.map(|it| (it.busy - it.resting).0).fold(1, i64::max);
                let surplus =
                    most.0.unsigned_abs().div_ceil(each.unsigned_abs()).min(own.len().into());
                left_out =
                    left_out.union(&capped.nodes.without(&own.lowest(own.len() - surplus as u32)));
            }
            met.extend(excesses);
            match self.without(&left_out).select(start) {
                Some(other) => selection = other,
                None => return Err(met),
            }
        }
        Ok(selection)
    }

    /// Whether the caps that always apply leave room for enough nodes on an empty site.
    fn could_ever_fit(&self, draft: &Draft) -> bool {
        let inventory = &draft.state.inventory;
        let pools = self.pools.iter().map(|pool| pool.matching(&pool.class.nodes).into_owned());
        let all: NodeSet = pools.collect::<Vec<_>>().iter().collect();
        self.pools.iter().any(|pool| pool.share != Share::Whole)
            || inventory.most_under_caps(&all, None) >= self.least_nodes()
    }
}
