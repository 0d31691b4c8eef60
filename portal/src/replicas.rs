//! The managers that keep the site: how they are, and adding and removing them.

use askama::Template;
use axum::extract::Path;
use axum::routing::{get, post};
use eridis_formats::shown;
use eridis_proto::v1::{
    InviteReplicaRequest, InviteReplicaResponse, ListReplicasRequest, ListReplicasResponse,
    RemoveReplicaRequest, Replica, ReplicaState,
};

use crate::Routes;
use crate::shell::{Answer, Operator, Page, Visitor, done};

pub fn routes() -> Routes {
    Routes::new()
        .route("/replicas", get(list).post(invite))
        .route("/replicas/{id}/remove", post(remove))
}

#[derive(Template)]
#[template(path = "replicas/page.html")]
struct List {
    listed: ListReplicasResponse,
    invited: Option<InviteReplicaResponse>,
}

async fn show(visitor: &Visitor, invited: Option<InviteReplicaResponse>) -> Answer {
    let listed = visitor.manager.replicas().list_replicas(ListReplicasRequest {}).await?;
    Page::show("Replicas", &List { listed: listed.into_inner(), invited })
}

async fn list(Operator(visitor): Operator) -> Answer {
    show(&visitor, None).await
}

/// The invitation is a secret, so it is shown in the answer and not passed on in a redirect.
async fn invite(Operator(visitor): Operator) -> Answer {
    let invited = visitor.manager.replicas().invite_replica(InviteReplicaRequest {}).await?;
    show(&visitor, Some(invited.into_inner())).await
}

async fn remove(Operator(visitor): Operator, Path(id): Path<String>) -> Answer {
    let removed = visitor.manager.replicas().remove_replica(RemoveReplicaRequest { id }).await?;
    let id = removed.into_inner().replica.unwrap_or_default().id;
    done(
        "/replicas",
        format!("Removed {id}. Delete its data directory, which holds the site's keys."),
    )
}

/// A badge's tone and text.
fn badge(replica: &Replica) -> (&'static str, &'static str) {
    match replica.state() {
        ReplicaState::Leader => ("green", "Leader"),
        ReplicaState::Follower => ("green", "Follower"),
        ReplicaState::Joining => ("amber", "Joining"),
        ReplicaState::Silent | ReplicaState::Unspecified => ("red", "Silent"),
    }
}
