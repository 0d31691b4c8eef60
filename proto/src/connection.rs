//! An authenticated channel to a manager.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use futures::future::select_ok;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Identity, Uri};
use tonic::{Request, Status};

use crate::pinned::{MANAGER_NAME, PinnedAuthority};
use crate::token::{self, Sha256};
use crate::v1::agent_service_client::AgentServiceClient;
use crate::v1::attendance_service_client::AttendanceServiceClient;
use crate::v1::audit_service_client::AuditServiceClient;
use crate::v1::backup_service_client::BackupServiceClient;
use crate::v1::energy_service_client::EnergyServiceClient;
use crate::v1::grid_service_client::GridServiceClient;
use crate::v1::inventory_service_client::InventoryServiceClient;
use crate::v1::meter_service_client::MeterServiceClient;
use crate::v1::network_service_client::NetworkServiceClient;
use crate::v1::notice_service_client::NoticeServiceClient;
use crate::v1::overview_service_client::OverviewServiceClient;
use crate::v1::peer_service_client::PeerServiceClient;
use crate::v1::power_service_client::PowerServiceClient;
use crate::v1::presence_service_client::PresenceServiceClient;
use crate::v1::profile_service_client::ProfileServiceClient;
use crate::v1::reservation_service_client::ReservationServiceClient;
use crate::v1::run_service_client::RunServiceClient;
use crate::v1::sharing_service_client::SharingServiceClient;
use crate::v1::sign_in_service_client::SignInServiceClient;
use crate::v1::site_service_client::SiteServiceClient;
use crate::v1::task_service_client::TaskServiceClient;
use crate::v1::token_service_client::TokenServiceClient;
use crate::v1::usage_service_client::UsageServiceClient;
use crate::v1::user_service_client::UserServiceClient;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a manager may be silent before it is pinged, and then before it is given up.
const KEEP_ALIVE: Duration = Duration::from_secs(20);
/// A single reservation may name every node of a very large site.
const LARGEST_REPLY: usize = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("{0:?} is not a manager's address; write HOST:PORT, such as {DEFAULT_ADDRESS}")]
    BadAddress(String),
    #[error("the token is not a whole Eridis token; copy it again, or ask an operator for one")]
    BadToken,
    #[error(
        "the server at {0} does not belong to the site that issued the token; check the address \
         and the token"
    )]
    WrongSite(String),
    #[error(
        "cannot reach a manager at {addresses}: {cause}; check the address, and that `eridis \
         serve` runs there"
    )]
    Unreachable { addresses: String, cause: String },
}

/// Clones, and the clients made from them, share one connection, which is made again if it breaks.
#[derive(Clone)]
pub struct Connection(Transport, Channel);

pub type Transport = InterceptedService<Channel, Bearer>;

impl Connection {
    fn new(channel: Channel, token: &str) -> Self {
        let bearer = Some(token.trim()).filter(|token| !token.is_empty());
        let bearer = Bearer(bearer.and_then(|token| format!("Bearer {token}").parse().ok()));
        Self(InterceptedService::new(channel.clone(), bearer), channel)
    }

    /// The same connection, for calls with another token. An empty or unfit one is not sent.
    pub fn with_token(&self, token: &str) -> Self {
        Self::new(self.1.clone(), token)
    }

