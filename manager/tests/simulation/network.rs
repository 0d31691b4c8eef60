//! A network that loses, repeats, delays and reorders, and that can be cut, even one way only.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::scheduler::{self, Lane, Place};
use super::world::with;

/// No caller waits longer, as if its connection had broken by then.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Network {
    /// From the first to the second.
    pub cut: BTreeSet<(Place, Place)>,
    /// Each is a probability.
    pub loss: f64,
    pub repeat: f64,
    pub delay: f64,
}

/// How long a message takes, unless it is lost.
fn journey(from: Place, to: Place) -> Option<Duration> {
    with(|world| {
        if world.network.cut.contains(&(from, to)) || fastrand::f64() < world.network.loss {
            world.count("messages lost");
            None
        } else if fastrand::f64() < world.network.delay {
            world.count("messages late");
            Some(Duration::from_millis(fastrand::u64(100..12_000)))
        } else {
            Some(Duration::from_millis(fastrand::u64(1..20)))
        }
    })
}

/// Has `work` done at `to`, perhaps twice if it `may_repeat`. It is done even if nobody waits.
pub fn call<T: Send + 'static, Work: Future<Output = Option<T>> + 'static>(
    (from, to): (Place, Place),
    may_repeat: bool,
    work: impl Fn() -> Work,
) -> BoxFuture<'static, Option<T>> {
    let (reply, mut replies) = mpsc::unbounded_channel();
    let is_repeated = may_repeat && with(|world| fastrand::f64() < world.network.repeat);
    if is_repeated {
        with(|world| world.count("messages repeated"));
    }
    for _ in 0..=usize::from(is_repeated) {
        let (reply, work) = (reply.clone(), work());
        let round_trip = async move {
            sleep(journey(from, to)?).await;
            let done = work.await;
            sleep(journey(to, from)?).await;
            Some(done)
        };
        if with(|world| world.hosts[to].is_up) {
            scheduler::spawn(to, Lane::Tasks, async move {
                let done = round_trip.await;
                if done.is_none() {
                    sleep(LONGEST_WAIT.mul_f64(fastrand::f64())).await;
                }
                done.flatten().into_iter().for_each(|done| drop(reply.send(done)));
            });
        }
    }
    async move {
        sleep(Duration::from_millis(1)).await;
        timeout(LONGEST_WAIT, replies.recv()).await.ok()?
    }
    .boxed()
}
