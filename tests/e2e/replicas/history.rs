//! Clients that contend for a few slots, and the model that their history must fit.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use eridis_proto::v1::reserve_request::Size;
use eridis_proto::v1::{CancelRequest, GetReservationRequest, ReservationState, ReserveRequest};
use eridis_proto::{Connection, connect, duration, errors, timestamp};
use itertools::Itertools;
use porcupine_rs::{CheckResult, Model, Operation};
use tokio::time::{sleep, timeout};
use tonic::Status;

const HOUR: i64 = 3_600;
/// Each slot is a node for an hour.
pub const NODES: u32 = 4;
/// A client that gets no answer by then tries another replica.
const PATIENCE: Duration = Duration::from_millis(700);

#[derive(Clone, Debug)]
pub enum Call {
    Booked(String),
    Refused,
    /// A try that got no answer may book at any later time, even after a retry was refused.
    Unanswered,
    Cancelled(String),
    Seen {
        id: String,
        is_live: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Slot;

impl Model for Slot {
    /// The booking that has it.
    type State = Option<String>;
    type Op = (u32, Call);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        history.iter().cloned().into_group_map_by(|it| it.op.0).into_values().collect()
    }

    fn init() -> Option<String> {
        None
    }

    fn step(holder: &Option<String>, (_, call): &Self::Op) -> (bool, Option<String>) {
        match call {
            Call::Booked(id) => (holder.is_none(), Some(id.clone())),
            Call::Refused => (holder.is_some(), holder.clone()),
            Call::Unanswered => (true, Some(holder.clone().unwrap_or_default())),
            Call::Cancelled(id) => (true, holder.clone().filter(|holder| holder != id)),
            Call::Seen { id, is_live } => {
                (*is_live == (holder.as_ref() == Some(id)), holder.clone())
            }
        }
    }
}

pub struct History {
    addresses: Vec<String>,
    token: String,
    began: Instant,
    first_hour: i64,
    pub operations: RefCell<Vec<Operation<Slot>>>,
    /// Each with its slot.
    pub booked: RefCell<Vec<(u32, String)>>,
    /// The slots of this hour are the ones in demand. `None` stops the clients.
    pub hour: Cell<Option<u32>>,
}

impl History {
    pub fn new(addresses: Vec<String>, token: String) -> Self {
        let first_hour = jiff::Timestamp::now().as_second() / HOUR + 48;
        let (operations, booked) = <_>::default();
        Self {
            addresses,
            token,
            began: Instant::now(),
            first_hour,
            operations,
            booked,
            hour: Some(0).into(),
        }
    }

    pub async fn run_client(&self) {
        let mut line = None;
        while let Some(hour) = self.hour.get() {
            let recent = fastrand::choice(Vec::from_iter(
                self.booked.borrow().iter().rev().take(6).cloned(),
            ));
            match (fastrand::u8(..3), recent) {
                (0, Some((slot, id))) => self.cancel(&mut line, slot, id).await,
                (1, Some((slot, id))) => self.look(&mut line, slot, id).await,
                _ => self.book(&mut line, hour * NODES + fastrand::u32(..NODES)).await,
            }
            sleep(Duration::from_millis(fastrand::u64(..30))).await;
        }
    }

    /// No acknowledged booking may be unknown, and each must be as the history has it.
    pub async fn look_at_all(&self) {
        let (mut line, booked) = (None, self.booked.borrow().clone());
        for (slot, id) in booked {
            self.look(&mut line, slot, id).await;
        }
    }

    pub fn check(&self) -> CheckResult {
        porcupine_rs::check_operations_timeout(&self.operations.borrow(), Duration::from_secs(300))
    }

