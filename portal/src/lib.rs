//! The web front end.

use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;

/// Answers `GET /healthz` until the future is dropped.
pub async fn serve(listener: TcpListener) -> std::io::Result<()> {
    axum::serve(listener, Router::new().route("/healthz", get("ok\n"))).await
}
