use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use eridis_devices::Power::{self, Off, On};
use eridis_devices::{DeviceError, PowerSwitch, SimulatedSwitch};
use eridis_engine::Site;
use eridis_manager::Manager;
use eridis_proto::v1::ConfirmClockRequest;
use futures::FutureExt;
use futures::future::{BoxFuture, pending};
use tokio::sync::mpsc;

use crate::harness::*;

/// Reports each order that it obeys. Node `hung` never answers, and `flaky` fails twice.
struct Spy {
    name: String,
    switch: SimulatedSwitch,
    tries: AtomicU32,
    orders: mpsc::UnboundedSender<(String, Power)>,
}

impl PowerSwitch for Spy {
    fn read(&self) -> BoxFuture<'_, Result<Power, DeviceError>> {
        if self.name == "hung" { pending().boxed() } else { self.switch.read() }
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<(), DeviceError>> {
        if self.name == "flaky" && self.tries.fetch_add(1, SeqCst) < 2 {
            return async { Err(DeviceError("busy".into())) }.boxed();
        }
        self.orders.send((self.name.clone(), power)).unwrap();
        self.switch.set(power)
    }
}

struct Orders(mpsc::UnboundedReceiver<(String, Power)>);

impl Orders {
    async fn expect(&mut self, node: &str, power: Power) {
        let order = tokio::time::timeout(Duration::from_secs(20), self.0.recv()).await;
        assert_eq!(order.unwrap(), Some((node.into(), power)));
    }
}

async fn spied(host: Host, site: Site) -> (Lab, Orders) {
    let (orders, seen) = mpsc::unbounded_channel();
    let manager = Manager::start_with_drivers(
        host.options(Some(site)),
        Box::new(move |_, name| {
            let (name, orders) = (name.into(), orders.clone());
            Arc::new(Spy { name, orders, switch: <_>::default(), tries: 0.into() })
        }),
    );
    (host.adopt(manager.await.unwrap()).await, Orders(seen))
}

#[tokio::test]
async fn only_driven_nodes_are_switched_and_an_extension_keeps_them_on() {
    let mut site = switched_site(1);
    let mut undriven = site.groups[0].clone();
    (undriven.names, undriven.power) = (vec!["undriven".into()], None);
    site.groups.push(undriven);
    let (lab, mut orders) = spied(Host::new(), site).await;
    orders.expect("n1", Off).await;

    let id = lab.admin.reserve(booking(2, T0 + HOUR)).await.unwrap().id;
    lab.run_until(T0 + HOUR - BOOT).await;
    orders.expect("n1", On).await;
    lab.run_until(T0 + HOUR).await;
    lab.run_until(T0 + 2 * HOUR - 1).await;
    lab.admin.end_at(&id, T0 + 3 * HOUR).await.unwrap();
    lab.run_until(T0 + 2 * HOUR).await;
    lab.run_until(T0 + 3 * HOUR - 1).await;
    assert!(orders.0.is_empty());
    lab.run_until(T0 + 3 * HOUR).await;
    orders.expect("n1", Off).await;
    lab.stop().await;
    assert_eq!(orders.0.recv().await, None);
}

#[tokio::test]
async fn a_failing_switch_is_tried_again_and_holds_up_no_other() {
    let mut site = switched_site(0);
    site.groups[0].names = ["hung", "flaky", "sound"].map(String::from).into();
    let (_lab, mut orders) = spied(Host::new(), site).await;
    orders.expect("sound", Off).await;
    orders.expect("flaky", Off).await;
}

#[tokio::test]
async fn a_node_found_on_is_not_switched_off_while_the_clock_is_in_doubt() {
    let host = Lab::new(switched_site(1)).await.stop().await;
    host.clock.jump(-HOUR);
    let (lab, mut orders) = spied(host, switched_site(1)).await;
    for _ in 0..20 {
        assert!(lab.admin.status().await.clock_in_doubt && orders.0.is_empty());
    }
    lab.host.clock.jump(2 * HOUR);
    lab.admin.0.site().confirm_clock(ConfirmClockRequest {}).await.unwrap();
    orders.expect("n1", Off).await;
}
