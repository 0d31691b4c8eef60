//! Answers ARP and ping for nodes that sleep.
//!
//! The answers are made here, on packet sockets. The kernel never owns the addresses, so none of this
//! host's services can be reached under them, and a crash leaves nothing to undo.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, ensure};
use socket2::{Domain, SockFilter, SockRef, Socket, Type};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::network::{self, Interface};
use crate::survey::text;

const LONGEST_LEASE: Duration = Duration::from_secs(120);
const ARP: u16 = 0x0806;
const IPV4: u16 = 0x0800;
/// Ethernet, IPv4, the lengths of their addresses, and "request".
const ARP_REQUEST: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 1];
const ICMP: u8 = 1;
const ECHO_REQUEST: u8 = 8;

/// The sleeping nodes on one interface.
struct StandIn {
    mac: [u8; 6],
    addresses: Mutex<BTreeSet<Ipv4Addr>>,
}

/// Replaces `tasks` with those that answer for `addresses` until the lease is over.
pub fn answer_for(
    addresses: &[String],
    lease: Duration,
    sys: &Path,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    *tasks = JoinSet::new();
    let parse = |it: &String| it.parse().with_context(|| format!("{it:?} is no IPv4 address"));
    let mut left: BTreeSet<Ipv4Addr> = addresses.iter().map(parse).collect::<Result<_, _>>()?;
    let interfaces = network::interfaces();
    let is_own = |address: &Ipv4Addr| interfaces.iter().any(|it| it.address.addr() == *address);
    for Interface { name, index, address: own } in &interfaces {
        let is_near = |it: &Ipv4Addr| own.contains(it) && !it.is_loopback() && !is_own(it);
        let near: BTreeSet<_> = left.extract_if(.., is_near).collect();
        if near.is_empty() {
            continue;
        }
        // A second address of an interface may be labelled as in `eth0:1`.
        let device = name.split(':').next().unwrap_or(name);
        let mac = network::mac(&text(sys.join("class/net").join(device).join("address")));
        let mac = mac.with_context(|| format!("{name} is not an Ethernet interface"))?;
        let stand_in = Arc::new(StandIn { mac, addresses: near.into() });
        for protocol in [ARP, IPV4] {
            let socket = listen(*index, protocol).with_context(|| {
                format!("cannot listen on {name}; the agent needs root or CAP_NET_RAW for that")
            })?;
            let answering = stand_in.clone().answer(socket, protocol);
            tasks.spawn(async move {
                if let Ok(Err(error)) = timeout(lease.min(LONGEST_LEASE), answering).await {
                    tracing::warn!("answers for sleeping nodes stopped: {error}");
                }
            });
        }
    }
    ensure!(left.is_empty(), "{left:?} are not those of other nodes on this agent's subnets");
    Ok(())
}

/// The kernel passes on only what is for this host on this interface, and of IP only ICMP.
fn listen(interface: u32, protocol: u16) -> io::Result<UdpSocket> {
    const LOAD_WORD: u16 = 0x20;
    const LOAD_BYTE: u16 = 0x30;
    const IF_EQUAL: u16 = 0x15;
    const IF_ABOVE: u16 = 0x25;
    const RETURN: u16 = 0x06;
    const PACKET_TYPE: u32 = 0xffff_f004;
    const INTERFACE: u32 = 0xffff_f008;
    const BROADCAST: u32 = 1;
    let (offset, byte) = if protocol == ARP { (7, ARP_REQUEST[7]) } else { (9, ICMP) };
    let filter = [
        SockFilter::new(LOAD_WORD, 0, 0, INTERFACE),
        SockFilter::new(IF_EQUAL, 0, 5, interface),
        SockFilter::new(LOAD_WORD, 0, 0, PACKET_TYPE),
        SockFilter::new(IF_ABOVE, 3, 0, BROADCAST),
        SockFilter::new(LOAD_BYTE, 0, 0, offset),
        SockFilter::new(IF_EQUAL, 0, 1, byte.into()),
        SockFilter::new(RETURN, 0, 0, u32::MAX),
        SockFilter::new(RETURN, 0, 0, 0),
    ];
    let protocol = i32::from(protocol.to_be()).into();
    let socket = Socket::new(Domain::PACKET, Type::DGRAM.nonblocking(), Some(protocol))?;
    socket.attach_filter(&filter)?;
    // The type serves only to wait for packets.
    UdpSocket::from_std(socket.into())
}

impl StandIn {
    async fn answer(self: Arc<Self>, socket: UdpSocket, protocol: u16) -> io::Result<()> {
        let (raw, mut buffer) = (SockRef::from(&socket), vec![0; 9_000]);
        loop {
            let receive = || Ok((raw.peek_sender()?, (&*raw).read(&mut buffer)?));
            let (sender, length) = socket.async_io(Interest::READABLE, receive).await?;
            let packet = &mut buffer[..length];
            let reply = if protocol == ARP { self.arp(packet) } else { self.echo(packet) };
            if let Some(reply) = reply {
                // Like any packet, it may be lost.
                let _ = raw.send_to(reply, &sender);
            }
        }
    }

    /// Turns a request into its reply.
    fn arp<'a>(&self, packet: &'a mut [u8]) -> Option<&'a [u8]> {
        let packet = packet.get_mut(..28).filter(|packet| packet.starts_with(&ARP_REQUEST))?;
        let (asker, wanted) = (address(packet, 14)?, address(packet, 24)?);
        let mut addresses = self.addresses.lock().unwrap_or_else(PoisonError::into_inner);
        // A node that asks, or that probes for its own address, has woken and speaks for itself.
        addresses.remove(if asker.is_unspecified() { &wanted } else { &asker });
        addresses.get(&wanted)?;
        packet[7] = 2;
        packet.copy_within(8..18, 18);
        packet[8..14].copy_from_slice(&self.mac);
        packet[14..18].copy_from_slice(&wanted.octets());
        Some(packet)
    }

    /// Turns a request into its reply.
    fn echo<'a>(&self, packet: &'a mut [u8]) -> Option<&'a [u8]> {
        let &[version, _, length_high, length_low, _, _, fragment_high, fragment_low, _, ICMP, ..] =
            &*packet
        else {
            return None;
        };
        let is_whole = u16::from_be_bytes([fragment_high, fragment_low]) & 0x3fff == 0;
        let packet = packet.get_mut(..u16::from_be_bytes([length_high, length_low]).into())?;
        if version != 0x45 || !is_whole || packet.len() < 28 || packet[20] != ECHO_REQUEST {
            return None;
        }
        self.addresses.lock().unwrap_or_else(PoisonError::into_inner).get(&address(packet, 16)?)?;
        // Swapping the addresses leaves the header's checksum as it is.
        packet[12..20].rotate_left(4);
        packet[20] = 0;
        let checksum = u16::from_be_bytes([packet[22], packet[23]]);
        let (checksum, carry) = checksum.overflowing_add(u16::from(ECHO_REQUEST) << 8);
        packet[22..24].copy_from_slice(&(checksum + u16::from(carry)).to_be_bytes());
        Some(packet)
    }
}

fn address(packet: &[u8], at: usize) -> Option<Ipv4Addr> {
    packet.get(at..)?.first_chunk::<4>().copied().map(Ipv4Addr::from)
}
