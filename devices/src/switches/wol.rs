//! Wake-on-LAN. It only wakes: the node's agent shuts it down.

use std::net::{Ipv4Addr, SocketAddrV4};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::net::UdpSocket;

use super::{Abilities, Driver, Power, PowerSwitch, cannot};
use crate::{Result, error};

const DISCARD_PORT: u16 = 9;

pub const DRIVER: Driver = Driver {
    name: "wol",
    keys: &[&["mac", "broadcast"]],
    make: |setup| {
        let mac = setup.need("mac", "an address such as 3c:ec:ef:00:00:1a", |text| {
            hex::decode(text.replace([':', '-', '.'], "")).ok()?.try_into().ok()
        })?;
        let to = setup.read("broadcast", "an IPv4 address such as 10.0.0.255", |text| {
            text.parse().or_else(|_| format!("{text}:{DISCARD_PORT}").parse()).ok()
        })?;
        let to = to.unwrap_or(SocketAddrV4::new(Ipv4Addr::BROADCAST, DISCARD_PORT));
        Ok(Box::new(WakeUp { mac, to }))
    },
};

/// The packet that wakes one network card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WakeUp {
    pub mac: [u8; 6],
    /// A broadcast address that reaches the card.
    pub to: SocketAddrV4,
}

impl WakeUp {
    pub async fn send(&self) -> Result<()> {
        let packet = [vec![0xff; 6], self.mac.repeat(16)].concat();
        let sent = async {
            let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
            socket.set_broadcast(true)?;
            socket.send_to(&packet, self.to).await.map(drop)
        };
        sent.await.map_err(|cause| error!("cannot send a wake-up to {}: {cause}", self.to))
    }
}

impl PowerSwitch for WakeUp {
    fn abilities(&self) -> Abilities {
        Abilities { read: false, shut_down: false, cut: false }
    }

    fn read(&self) -> BoxFuture<'_, Result<Power>> {
        async { cannot("read the state") }.boxed()
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<()>> {
        async move { if power == Power::On { self.send().await } else { cannot("shut down") } }
            .boxed()
    }

    fn wake_up(&self) -> Option<WakeUp> {
        Some(*self)
    }

    fn targets(&self) -> Vec<String> {
        vec![format!("the network card {}", self.mac.map(|byte| format!("{byte:02x}")).join(":"))]
    }
}
