//! Backups, for operators.

use askama::Template;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use eridis_formats::shown;
use eridis_proto::v1::{
    ConfirmRestoreRequest, CreateBackupRequest, GetBackupsRequest, GetBackupsResponse,
};
use futures::TryStreamExt;

use crate::Routes;
use crate::shell::{Answer, Operator, Page, Visitor, done, text};

const PAGE: &str = "/backups";

pub fn routes() -> Routes {
    Routes::new()
        .route(PAGE, get(show))
        .route("/backups/download", post(download))
        .route("/backups/confirm-restore", post(confirm_restore))
}

#[derive(Template)]
#[template(path = "backups/page.html")]
struct Backups<'a> {
    visitor: &'a Visitor,
    backups: GetBackupsResponse,
}

async fn show(Operator(visitor): Operator) -> Answer {
    let backups = visitor.manager.backups().get_backups(GetBackupsRequest {}).await?.into_inner();
    Page::show("Backups", &Backups { visitor: &visitor, backups })
}

async fn download(Operator(visitor): Operator) -> Answer {
    let pieces = visitor.manager.backups().create_backup(CreateBackupRequest {}).await?;
    let now = visitor.clock.wall(visitor.clock.now).strftime("%F-%H%M");
    let file =
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"eridis-{now}.backup\""));
    let kind = (header::CONTENT_TYPE, "application/octet-stream".into());
    Ok(([kind, file], Body::from_stream(pieces.into_inner().map_ok(|it| it.data))).into_response())
}

async fn confirm_restore(Operator(visitor): Operator) -> Answer {
    visitor.manager.backups().confirm_restore(ConfirmRestoreRequest {}).await?;
    done(PAGE, "The restore is confirmed. Bookings end and nodes sleep again.")
}
