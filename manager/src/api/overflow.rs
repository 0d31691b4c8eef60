//! What a user's call waits for when a booking spans sites, and how it tells them of a failure.

use eridis_engine::federation::{Answer, FederationCommand, Message, Negotiation, Part, Pending};
use eridis_engine::{
    Actor, Change, Command, OnOffer, Refusal, Reservation, Status as State, Terms,
};
use eridis_formats::hostlist;
use eridis_proto::v1;
use futures::future::join_all;
use itertools::Itertools;
use tonic::Status;

use super::reservations::reserve_for_team;
use super::{Api, status, views};
use crate::error::Failure;
use crate::federation::{Faults, Negotiated};

#[derive(Clone)]
pub struct Asked {
    pub actor: Actor,
    pub terms: Terms,
    pub on_offer: OnOffer,
    pub request_id: Option<String>,
    pub team: Vec<String>,
}

impl Api {
    /// It runs to its end even if the caller leaves, so that no hold stays behind.
    pub(super) async fn overflow(&self, request: Asked) -> Result<Reservation, Status> {
        let api = self.clone();
        let booking = tokio::spawn(async move { api.book_across_sites(request).await });
        booking.await.unwrap_or(Err(Failure::Internal.into()))
    }

    async fn book_across_sites(&self, request: Asked) -> Result<Reservation, Status> {
        let Asked { actor, terms, on_offer, request_id, team } = request;
        let turn = request_id.clone().map(|id| self.federation.turn(actor.name(), id));
        let _turn = futures::future::OptionFuture::from(turn).await;
        let negotiation =
            Negotiation::new(actor.clone(), terms, on_offer, request_id, fastrand::u64(..));
        let book = |command| {
            let (actor, team) = (actor.clone(), team.clone());
            self.find(move |ledger| reserve_for_team(ledger, &actor, command, team))
        };
        let booked = match self.federation.negotiate(negotiation, book).await? {
            Negotiated::Booked(booked) => *booked,
            Negotiated::Repeated(id) => self.get(id).await?,
            Negotiated::Refused(rebuff) => {
                return Err(status::refused(&rebuff.refusal, &rebuff, &self.inventory()));
            }
        };
        self.commit_at_once(booked, on_offer).await
    }

    /// A request that confirms in the same call ends as booked everywhere, or as nothing.
    pub(super) async fn commit_at_once(
        &self,
        booked: Reservation,
        on_offer: OnOffer,
    ) -> Result<Reservation, Status> {
        let id = booked.id;
        if on_offer == OnOffer::Hold || booked.status != State::Offered || !booked.spans_sites() {
            return Ok(booked);
        }
        let mut faults = Faults::new();
        self.federation.deliver(id, &mut faults).await?;
        let after = self.find(move |ledger| {
            if ledger.state().pending(id) == Some(Pending::Confirm) {
                ledger.execute(&Actor::System, Command::Change { id, change: Change::Decline })?;
            }
            Ok(id)
        });
        let after = after.await?;
        if matches!(after.status, State::Declined | State::Expired) {
            self.federation.deliver(id, &mut faults).await?;
            return Err(not_agreed(format!("nothing was booked: {}", cause(&after, &faults))));
        }
        Ok(after)
    }

