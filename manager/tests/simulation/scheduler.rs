//! Runs every task of every process, one step at a time.
//!
//! The seed picks which of the woken tasks goes next. The order of waking, which tokio leaves to
//! chance, has no say.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::platform::Runtime;

/// The number of a host. Each runs at most one process.
pub type Place = usize;

/// A frozen process has both stopped, and one with a slow disk only the second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Tasks,
    Store,
}

struct Task {
    seat: (Place, Lane),
    work: LocalBoxFuture<'static, ()>,
    waker: Waker,
}

#[derive(Default)]
struct Woken {
    tasks: BTreeSet<u64>,
    scheduler: Option<Waker>,
}

struct Alarm(u64, Arc<Mutex<Woken>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let mut woken = self.1.lock().unwrap();
        woken.tasks.insert(self.0);
        woken.scheduler.take().into_iter().for_each(Waker::wake);
    }
}

#[derive(Default)]
struct Scheduler {
    tasks: BTreeMap<u64, Task>,
    last_id: u64,
    woken: Arc<Mutex<Woken>>,
    stopped: BTreeSet<(Place, Lane)>,
    /// Woken while they were stopped.
    held: Vec<Waker>,
    dying: BTreeSet<Place>,
}

thread_local! {
    static SCHEDULER: RefCell<Scheduler> = RefCell::default();
    static PLACE: Cell<Place> = const { Cell::new(0) };
}

/// Where the step that is under way happens.
pub fn place() -> Place {
    PLACE.get()
}

pub fn spawn(place: Place, lane: Lane, work: impl Future<Output = ()> + 'static) {
    let work = Runtime::scope(fastrand::u64(..), work).boxed_local();
    SCHEDULER.with_borrow_mut(|scheduler| {
        scheduler.last_id += 1;
        let waker = Waker::from(Arc::new(Alarm(scheduler.last_id, scheduler.woken.clone())));
        waker.wake_by_ref();
        scheduler.tasks.insert(scheduler.last_id, Task { seat: (place, lane), work, waker });
    });
}

/// Its tasks are dropped as soon as this step is over.
pub fn kill(place: Place) {
    SCHEDULER.with_borrow_mut(|scheduler| scheduler.dying.insert(place));
}

pub fn set_stopped(place: Place, lane: Lane, is_stopped: bool) {
    SCHEDULER.with_borrow_mut(|scheduler| {
        if is_stopped {
            scheduler.stopped.insert((place, lane));
        } else if scheduler.stopped.remove(&(place, lane)) {
            scheduler.held.drain(..).for_each(Waker::wake);
        }
    });
}

pub fn is_frozen(place: Place) -> bool {
    SCHEDULER.with_borrow(|scheduler| scheduler.stopped.contains(&(place, Lane::Tasks)))
}

/// Takes steps until `after_step` gives something.
pub async fn run<T>(mut after_step: impl FnMut() -> Option<T>) -> T {
    let steps = poll_fn(|context| {
        while let Some((id, mut task)) = next_task(context.waker()) {
            PLACE.set(task.seat.0);
            if task.work.poll_unpin(&mut Context::from_waker(&task.waker)).is_pending() {
                SCHEDULER.with_borrow_mut(|scheduler| scheduler.tasks.insert(id, task));
            }
            drop(SCHEDULER.with_borrow_mut(Scheduler::take_the_dying));
            if let Some(end) = after_step() {
                return Poll::Ready(end);
            }
        }
        Poll::Pending
    });
    tokio::task::unconstrained(steps).await
}

pub fn clear() {
    drop(SCHEDULER.take());
}

fn next_task(own: &Waker) -> Option<(u64, Task)> {
    SCHEDULER.with_borrow_mut(|scheduler| {
        let mut woken = scheduler.woken.lock().unwrap();
        while let Some(&id) = fastrand::choice(&woken.tasks) {
            woken.tasks.remove(&id);
            match scheduler.tasks.get(&id) {
                Some(task) if scheduler.stopped.contains(&task.seat) => {
                    scheduler.held.push(task.waker.clone());
                }
                Some(_) => return scheduler.tasks.remove_entry(&id),
                None => {}
            }
        }
        woken.scheduler = Some(own.clone());
        None
    })
}

impl Scheduler {
    fn take_the_dying(&mut self) -> Vec<(u64, Task)> {
        let dying = std::mem::take(&mut self.dying);
        if dying.is_empty() {
            return Vec::new();
        }
        self.stopped.retain(|(place, _)| !dying.contains(place));
        self.tasks.extract_if(.., |_, task| dying.contains(&task.seat.0)).collect()
    }
}
