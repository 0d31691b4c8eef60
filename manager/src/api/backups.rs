//! `BackupService`.

use eridis_engine::{BackupStep, Command};
use eridis_proto::v1::backup_service_server::BackupService;
use eridis_proto::v1::*;
use futures::stream::{BoxStream, StreamExt};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::{Api, Reply, open, views};
use crate::error::Failure;

#[tonic::async_trait]
impl BackupService for Api {
    type CreateBackupStream = BoxStream<'static, Result<CreateBackupResponse, Status>>;

    async fn create_backup(
        &self,
        request: Request<CreateBackupRequest>,
    ) -> Reply<Self::CreateBackupStream> {
        let actor = open(request).0.actor;
        let record = Command::Backup(BackupStep::BackUp);
        match self.writer.run(move |ledger| ledger.execute(&actor, record)).await {
            // It was allowed, and a full disk is when a backup is wanted most.
            Ok(_) | Err(Failure::DiskFull) => {}
            Err(failure) => return Err(failure.into()),
        }
        let (_, pieces) = self.backups.take().await?;
        let replies = ReceiverStream::new(pieces)
            .map(|piece| piece.map(|data| CreateBackupResponse { data }).map_err(Status::from));
        Ok(Response::new(replies.boxed()))
    }

    async fn get_backups(&self, request: Request<GetBackupsRequest>) -> Reply<GetBackupsResponse> {
        self.for_operators(&open(request).0.actor, "the list of backups")?;
        let Some(schedule) = self.inventory().site().backups.clone() else {
            return Ok(Response::new(GetBackupsResponse::default()));
        };
        let files = self.backups.kept(&schedule).await.into_iter().map(|kept| BackupFile {
            name: kept.name,
            taken_at: views::time(kept.taken_at),
            size_bytes: kept.size,
        });
        let problem = self.backups.problem().clone().unwrap_or_default();
        Ok(Response::new(GetBackupsResponse {
            directory: schedule.directory,
            every: views::length(schedule.every),
            keep: schedule.keep,
            files: files.collect(),
            problem,
        }))
    }

    async fn confirm_restore(
        &self,
        request: Request<ConfirmRestoreRequest>,
    ) -> Reply<ConfirmRestoreResponse> {
        let actor = open(request).0.actor;
        let confirmed = self.writer.run(move |ledger| {
            let changed = ledger.state().is_restored();
            ledger.execute(&actor, Command::Backup(BackupStep::ConfirmRestore))?;
            Ok(ConfirmRestoreResponse { changed })
        });
        Ok(Response::new(confirmed.await?))
    }
}