    /// Has the other sites follow a change, and says so if it did not come about.
    pub(super) async fn agree(
        &self,
        changed: Reservation,
        change: Change,
    ) -> Result<Reservation, Status> {
        if !changed.spans_sites() {
            return Ok(changed);
        }
        let (id, mut faults) = (changed.id, Faults::new());
        self.federation.deliver(id, &mut faults).await?;
        if matches!(change, Change::EndAt(end) if end > changed.interval().end) {
            let why =
                if faults.is_empty() { "not every site agreed".into() } else { named(&faults) };
            let give_up = Command::Federation(FederationCommand::GiveUp { id, why });
            self.writer.run(move |ledger| ledger.execute(&Actor::System, give_up)).await?;
            self.federation.deliver(id, &mut faults).await?;
        }
        if change == Change::Confirm && !faults.is_empty() {
            let text = format!(
                "accepted, but {}; confirming is tried again until the offer lapses",
                named(&faults)
            );
            let noted = self.writer.run(move |ledger| {
                if ledger.state().pending(id) == Some(Pending::Confirm) {
                    let change = Change::Notice(text);
                    ledger.execute(&Actor::System, Command::Change { id, change })?;
                }
                Ok(())
            });
            noted.await?;
        }
        let mut after = self.get(id).await?;
        let failed = match (change, after.status, after.hold_until) {
            (Change::Confirm, State::Offered, Some(until)) => format!(
                "it is not confirmed yet: {}. That is tried again until the offer lapses at \
                 {until}; see `eridis show {id}`, or decline it",
                cause(&after, &faults)
            ),
            (Change::Confirm, State::Expired | State::Declined | State::Cancelled, _) => {
                format!("nothing was booked: {}", cause(&after, &faults))
            }
            (Change::EndAt(end), ..)
                if end > changed.interval().end && end != after.interval().end =>
            {
                cause(&after, &Faults::new())
            }
            _ => {
                // It is for this answer alone, since it is over once the site is back.
                let text = format!("{}; it will be told once it is back", named(&faults));
                let at = self.writer.bearers().now();
                after
                    .notices
                    .extend((!faults.is_empty()).then_some(eridis_engine::Notice { at, text }));
                return Ok(after);
            }
        };
        Err(not_agreed(failed))
    }

    /// Asks the lenders of a running booking what its parts have used, which goes in their
    /// receipts, and returns the nodes that are not ready.
    pub(super) async fn inspect_parts(
        &self,
        reservation: &mut Reservation,
    ) -> Vec<v1::UnreadyNodes> {
        let is_running = reservation.status == State::Active;
        let parts = reservation.placement.parts.iter_mut();
        let running = parts.filter(|part| is_running && part.holding.status.is_live());
        join_all(running.map(|part| self.inspect(part)).collect_vec()).await.concat()
    }

    async fn inspect(&self, part: &mut Part) -> Vec<v1::UnreadyNodes> {
        let (site, asked) = (part.site.clone(), Message::Inspect(part.key));
        let answer = self.federation.ask(&site, &asked).await.map_err(|fault| fault.to_string());
        let answer =
            answer.and_then(|it| it.vetted(&asked).map_err(|it| format!("answered with {it}")));
        let names = part.node_names().collect_vec();
        let all = |reason| vec![v1::UnreadyNodes { hostlist: views::fold(&names), reason }];
        match answer {
            Ok(Answer::Report(report)) => {
                (part.holding.status, part.holding.receipt) =
                    (report.holding.status, report.holding.receipt);
                let at_site = |list: &str| {
                    hostlist::items(list).map(|item| format!("{item}@{site}")).join(",")
                };
                let unready = report.unready.into_iter();
                unready
                    .map(|(nodes, reason)| v1::UnreadyNodes { hostlist: at_site(&nodes), reason })
                    .collect()
            }
            Ok(_) => all(format!("{site} does not say")),
            Err(fault) => all(format!("{site} {fault}")),
        }
    }
}

fn named(faults: &Faults) -> String {
    faults.iter().map(|(site, fault)| format!("{site} {fault}")).join("; ")
}

/// The sites that were silent, or else the last thing that happened to the booking.
fn cause(reservation: &Reservation, faults: &Faults) -> String {
    match reservation.notices.last() {
        _ if !faults.is_empty() => named(faults),
        Some(notice) => notice.text.clone(),
        None => format!(
            "reservation {} changed meanwhile, and is {}",
            reservation.id, reservation.status
        ),
    }
}

fn not_agreed(message: String) -> Status {
    Failure::from(Refusal::NotAgreed(message)).into()
}
