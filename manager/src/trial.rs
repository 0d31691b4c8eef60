//! Bookings that keep users away from a node while the manager tests or measures it.

use eridis_engine::{
    Actor, Change, Command, NodeSet, OnOffer, ReservationId, Seconds, Size, Status, Terms, Time,
    Timing,
};

use crate::error::Failure;
use crate::writer::Ledger;

/// Books one of `nodes` as soon as it is free, and gives the start too.
pub fn book(
    ledger: &mut Ledger,
    actor: &Actor,
    nodes: NodeSet,
    duration: Seconds,
) -> Result<(ReservationId, Time), Failure> {
    let timing = Timing::Earliest { after: None };
    let terms = Terms { among: Some(nodes), ..Terms::new(Size::Nodes(1), duration, timing) };
    let command = Command::Reserve { terms, on_offer: OnOffer::Confirm, request_id: None };
    let id = ledger.execute(actor, command)?.ok_or(Failure::Internal)?;
    let booked = ledger.state().reservation(id);
    Ok((id, booked.map_or(ledger.now(), |booked| booked.interval().start)))
}

pub fn give_up(ledger: &mut Ledger, id: ReservationId) -> Result<(), Failure> {
    let change = match ledger.state().reservation(id).map(|booked| booked.status) {
        Some(Status::Active) => Change::Release,
        Some(_) => Change::Cancel,
        None => return Ok(()),
    };
    ledger.execute(&Actor::System, Command::Change { id, change }).map(drop)
}
