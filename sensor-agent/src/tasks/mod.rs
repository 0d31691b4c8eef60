//! Carries the files and the outcomes of tasks between the node and the manager.
//!
//! Each attempt is a grant, which [`crate::access`] runs once its inputs are here. All that is known
//! of it is on disk, so after a restart it is taken up where it stands.

mod courier;

use std::collections::HashMap;
use std::convert::Infallible;

use eridis_proto::Connection;
use eridis_proto::v1::{Grant, Grants, HypervisorReport, NodeAgenda};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

use self::courier::Courier;
use crate::access::task::{self, Task};

pub struct Channels {
    pub connection: watch::Receiver<Option<Connection>>,
    pub vms: watch::Receiver<Option<HypervisorReport>>,
}

/// The grants that can be acted on: all but those of tasks that cannot start yet.
pub fn staged(agenda: &Option<NodeAgenda>) -> Option<Grants> {
    let mut all = agenda.as_ref()?.grants.clone()?;
    let is_ready = |task| Task::try_from(task).map_or(true, |task| task.can_start());
    all.grants = Vec::from_iter(
        all.grants.iter().filter(|grant| grant.task.as_ref().is_none_or(is_ready)).cloned(),
    );
    Some(all)
}

/// Tells `arrived` whenever a task can start.
pub async fn carry(
    mut agenda: watch::Receiver<Option<NodeAgenda>>,
    Channels { connection, vms }: Channels,
    arrived: watch::Sender<()>,
) -> Infallible {
    let (mut couriers, mut on_their_way) = (JoinSet::new(), HashMap::new());
    let mut kept = None;
    loop {
        let latest = agenda.borrow_and_update().as_ref().and_then(|it| it.grants.clone());
        if let Some(Grants { grants, runs, incomplete, .. }) = latest {
            let is_listed = |id: &String| grants.iter().any(|grant| grant.reservation_id == *id);
            for (_, courier) in on_their_way.extract_if(|id, _| !is_listed(id)) {
                tokio::task::AbortHandle::abort(&courier);
            }
            while couriers.try_join_next().is_some() {}
            for Grant { reservation_id: id, task, .. } in grants {
                let Some(task) = task.filter(|_| !on_their_way.contains_key(&id)) else { continue };
                let (agenda, connection) = (agenda.clone(), connection.clone());
                let courier =
                    Courier { id: id.clone(), grant: task, agenda, connection, vms: vms.clone() };
                on_their_way.insert(id, couriers.spawn(courier.run(arrived.clone())));
            }
            if !incomplete && kept.replace(runs.clone()).as_ref() != Some(&runs) {
                let _ = spawn_blocking(move || task::forget_all_but(&runs)).await;
            }
        }
        if agenda.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}