    async fn book(&self, line: &mut Option<Connection>, slot: u32) {
        let request = ReserveRequest {
            size: Some(Size::Hostlist(format!("n{}", slot % NODES + 1))),
            at: Some(timestamp((self.first_hour + i64::from(slot / NODES)) * HOUR)),
            duration: Some(duration(HOUR)),
            request_id: fastrand::u128(..).to_string(),
            confirm: true,
            ..ReserveRequest::default()
        };
        let since = self.now();
        let call = async |line: Connection| line.reservations().reserve(request.clone()).await;
        match self.answer(line, call).await {
            (Ok(reply), _) => {
                let id = reply.into_inner().reservation.unwrap().id;
                self.record(slot, Call::Booked(id.clone()), since, self.now());
                self.booked.borrow_mut().push((slot, id));
            }
            (Err(status), was_repeated) => {
                assert_eq!(errors::reason(&status).as_deref(), Some("NO_ROOM"), "{status}");
                self.record(slot, Call::Refused, since, self.now());
                if was_repeated {
                    self.record(slot, Call::Unanswered, since, i64::MAX);
                }
            }
        }
    }

    async fn cancel(&self, line: &mut Option<Connection>, slot: u32, id: String) {
        let since = self.now();
        let call = async |line: Connection| {
            line.reservations().cancel(CancelRequest { id: id.clone() }).await
        };
        self.answer(line, call).await.0.expect("an acknowledged booking is known");
        self.record(slot, Call::Cancelled(id), since, self.now());
    }

    async fn look(&self, line: &mut Option<Connection>, slot: u32, id: String) {
        let (since, request) = (self.now(), GetReservationRequest { id: id.clone() });
        let call =
            async |line: Connection| line.reservations().get_reservation(request.clone()).await;
        let found = self.answer(line, call).await.0.expect("an acknowledged booking is known");
        let is_live =
            found.into_inner().reservation.unwrap().state() == ReservationState::Scheduled;
        self.record(slot, Call::Seen { id, is_live }, since, self.now());
    }

    /// Repeats `call` at any replica until one answers, and says whether it took several tries.
    async fn answer<T>(
        &self,
        line: &mut Option<Connection>,
        call: impl AsyncFn(Connection) -> Result<T, Status>,
    ) -> (Result<T, Status>, bool) {
        let (deadline, mut was_repeated) = (Instant::now() + Duration::from_secs(90), false);
        loop {
            assert!(Instant::now() < deadline, "the site never came back");
            if line.is_none() {
                let address = fastrand::choice(&self.addresses).unwrap();
                *line = timeout(PATIENCE, connect(address, &self.token))
                    .await
                    .ok()
                    .and_then(Result::ok);
            }
            if let Some(connection) = line.clone() {
                match timeout(PATIENCE, call(connection)).await {
                    Ok(Err(status)) if errors::is_interruption(&status) => {}
                    Ok(answer) => return (answer, was_repeated),
                    Err(_) => {}
                }
                (*line, was_repeated) = (None, true);
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    fn now(&self) -> i64 {
        self.began.elapsed().as_nanos() as i64
    }

    fn record(&self, slot: u32, call: Call, call_time: i64, return_time: i64) {
        let (client_id, metadata, op) = (None, None, (slot, call));
        self.operations.borrow_mut().push(Operation {
            client_id,
            call_time,
            return_time,
            op,
            metadata,
        });
    }
}

#[test]
fn the_model_refuses_a_double_booking_a_lost_one_and_a_stale_read() {
    let (booked, cancelled) = (|id: &str| Call::Booked(id.into()), Call::Cancelled("1".into()));
    let seen = |is_live| Call::Seen { id: "1".into(), is_live };
    for (calls, verdict) in [
        (vec![booked("1"), Call::Refused, cancelled.clone(), booked("2")], CheckResult::Ok),
        (vec![booked("1"), booked("2")], CheckResult::Illegal),
        (vec![booked("1"), seen(false)], CheckResult::Illegal),
        (vec![booked("1"), cancelled, seen(true)], CheckResult::Illegal),
    ] {
        let history = History::new(Vec::new(), String::new());
        calls
            .into_iter()
            .zip(0..)
            .for_each(|(call, at)| history.record(0, call, 2 * at, 2 * at + 1));
        assert_eq!(history.check(), verdict);
    }
}
