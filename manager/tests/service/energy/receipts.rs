//! What a booking is told that it used.

use super::*;
use crate::harness::*;

#[tokio::test]
async fn a_gap_is_modelled_until_late_readings_fill_it_after_a_restart() {
    let lab = Lab::new(site(1)).await;
    let token = lab.meter_token("n1", "").await;
    let id = lab.book_now(Size::Nodes(1), HOUR).await;
    lab.run_until(T0 + HOUR).await;
    let seconds = (T0..=T0 + 1_000).chain(T0 + 1_300..=T0 + HOUR);
    lab.send(&token, vec![steady("n1", seconds, 100.0)]).await;
    let receipt = lab.receipt(&id, 11.0 / 12.0).await;
    assert_near(receipt.measured_wh, 91.6667);
    assert_near(receipt.modelled_wh, 200.0 / 12.0);
    assert!(receipt.modelled);

    lab.run_until(T0 + 30 * HOUR).await;
    let lab = lab.stop().await.start(None).await;
    lab.send(&token, vec![steady("n1", T0 + 1_001..T0 + 1_300, 100.0)]).await;
    let lab = lab.crashed_copy().start(None).await;
    let receipt = lab.receipt(&id, 1.0).await;
    assert_eq!((receipt.energy_wh, receipt.modelled), (100.0, false));
    assert_eq!(lab.stop().await.start(None).await.admin.all().await[0].receipt, Some(receipt));
}

#[tokio::test]
async fn zero_watts_is_a_reading_and_a_node_without_a_meter_is_modelled() {
    let lab = Lab::new(site(2)).await;
    let token = lab.meter_token("n1", "").await;
    let id = lab.book_now(Size::Nodes(2), 36).await;
    lab.run_until(T0 + 36).await;
    lab.send(&token, vec![steady("n1", T0..=T0 + 36, 0.0)]).await;
    let receipt = lab.receipt(&id, 0.5).await;
    assert_eq!((receipt.measured_wh, receipt.modelled_wh), (0.0, 2.0));
}

#[tokio::test]
async fn a_running_booking_shows_its_energy_and_keeps_it_if_the_meter_dies() {
    let lab = Lab::new(site(1)).await;
    let token = lab.meter_token("n1", "").await;
    let id = lab.book_now(Size::Nodes(1), HOUR).await;
    lab.run_until(T0 + 900).await;
    lab.send(&token, vec![steady("n1", T0..=T0 + 900, 120.0)]).await;
    let running = lab.admin.get(&id).await.unwrap();
    assert_eq!((running.so_far.unwrap().energy_wh, running.receipt), (30.0, None));

    let host = lab.stop().await;
    host.clock.pass(5 * HOUR);
    assert_eq!(host.start(None).await.receipt(&id, 0.25).await.energy_wh, 30.0 + 150.0);
}

#[tokio::test]
async fn slices_split_what_their_node_drew() {
    let lab = Lab::new(site(1)).await;
    let token = lab.meter_token("n1", "").await;
    let cores = |cores| Size::Slice(Amount { cores, ..Amount::default() });
    let long = lab.book_now(cores(2), HOUR).await;
    let short = lab.book_now(cores(6), HOUR).await;
    lab.run_until(T0 + HOUR / 2).await;
    lab.admin.release(&short).await.unwrap();
    lab.run_until(T0 + HOUR).await;
    lab.send(&token, vec![steady("n1", T0..=T0 + HOUR, 160.0)]).await;
    assert_eq!(lab.receipt(&short, 1.0).await.energy_wh, 60.0);
    assert_eq!(lab.receipt(&long, 1.0).await.energy_wh, 100.0);
}

#[tokio::test]
async fn vms_split_what_their_host_drew_and_the_parts_add_up() {
    let lab = Lab::new(site(1)).await;
    let token = lab.meter_token("n1", "").await;
    let vms = |count, flavor: &str| {
        Size::Vms(VmRequest { count, flavor: flavor.into(), ..<_>::default() })
    };
    let pair = lab.book_now(vms(2, "small"), HOUR).await;
    let large = lab.book_now(vms(1, "large"), HOUR / 2).await;
    lab.run_until(T0 + HOUR).await;
    lab.send(&token, vec![steady("n1", T0..=T0 + HOUR, 180.0)]).await;
    assert_near(lab.receipt(&large, 1.0).await.measured_wh, 60.0);
    assert_near(lab.receipt(&pair, 1.0).await.measured_wh, 120.0);
    let machines = lab.admin.get(&pair).await.unwrap().vms.unwrap().machines;
    assert_eq!(machines.len(), 2);
    machines.iter().for_each(|vm| assert_near(vm.energy_wh.unwrap(), 60.0));
}
