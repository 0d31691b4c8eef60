//! The node's IPv4 interfaces.

use if_addrs::IfAddr;
use ipnet::Ipv4Net;

pub struct Interface {
    pub name: String,
    pub index: u32,
    /// The node's own address, with the length of its subnet's prefix.
    pub address: Ipv4Net,
}

pub fn interfaces() -> Vec<Interface> {
    let interface = |found: if_addrs::Interface| {
        let IfAddr::V4(own) = found.addr else { return None };
        let address = Ipv4Net::new(own.ip, own.prefixlen).ok()?;
        Some(Interface { name: found.name, index: found.index?, address })
    };
    if_addrs::get_if_addrs().unwrap_or_default().into_iter().filter_map(interface).collect()
}

pub fn mac(text: &str) -> Option<[u8; 6]> {
    hex::decode(text.replace(':', "")).ok()?.try_into().ok()
}
