//! Where peers can look for this manager.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use itertools::Itertools;

use crate::replicas::View;

/// A peer tries them all at once. A wrong one is harmless, since it cannot prove who it is.
pub const MOST: usize = 8;

/// The address that the manager listens on or, if it listens on all, those of its host.
pub fn of(listening: SocketAddr) -> Vec<String> {
    let mut ips = match listening.ip() {
        any if any.is_unspecified() => of_host(any.is_ipv6()),
        one => vec![one],
    };
    if ips.is_empty() {
        let is_ipv4 = listening.is_ipv4();
        ips.push(if is_ipv4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    ips.into_iter().map(|ip| SocketAddr::new(ip, listening.port()).to_string()).collect()
}

/// `own`, and those of the other replicas, each of which gets a place before `own` gets a second.
pub fn with(own: Vec<String>, replicas: &View) -> Vec<String> {
    let all = own.iter().take(1).chain(&replicas.addresses).chain(&own);
    all.unique().take(MOST).cloned().collect()
}

fn of_host(with_ipv6: bool) -> Vec<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let outward = interfaces.filter(|it| !it.is_loopback() && !it.is_link_local());
    // Bridges for containers and VMs come after the host's own interfaces.
    let ips = outward.sorted_by_key(|it| (it.ip().is_ipv6(), it.index)).map(|it| it.ip());
    ips.filter(|ip| ip.is_ipv4() || with_ipv6).unique().take(MOST).collect()
}

/// What to tell an operator whose manager no other host can reach at `addresses`.
pub fn loopback_warning(addresses: &[String]) -> Option<String> {
    let on_loopback =
        |address: &String| address.parse().ok().filter(|it: &SocketAddr| it.ip().is_loopback());
    let sockets: Vec<SocketAddr> = addresses.iter().map(on_loopback).collect::<Option<_>>()?;
    Some(format!(
        "only its own host can reach a manager on loopback; for one on another host, restart \
         it with --listen 0.0.0.0:{}",
        sockets.first()?.port()
    ))
}

/// What to do about a manager that a peer did not find at `addresses`.
pub fn remedy(addresses: &[String]) -> String {
    match loopback_warning(addresses) {
        Some(warning) => format!("check that it runs. Note that {warning}"),
        None => "check that it runs and that no firewall is in the way. Behind NAT, its site file \
                 needs federation.address = \"HOST:PORT\""
            .into(),
    }
}
