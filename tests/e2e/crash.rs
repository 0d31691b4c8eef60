//! `kill -9` while several clients reserve, extend and cancel.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use eridis_proto::v1::reserve_request::Size;
use eridis_proto::v1::{
    CancelRequest, ChangeEndRequest, Reservation, ReservationState, ReserveRequest,
};
use eridis_proto::{Connection, duration, errors, timestamp};
use fastrand::Rng;
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::Value;
use tonic::{Code, Status};

use crate::harness::{seconds, text};
use crate::lab::{Lab, SITE};

const HOUR: i64 = 3_600;
const CLIENTS: u64 = 8;

#[derive(Clone, Debug)]
struct Booking {
    cancelled: bool,
    start: i64,
    end: i64,
    nodes: Vec<String>,
    /// When re-planning last moved it, and from which nodes.
    last_move: Option<(i64, String)>,
}

impl PartialEq for Booking {
    /// Only a recorded move accounts for other nodes.
    fn eq(&self, other: &Self) -> bool {
        let terms = |one: &Self| (one.cancelled, one.start, one.end, one.nodes.len());
        terms(self) == terms(other)
            && (self.nodes == other.nodes || self.last_move != other.last_move)
    }
}

#[derive(Clone, Debug)]
enum Call {
    Reserve(Box<ReserveRequest>),
    Extend(String, i64),
    Cancel(String),
}

/// Changes only its own bookings, so it knows what each must be.
struct Client {
    random: Rng,
    acknowledged: BTreeMap<String, Booking>,
    /// The call that the crash cut off.
    unanswered: Option<Call>,
}

impl Client {
    fn next_call(&mut self, hours: std::ops::Range<i64>) -> Call {
        let random = &mut self.random;
        let live: Vec<_> = self.acknowledged.iter().filter(|(_, one)| !one.cancelled).collect();
        match (random.u8(..5), random.choice(live)) {
            (0, Some((id, _))) => Call::Cancel(id.clone()),
            (1 | 2, Some((id, booking))) => Call::Extend(id.clone(), booking.end + HOUR / 2),
            _ => Call::Reserve(Box::new(ReserveRequest {
                size: Some(Size::Nodes(random.u32(1..=4))),
                at: Some(timestamp(random.i64(hours) * HOUR)),
                duration: Some(duration(random.i64(1..=4) * HOUR)),
                request_id: random.u128(..).to_string(),
                confirm: true,
                ..ReserveRequest::default()
            })),
        }
    }

    /// Whether the manager answered.
    async fn make(&mut self, connection: &Connection, call: Call) -> bool {
        match send(connection, call.clone()).await {
            Ok(reply) => {
                let booking = Booking {
                    cancelled: reply.state() == ReservationState::Cancelled,
                    start: reply.start.unwrap().seconds,
                    end: reply.end.unwrap().seconds,
                    nodes: reply.nodes,
                    last_move: reply
                        .moves
                        .last()
                        .map(|last| (last.time.unwrap().seconds, last.old_hostlist.clone())),
                };
                self.acknowledged.insert(reply.id, booking);
            }
            Err(status) if errors::reason(&status).is_none() => self.unanswered = Some(call),
            Err(status) => assert_eq!(status.code(), Code::FailedPrecondition, "{status}"),
        }
        self.unanswered.is_none()
    }

    /// Each booking is as acknowledged, or has the whole of the unanswered change.
    fn assert_kept(&self, stored: &HashMap<String, Booking>) {
        for (id, old) in &self.acknowledged {
            let new = match &self.unanswered {
                Some(Call::Extend(of, end)) if of == id => &Booking { end: *end, ..old.clone() },
                Some(Call::Cancel(of)) if of == id => &Booking { cancelled: true, ..old.clone() },
                _ => old,
            };
            let found = stored.get(id);
            assert!(found == Some(old) || found == Some(new), "{id} was {old:?}, and is {found:?}");
        }
    }
}

