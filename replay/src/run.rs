//! One pass of the engine through the workload, from deadline to deadline.

use std::collections::HashMap;

use eridis_engine::{
    Actor, Command, Decision, Event, OnOffer, Policy, Refusal, Reservation, ReservationId, Seconds,
    Site, State, Terms, Time, Timing,
};

use crate::grid::Grid;
use crate::ledger::Ledger;
use crate::outcome::Waits;
use crate::recorder::Recorder;
use crate::workload::Request;
use crate::{Error, Outcome, Scenario};

pub(crate) fn run(
    scenario: &Scenario,
    policy: Policy,
    recorder: Option<&mut Recorder>,
    progress: &dyn Fn(),
) -> Result<Outcome, Error> {
    let mut state = State::default();
    state.apply(Time(0), &Event::SiteApplied(Box::new(Site { policy, ..scenario.site.clone() })));
    let longest_cycle = state.inventory().classes().iter().map(|it| it.profile.cycle()).max();
    let mut run = Run {
        ledger: Ledger::new(
            state.inventory().clone(),
            &scenario.grid,
            scenario.workload.earliest_end,
        ),
        waits: Waits::late_after(scenario.slack.max(longest_cycle.unwrap_or_default())),
        state,
        now: Time(0),
        news_at: Time(0),
        live: HashMap::new(),
        moves: 0,
        recorder,
    };
    for request in &scenario.workload.requests {
        // Jobs of one second are all booked before its ticks, so no node sleeps just as one comes.
        while run.now < request.submit && run.tick_before(request.submit) {}
        run.hear_news(&scenario.grid, request.submit);
        run.submit(request, scenario.slack).map_err(|refusal| Error::Refused {
            job: request.id.clone(),
            submit: request.submit + scenario.workload.origin,
            refusal: Box::new(refusal),
        })?;
        progress();
    }
    while !run.live.is_empty() {
        assert!(run.tick_before(Time::NEVER), "a live reservation has a deadline");
    }
    if let Some(recorder) = run.recorder {
        recorder.ended(run.state.inventory(), run.now);
    }
    Ok(Outcome::new(
        policy,
        run.ledger.close(run.now),
        run.waits,
        run.moves,
        run.state.sleep_score(),
    ))
}

struct Run<'a, 'b> {
    state: State,
    now: Time,
    /// When there is next more to know about the grid.
    news_at: Time,
    live: HashMap<ReservationId, &'a Request>,
    ledger: Ledger<'a>,
    waits: Waits,
    moves: u64,
    recorder: Option<&'b mut Recorder>,
}

impl<'a> Run<'a, '_> {
    fn hear_news(&mut self, grid: &Grid, now: Time) {
        if now >= self.news_at {
            let events;
            (events, self.news_at) = grid.news(now);
            events.iter().for_each(|event| drop(self.state.apply(now, event)));
        }
    }

    fn submit(&mut self, request: &'a Request, slack: Seconds) -> Result<(), Refusal> {
        let &Request { submit, duration, size, .. } = request;
        self.now = submit;
        let timing = Timing::Window { after: Some(submit), by: submit + slack + duration };
        let terms = Terms { movable: true, ..Terms::new(size, duration, timing) };
        let reserve =
            Command::Reserve { terms, on_offer: OnOffer::ConfirmEvenIfLate, request_id: None };
        let Decision { events, reservation } =
            self.state.decide(submit, &Actor::System, reserve)?;
        self.live.extend(reservation.map(|id| (id, request)));
        for event in events {
            let closed = self.state.apply(submit, &event);
            self.observe(event, closed);
        }
        Ok(())
    }

    /// Moves to the next deadline, if there is one before `limit`.
    fn tick_before(&mut self, limit: Time) -> bool {
        let Some(next) = self.state.next_deadline(self.now).filter(|&next| next < limit) else {
            return false;
        };
        self.now = next;
        let mut happened = Vec::new();
        self.state.tick(next, |event, closed| happened.push((event, closed)));
        happened.into_iter().for_each(|(event, closed)| self.observe(event, closed));
        true
    }

    fn observe(&mut self, event: Event, closed: Option<Reservation>) {
        let (now, inventory) = (self.now, self.state.inventory());
        match (event, closed) {
            (Event::Started(id), _) => {
                let (request, reservation) = (self.live[&id], self.state.reservation(id));
                let reservation = reservation.expect("a job lasts at least a second");
                self.waits.add(now - request.submit);
                self.ledger.started(now, &reservation.placement.claims);
                if let Some(recorder) = &mut self.recorder {
                    recorder.started(inventory, request, reservation);
                }
            }
            (_, Some(reservation)) => {
                self.live.remove(&reservation.id);
                self.ledger.ended(now, &reservation.placement.claims);
            }
            (Event::Moved { .. }, _) => self.moves += 1,
            (Event::Slept(nodes, depth), _) => {
                self.ledger.slept(now, &nodes, depth);
                self.recorder.iter_mut().for_each(|it| it.slept(inventory, now, &nodes, depth));
            }
            (Event::Woke(nodes), _) => {
                for (depth, nodes) in &self.ledger.woke(now, &nodes) {
                    self.recorder.iter_mut().for_each(|it| it.woke(inventory, now, nodes, *depth));
                }
            }
            _ => {}
        }
    }
}
