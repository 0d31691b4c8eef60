use eridis_manager::Error;
use eridis_proto::v1::ReservationState::*;
use eridis_proto::v1::{GetAgendaRequest, GetAgendaResponse, Node, Reservation, ReserveRequest};

use crate::harness::*;

async fn everything(lab: &Lab) -> (Vec<Reservation>, Vec<Node>, GetAgendaResponse) {
    let admin = &lab.admin;
    (admin.all().await, admin.nodes().await, admin.agenda(GetAgendaRequest::default()).await)
}

async fn assert_survives_a_crash(lab: &Lab) {
    let before = everything(lab).await;
    assert_eq!(everything(&lab.crashed_copy().start(None).await).await, before);
}

#[tokio::test]
async fn a_crash_after_each_step_of_a_start_an_extension_and_an_end_loses_nothing() {
    let lab = Lab::new(switched_site(2)).await;
    let id = lab.admin.reserve(booking(1, T0 + HOUR)).await.unwrap().id;
    for time in [T0 + HOUR - BOOT, T0 + HOUR, T0 + 2 * HOUR - 1] {
        lab.run_until(time).await;
        assert_survives_a_crash(&lab).await;
    }
    lab.admin.end_at(&id, T0 + 3 * HOUR).await.unwrap();
    assert_survives_a_crash(&lab).await;

    let lab = lab.crashed_copy().start(None).await;
    for (time, state) in [(T0 + 2 * HOUR, Active), (T0 + 3 * HOUR, Finished)] {
        lab.run_until(time).await;
        assert_eq!(lab.admin.state(&id).await, state);
        assert_survives_a_crash(&lab).await;
    }
    assert_eq!(lab.admin.get(&id).await.unwrap().receipt.unwrap().energy_wh, 400.0);
}

#[tokio::test]
async fn a_checkpoint_and_its_journal_give_the_state_before() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut lab = Lab::new(switched_site(12)).await;
    for round in 0..4 {
        for step in 0..40 {
            let (now, id) = (lab.host.clock.now(), random.u32(1..20 * (round + 1)).to_string());
            let start = now + random.i64(0..3 * HOUR);
            let request = ReserveRequest {
                request_id: format!("{round}-{step}"),
                confirm: random.bool(),
                ..offer(random.u32(1..4), start)
            };
            // Refusals are part of the mix.
            let _ = match random.u8(0..6) {
                0 => lab.admin.cancel(&id).await,
                1 => lab.admin.confirm(&id).await,
                2 => lab.admin.end_at(&id, start).await,
                _ => lab.admin.reserve(request).await,
            };
            lab.run_until(now + random.i64(0..200)).await;
        }
        assert_survives_a_crash(&lab).await;
        let before = everything(&lab).await;
        lab = lab.stop().await.start(None).await;
        assert_eq!(everything(&lab).await, before);
    }
    assert!(lab.admin.all().await.iter().any(|reservation| reservation.state() == Finished));
}

#[tokio::test]
async fn a_site_that_drops_a_booked_node_is_refused_and_changes_nothing() {
    let lab = Lab::new(site(3)).await;
    let booked = lab.admin.reserve(booking(3, T0 + HOUR)).await.unwrap();
    let host = lab.stop().await;
    let error = host.refusal(Some(site(2))).await;
    assert!(matches!(error, Error::SiteRefused(_)) && error.to_string().contains("n3"), "{error}");

    let lab = host.start(None).await;
    assert_eq!(lab.admin.status().await.node_count, 3);
    lab.admin.cancel(&booked.id).await.unwrap();
    let lab = lab.stop().await.start(Some(site(2))).await;
    assert_eq!(lab.admin.nodes().await.len(), 2);
    assert_eq!(lab.admin.get(&booked.id).await.unwrap().nodes, ["n1", "n2", "n3"]);
}

#[tokio::test]
async fn a_first_start_with_no_site_is_empty() {
    let lab = Host::new().start(None).await;
    assert_eq!(everything(&lab).await.1, []);
    assert_eq!(reason(lab.admin.reserve(booking(1, T0)).await), "NO_SUCH_NODES");
}
