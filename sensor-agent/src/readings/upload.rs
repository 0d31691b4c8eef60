//! Readings go to the spool first, and leave it when the manager has answered for them.

use std::pin::pin;
use std::time::Duration;

use eridis_proto::Connection;
use eridis_proto::v1::SendReadingsRequest;
use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tonic::{Code, Request};

use super::batch::{Batch, ClockSetting, Gathered};
use super::spool::{Parcel, Spool};
use super::{Faults, Read};

const BATCH_PERIOD: Duration = Duration::from_secs(2);
const LARGEST_BATCH: usize = 10_000;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// How long an agent that is told to stop goes on sending.
const GRACE: Duration = Duration::from_secs(2);

pub struct Uploader {
    pub spool: Spool,
    pub connection: watch::Receiver<Option<Connection>>,
    pub faults: Faults,
}

impl Uploader {
    /// Returns what `stop` gives, once the last readings are in the spool or with the manager.
    pub async fn run<T>(self, mut reads: mpsc::Receiver<Read>, stop: impl Future<Output = T>) -> T {
        let Self { mut spool, connection, faults } = self;
        let send = |parcel| deliver(parcel, connection.clone(), &faults);
        let (mut stop, mut sending) = (pin!(stop), pin!(Fuse::terminated()));
        let mut gathered = Gathered::default();
        let mut ticks = interval(BATCH_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let stopped = loop {
            if sending.is_terminated()
                && let Some(parcel) = spool.take_oldest()
            {
                sending.set(send(parcel).fuse());
            }
            let mut whole = None;
            tokio::select! {
                Some(read) = reads.recv() => {
                    let clock = ClockSetting::present();
                    if !clock.agrees_with(&gathered.clock) || gathered.readings >= LARGEST_BATCH {
                        whole = gathered.take();
                        gathered.clock = clock;
                    }
                    gathered.add(read);
                }
                _ = ticks.tick() => whole = gathered.take(),
                parcel = &mut sending => spool.forget(parcel),
                stopped = &mut stop => break stopped,
            }
            whole.inspect(|batch| spool.append(batch));
        };
        gathered.take().inspect(|batch| spool.append(batch));
        let last_ones = async {
            if !sending.is_terminated() {
                spool.forget(sending.await);
            }
            while let Some(parcel) = spool.take_oldest() {
                spool.forget(send(parcel).await);
            }
        };
        if connection.borrow().is_some() && timeout(GRACE, last_ones).await.is_err() {
            tracing::info!("some readings stay in the spool until the next start");
        }
        stopped
    }
}

/// Tries until the manager has answered for all of `parcel`.
async fn deliver(
    parcel: Parcel,
    mut connection: watch::Receiver<Option<Connection>>,
    faults: &Faults,
) -> Parcel {
    let batches = parcel.batches();
    for alike in batches.chunk_by(|one, next| one.clock.agrees_with(&next.clock)) {
        loop {
            let open = connection.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            let Some(open) = open else { return std::future::pending().await };
            match open.meters().send_readings(request(alike)).await {
                Ok(reply) => break faults.note_refusals(reply.into_inner().refused),
                // It would be refused for ever, and hold up all that follows.
                Err(status)
                    if matches!(status.code(), Code::InvalidArgument | Code::OutOfRange) =>
                {
                    break tracing::error!("readings were dropped: {}", status.message());
                }
                Err(status) => tracing::debug!("readings were not taken: {}", status.message()),
            }
            sleep(RETRY).await;
        }
    }
    parcel
}

fn request(alike: &[Batch]) -> Request<SendReadingsRequest> {
    let series = alike.iter().flat_map(|batch| batch.series.clone()).collect();
    let mut request =
        Request::new(SendReadingsRequest { series, sent_at_ms: alike[0].clock.now_ms() });
    request.set_timeout(CALL_TIMEOUT);
    request
}
