use std::fs;

use eridis_manager::{Certificate, Error, Manager, Options};
use eridis_proto::{ConnectError, connect};
use tonic::transport::{ClientTlsConfig, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::*;

/// Whether a client that knows nothing of Eridis gets an answer.
async fn answers(url: String, trusted: Option<&str>) -> bool {
    let mut endpoint = Endpoint::new(url).unwrap();
    if let Some(pem) = trusted {
        let tls =
            ClientTlsConfig::new().ca_certificate(tonic::transport::Certificate::from_pem(pem));
        endpoint = endpoint.tls_config(tls).unwrap();
    }
    HealthClient::new(endpoint.connect_lazy()).check(HealthCheckRequest::default()).await.is_ok()
}

fn https(lab: &Lab) -> String {
    format!("https://{}", lab.manager.address())
}

#[tokio::test]
async fn a_token_verifies_its_own_site_and_no_other() {
    let (lab, other) = (Lab::new(site(1)).await, Lab::new(site(2)).await);
    let lab = lab.stop().await.start(None).await;
    let client = Client(connect(&https(&lab), &lab.host.token()).await.unwrap());
    assert_eq!(client.status().await.node_count, 1);
    let wrong = connect(&https(&other), &lab.host.token()).await.err();
    assert!(matches!(wrong, Some(ConnectError::WrongSite(_))), "{wrong:?}");
    assert!(matches!(connect(&https(&lab), "short").await, Err(ConnectError::BadToken)));

    let authority = fs::read_to_string(lab.host.data.path().join("authority.pem")).unwrap();
    assert!(answers(https(&lab), Some(&authority)).await);
    assert!(!answers(https(&other), Some(&authority)).await);
}

#[tokio::test]
async fn a_given_certificate_serves_other_clients_and_voids_no_token() {
    let host = Lab::new(site(1)).await.stop().await;
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let [chain, key] = ["chain.pem", "key.pem"].map(|name| host.data.path().join(name));
    let options = || {
        let certificate = Some(Certificate { chain: chain.clone(), key: key.clone() });
        Options { certificate, ..host.options(None) }
    };
    fs::write(&chain, own.cert.pem()).unwrap();
    fs::write(&key, rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    assert!(matches!(Manager::start(options()).await, Err(Error::Certificate { .. })));

    fs::write(&key, own.signing_key.serialize_pem()).unwrap();
    let manager = Manager::start(options()).await.unwrap();
    let lab = host.adopt(manager).await;
    assert!(answers(https(&lab), Some(&own.cert.pem())).await);
    Client(connect(&https(&lab), &lab.host.token()).await.unwrap()).status().await;
}

#[tokio::test]
async fn the_address_that_answers_is_used() {
    let lab = Lab::new(site(1)).await;
    // Bound but not listening, so that it refuses and nothing else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (dead, token) = (socket.local_addr().unwrap().to_string(), lab.host.token());
    let both = format!("{dead}, {}", lab.manager.address());
    assert_eq!(Client(connect(&both, &token).await.unwrap()).status().await.node_count, 1);
    assert!(matches!(connect(&dead, &token).await, Err(ConnectError::Unreachable { .. })));
    for bad in ["", "localhost", "localhost:port"] {
        assert!(matches!(connect(bad, &token).await, Err(ConnectError::BadAddress(_))), "{bad}");
    }
}

#[tokio::test]
#[ignore = "needs unshare, ip and user namespaces"]
async fn any_address_but_loopback_needs_tls() {
    if !in_own_process(&["unshare", "--map-root-user", "--net"]) {
        return;
    }
    run(&["ip", "address", "add", "192.0.2.1/32", "dev", "lo"]);
    run(&["ip", "link", "set", "lo", "up"]);
    let host = Host::new();
    let manager = Manager::start(Options { listen: "[::]:0".into(), ..host.options(None) }).await;
    let manager = manager.unwrap();
    let port = manager.address().port();
    assert!(answers(format!("http://127.0.0.1:{port}"), None).await);
    assert!(!answers(format!("http://192.0.2.1:{port}"), None).await);
    Client(connect(&format!("192.0.2.1:{port}"), &host.token()).await.unwrap()).status().await;
}
