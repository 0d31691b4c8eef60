//! A network, written back as tables that name no other file.

use eridis_engine::Rate;
use eridis_engine::network::{Border, Link, Network, PortDriver, Router, RouterProfile};
use toml::Value;

use crate::site::write::{
    Entries, driver, entries, in_units, inline, key, length, transition, value,
};

/// All but the routers and the links, by the head of each table.
pub fn rules(network: &Network) -> Vec<(String, Entries)> {
    if *network == Network::default() {
        return Vec::new();
    }
    let borders = network.borders.iter().filter_map(|Border { router, peer, name }| {
        let name = value(&**name).filter(|_| !name.is_empty());
        inline(entries([("router", value(&**router)), ("peer", value(&**peer)), ("name", name)]))
    });
    let borders = value(Vec::from_iter(borders)).filter(|_| !network.borders.is_empty());
    let own = entries([("stay_connected", value(network.stay_connected)), ("borders", borders)]);
    let own = ("network".into(), own);
    let profiles = network.profiles.iter();
    let profiles =
        profiles.map(|(name, it)| (format!("network.profiles.{}", key(name)), profile(it)));
    std::iter::once(own).chain(profiles).collect()
}

/// Each router and each link, with the head of its table and its name.
pub fn parts(network: &Network) -> impl Iterator<Item = (&str, &str, Entries)> {
    let routers = network.routers.iter().map(|it| ("network.routers", &*it.name, router(it)));
    routers.chain(network.links.iter().map(|it| ("network.links", &*it.name, link(it))))
}

fn profile(profile: &RouterProfile) -> Entries {
    let ports = profile.ports.iter().filter_map(|port| {
        inline(entries([("rate", rate(port.rate)), ("watts", value(port.power.watts()))]))
    });
    entries([
        ("chassis_watts", value(profile.chassis.watts())),
        ("off_watts", value(profile.off.watts())),
        ("boot", transition(profile.boot)),
        ("shutdown", transition(profile.shutdown)),
        ("ports", value(Vec::from_iter(ports))),
        ("port_off_watts", value(profile.port_off.watts())),
        ("port_wake", length(profile.port_wake)),
        ("picojoules_per_bit", value(f64::from(profile.femtojoules_per_bit) / 1e3)),
    ])
}

fn router(router: &Router) -> Entries {
    let degrees = |millionths: i32| value(f64::from(millionths) / 1e6);
    let ports = |PortDriver { name, settings }: &PortDriver| {
        let mut all = settings.clone();
        all.insert("driver".into(), name.clone());
        value(all)
    };
    entries([
        ("label", value(&*router.label).filter(|_| router.label != router.name)),
        ("profile", value(&*router.profile)),
        ("latitude", router.position.and_then(|it| degrees(it.latitude))),
        ("longitude", router.position.and_then(|it| degrees(it.longitude))),
        ("agent", router.agent.clone().and_then(value)),
        ("subnets", value(router.subnets.clone()).filter(|_| !router.subnets.is_empty())),
        ("ports", router.ports.as_ref().and_then(ports)),
        ("power", router.power.as_ref().and_then(driver)),
    ])
}

fn link(Link { ends: [from, to], capacity: [out, back], ports, .. }: &Link) -> Entries {
    entries([
        ("from", value(&**from)),
        ("to", value(&**to)),
        ("rate", rate(*out)),
        ("reverse_rate", rate(*back).filter(|_| back != out)),
        ("from_port", ports[0].clone().and_then(value)),
        ("to_port", ports[1].clone().and_then(value)),
    ])
}

pub fn rate(rate: Rate) -> Option<Value> {
    let units = [("Gb/s", 1_000_000_000), ("Mb/s", 1_000_000), ("kb/s", 1_000), ("b/s", 1)];
    in_units(rate.0.unsigned_abs(), &units).or(value("0"))
}
