//! The gRPC services.

mod agenda;
mod listing;
mod paging;
mod reservations;
mod site;
mod status;
mod terms;
mod users;
mod views;
mod watching;

use std::sync::Arc;

use eridis_engine::{Actor, Inventory, TokenDigest};
use eridis_proto::v1::reservation_service_server::ReservationServiceServer;
use eridis_proto::v1::site_service_server::SiteServiceServer;
use eridis_proto::v1::user_service_server::UserServiceServer;
use tokio::sync::watch;
use tonic::service::interceptor::InterceptedService;
use tonic::service::{Interceptor, Routes};
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;

use crate::startup::{Issuer, digest};
use crate::writer::Writer;

const LARGEST_REQUEST: usize = 1 << 20;

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
struct Api {
    writer: Writer,
    issuer: Arc<Issuer>,
    stop: watch::Receiver<bool>,
}

impl Api {
    fn inventory(&self) -> Arc<Inventory> {
        self.writer.roster().inventory.clone()
    }
}

pub async fn routes(writer: Writer, issuer: Issuer, stop: watch::Receiver<bool>) -> Routes {
    let guard = Guard(Arc::new(writer.clone()));
    let api = Api { writer, issuer: issuer.into(), stop };
    let reservations =
        ReservationServiceServer::new(api.clone()).max_decoding_message_size(LARGEST_REQUEST);
    let site = SiteServiceServer::new(api.clone()).max_decoding_message_size(LARGEST_REQUEST);
    let users = UserServiceServer::new(api).max_decoding_message_size(LARGEST_REQUEST);

    let (reporter, health) = tonic_health::server::health_reporter();
    for service in [
        eridis_proto::v1::reservation_service_server::SERVICE_NAME,
        eridis_proto::v1::site_service_server::SERVICE_NAME,
        eridis_proto::v1::user_service_server::SERVICE_NAME,
    ] {
        reporter.set_service_status(service, ServingStatus::Serving).await;
    }
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(eridis_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    Routes::new(health)
        .add_service(reflection().build_v1().expect("the built-in descriptors are valid"))
        .add_service(reflection().build_v1alpha().expect("the built-in descriptors are valid"))
        .add_service(InterceptedService::new(reservations, guard.clone()))
        .add_service(InterceptedService::new(site, guard.clone()))
        .add_service(InterceptedService::new(users, guard))
        .prepare()
}

/// Who made a call.
#[derive(Clone)]
struct Caller {
    actor: Actor,
    token: TokenDigest,
}

/// Turns a call away before its message is read, unless it has a valid token.
#[derive(Clone)]
struct Guard(Arc<Writer>);

impl Interceptor for Guard {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let token = request
            .metadata()
            .get("authorization")
            .and_then(|header| header.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| digest(token.trim().as_bytes()))
            .ok_or_else(status::no_token)?;
        let name = self.0.roster().tokens.get(&token).cloned().ok_or_else(status::bad_token)?;
        request.extensions_mut().insert(Caller { actor: Actor::User(name), token });
        Ok(request)
    }
}

fn open<T>(request: Request<T>) -> (Caller, T) {
    let (_, mut extensions, message) = request.into_parts();
    (extensions.remove().expect("every service is behind the guard"), message)
}