async fn send(connection: &Connection, call: Call) -> Result<Reservation, Status> {
    let mut api = connection.reservations();
    let reply = match call {
        Call::Reserve(request) => api.reserve(*request).await?.into_inner().reservation,
        Call::Cancel(id) => api.cancel(CancelRequest { id }).await?.into_inner().reservation,
        Call::Extend(id, end) => {
            let end = Some(timestamp(end));
            api.change_end(ChangeEndRequest { id, end }).await?.into_inner().reservation
        }
    };
    Ok(reply.unwrap())
}

fn stored(lab: &Lab) -> HashMap<String, Booking> {
    let read = |one: &Value| Booking {
        cancelled: one["state"] == "cancelled",
        start: seconds(&one["start"]),
        end: seconds(&one["end"]),
        nodes: serde_json::from_value(one["nodes"].clone()).unwrap(),
        last_move: one["moves"]
            .as_array()
            .unwrap()
            .last()
            .map(|last| (seconds(&last["time"]), text(&last["old_hostlist"]).into())),
    };
    let all = lab.json("list");
    all.as_array().unwrap().iter().map(|one| (text(&one["id"]).into(), read(one))).collect()
}

fn assert_no_node_is_booked_twice(stored: &HashMap<String, Booking>) {
    let live = stored.values().filter(|one| !one.cancelled);
    let mut claims: Vec<_> =
        live.flat_map(|one| one.nodes.iter().map(|node| (node, one.start, one.end))).collect();
    claims.sort_unstable();
    for [first, second] in claims.array_windows() {
        assert!(first.0 != second.0 || first.2 <= second.1, "{first:?} overlaps {second:?}");
    }
}

pub fn site() -> String {
    SITE.replace("n[1-4]", "n[1-14]")
}

/// `restart` is called each time that the manager has been killed.
pub async fn survive(lab: &mut Lab, rounds: i64, mut restart: impl FnMut(&mut Lab)) {
    let tomorrow = jiff::Timestamp::now().as_second() / HOUR + 24;
    let new_client = |seed| Client {
        random: Rng::with_seed(seed),
        acknowledged: BTreeMap::new(),
        unanswered: None,
    };
    let mut clients: Vec<_> = (0..CLIENTS).map(new_client).collect();
    let mut random = Rng::with_seed(CLIENTS);
    for round in 1..=rounds {
        // The range grows with the book, so that there are always refusals and always room.
        let hours = tomorrow..tomorrow + 40 * round;
        let connection = eridis_proto::connect(&lab.address, &lab.token).await.unwrap();
        let replies_left = Cell::new(random.i32(20..300));
        join_all(clients.iter_mut().map(async |client| {
            loop {
                let call = client.next_call(hours.clone());
                if !client.make(&connection, call).await {
                    break;
                }
                if replies_left.replace(replies_left.get() - 1) == 0 {
                    lab.manager.signal(Signal::KILL);
                }
            }
        }))
        .await;
        assert_eq!(lab.manager.exit_code(), None, "only the signal ends it");
        restart(lab);

        let after_crash = stored(lab);
        assert_no_node_is_booked_twice(&after_crash);
        let connection = eridis_proto::connect(&lab.address, &lab.token).await.unwrap();
        for client in &mut clients {
            client.assert_kept(&after_crash);
            let again = client.unanswered.take().unwrap();
            assert!(client.make(&connection, again).await);
        }
        // A repeated request made no second booking, and none came from nowhere.
        let known: HashMap<_, _> =
            clients.iter().flat_map(|one| one.acknowledged.clone()).collect();
        assert!(stored(lab) == known, "round {round}");
    }
}

#[tokio::test]
async fn a_few_crashes_lose_nothing() {
    survive(&mut Lab::with_site(&site()), 4, Lab::start_again).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_hundred_crashes_lose_nothing() {
    survive(&mut Lab::with_site(&site()), 100, Lab::start_again).await;
}
