//! From a request to its offers, and on to the booking and its receipt.

mod asking;
mod changes;
mod import;
mod list;
mod offers;
mod page;
mod terms;
mod usage;
pub mod words;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use eridis_proto::v1::{GetReservationRequest, Reservation};

use crate::Routes;
use crate::shell::{Problem, Visitor};

pub fn routes() -> Routes {
    let importing = post(import::send).layer(DefaultBodyLimit::max(import::LARGEST_FORM));
    Routes::new()
        .route("/request", get(asking::begin).post(asking::send))
        .route("/offers/{id}", get(offers::show))
        .route("/offers/{id}/accept", post(offers::accept))
        .route("/offers/{id}/instead", post(offers::instead))
        .route("/offers/{id}/change", post(offers::change))
        .route("/import", get(import::begin).merge(importing))
        .route("/bookings", get(list::show))
        .route("/bookings/{id}", get(page::show).post(changes::change))
        .route("/bookings/{id}/output", get(page::output))
}

async fn fetch(visitor: &Visitor, id: String) -> Result<Reservation, Problem> {
    let reply =
        visitor.manager.reservations().get_reservation(GetReservationRequest { id }).await?;
    Ok(reply.into_inner().reservation.unwrap_or_default())
}