    pub fn any_service(&self) -> Grpc<Transport> {
        Grpc::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn agents(&self) -> AgentServiceClient<Transport> {
        AgentServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn attendance(&self) -> AttendanceServiceClient<Transport> {
        AttendanceServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn sharing(&self) -> SharingServiceClient<Transport> {
        SharingServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn peers(&self) -> PeerServiceClient<Transport> {
        PeerServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn overview(&self) -> OverviewServiceClient<Transport> {
        OverviewServiceClient::new(self.0.clone())
    }

    pub fn network(&self) -> NetworkServiceClient<Transport> {
        NetworkServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn power(&self) -> PowerServiceClient<Transport> {
        PowerServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn presence(&self) -> PresenceServiceClient<Transport> {
        PresenceServiceClient::new(self.0.clone())
    }

    pub fn reservations(&self) -> ReservationServiceClient<Transport> {
        ReservationServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn runs(&self) -> RunServiceClient<Transport> {
        RunServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn tasks(&self) -> TaskServiceClient<Transport> {
        TaskServiceClient::new(self.0.clone())
    }

    pub fn energy(&self) -> EnergyServiceClient<Transport> {
        EnergyServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn profiles(&self) -> ProfileServiceClient<Transport> {
        ProfileServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn vms(&self) -> crate::v1::vm_service_client::VmServiceClient<Transport> {
        crate::v1::vm_service_client::VmServiceClient::new(self.0.clone())
    }

    pub fn grid(&self) -> GridServiceClient<Transport> {
        GridServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn meters(&self) -> MeterServiceClient<Transport> {
        MeterServiceClient::new(self.0.clone())
    }

    pub fn site(&self) -> SiteServiceClient<Transport> {
        SiteServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn inventory(&self) -> InventoryServiceClient<Transport> {
        InventoryServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn tokens(&self) -> TokenServiceClient<Transport> {
        TokenServiceClient::new(self.0.clone())
    }

    pub fn sign_in(&self) -> SignInServiceClient<Transport> {
        SignInServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn backups(&self) -> BackupServiceClient<Transport> {
        BackupServiceClient::new(self.0.clone())
    }

    pub fn notices(&self) -> NoticeServiceClient<Transport> {
        NoticeServiceClient::new(self.0.clone())
    }

    pub fn usage(&self) -> UsageServiceClient<Transport> {
        UsageServiceClient::new(self.0.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub fn audit(&self) -> AuditServiceClient<Transport> {
        AuditServiceClient::new(self.0.clone())
    }

    pub fn users(&self) -> UserServiceClient<Transport> {
        UserServiceClient::new(self.0.clone())
    }
}

/// Adds the token to each call.
#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(bearer) = &self.0 {
            request.metadata_mut().insert("authorization", bearer.clone());
        }
        Ok(request)
    }
}

/// Connects to whichever of `urls` (`HOST:PORT`, or several with commas) answers first.
///
/// Loopback is reached in plain text. Any other host, and any address that starts with `https://`,
/// is reached by TLS, and must prove that it belongs to the site that issued `token`.
pub async fn connect(urls: &str, token: &str) -> Result<Connection, ConnectError> {
    let token = token.trim();
    AsciiMetadataValue::try_from(token).map_err(|_| ConnectError::BadToken)?;
    let endpoints = endpoints(urls, token::authority(token), None)?;
    Ok(Connection::new(first_to_answer(urls, &endpoints).await?, token))
}

/// Like [`connect`], but it chooses among `urls` whenever a call finds no connection, and so works
/// while no manager runs. `token` only tells the site: calls are made with none.
pub fn connect_lazily(urls: &str, token: &str) -> Result<Connection, ConnectError> {
    let endpoints = endpoints(urls, token::authority(token.trim()), None)?;
    let addresses = endpoints.iter().filter_map(|endpoint| endpoint.uri().authority());
    let addresses: Vec<_> = addresses.map(ToString::to_string).collect();
    let dial = tower::service_fn(move |_: Uri| {
        let attempts = addresses.iter().map(|to| Box::pin(TcpStream::connect(to.clone())));
        let first = select_ok(attempts);
        async {
            let (socket, _) = first.await?;
            socket.set_nodelay(true).map(|()| TokioIo::new(socket))
        }
    });
    // Every manager takes TLS, so it serves for all if one of them needs it.
    let secure = endpoints.iter().find(|endpoint| endpoint.uri().scheme_str() == Some("https"));
    Ok(Connection::new(secure.unwrap_or(&endpoints[0]).connect_with_connector_lazy(dial), ""))
}

/// Never empty.
fn endpoints(
    urls: &str,
    authority: Option<Sha256>,
    identity: Option<&Identity>,
) -> Result<Vec<Endpoint>, ConnectError> {
    let addresses = urls.split(',').map(str::trim).filter(|address| !address.is_empty());
    let endpoints: Vec<_> =
        addresses.map(|url| endpoint(url, authority, identity)).collect::<Result<_, _>>()?;
    if endpoints.is_empty() { Err(ConnectError::BadAddress(urls.into())) } else { Ok(endpoints) }
}

/// Connects one manager to another by mutual TLS, at whichever of `addresses` answers first.
pub async fn connect_as_site(
    addresses: &[String],
    authority: Sha256,
    identity: &Identity,
) -> Result<Channel, ConnectError> {
    let urls = addresses.join(",");
    first_to_answer(&urls, &endpoints(&urls, Some(authority), Some(identity))?).await
}

async fn first_to_answer(urls: &str, endpoints: &[Endpoint]) -> Result<Channel, ConnectError> {
    let first = select_ok(endpoints.iter().map(|endpoint| Box::pin(endpoint.connect()))).await;
    first.map(|(channel, _)| channel).map_err(|error| explain(urls, &error))
}

fn endpoint(
    url: &str,
    authority: Option<Sha256>,
    identity: Option<&Identity>,
) -> Result<Endpoint, ConnectError> {
    let bad_address = || ConnectError::BadAddress(url.into());
    let uri: Uri = url.parse().map_err(|_| bad_address())?;
    let (host, port) = uri.host().zip(uri.port_u16()).ok_or_else(bad_address)?;
    let plain = is_loopback(host) && uri.scheme_str() != Some("https") && identity.is_none();
    let scheme = if plain { "http" } else { "https" };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{host}:{port}"))
        .map_err(|_| bad_address())?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE);
    if plain {
        return Ok(endpoint);
    }
    let authority = PinnedAuthority::new(authority.ok_or(ConnectError::BadToken)?);
    let tls = ClientTlsConfig::new().domain_name(MANAGER_NAME).timeout(CONNECT_TIMEOUT);
    let tls = identity.cloned().into_iter().fold(tls, ClientTlsConfig::identity);
    endpoint.tls_config_with_verifier(tls, authority).map_err(|error| explain(url, &error))
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

fn explain(addresses: &str, mut error: &(dyn Error + 'static)) -> ConnectError {
    while let Some(source) = error.source() {
        error = source;
    }
    let tls = error.downcast_ref::<std::io::Error>().and_then(|io| io.get_ref()?.downcast_ref());
    match tls {
        Some(rustls::Error::InvalidCertificate(_)) => ConnectError::WrongSite(addresses.into()),
        _ => ConnectError::Unreachable { addresses: addresses.into(), cause: error.to_string() },
    }
}
