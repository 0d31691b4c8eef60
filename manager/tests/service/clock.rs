use eridis_proto::timestamp;
use eridis_proto::v1::ConfirmClockRequest;
use eridis_proto::v1::ReservationState::*;

use crate::harness::*;

async fn time(lab: &Lab) -> (i64, bool) {
    let status = lab.admin.status().await;
    (status.time.unwrap().seconds, status.clock_in_doubt)
}

async fn confirm(client: &Client) -> Result<i64, tonic::Status> {
    Ok(client.0.site().confirm_clock(ConfirmClockRequest {}).await?.get_ref().time.unwrap().seconds)
}

#[tokio::test]
async fn running_work_outlasts_jumps_until_an_operator_confirms() {
    let lab = Lab::new(site(1)).await;
    let user = lab.add_user("user").await;
    let id = user.reserve(booking(1, T0 + 600)).await.unwrap().id;
    let watch = user.watch(&id).await;
    lab.run_until(T0 + 600).await;

    for jump in [-HOUR, 24 * HOUR] {
        lab.host.clock.jump(jump);
        assert_eq!(time(&lab).await, (T0 + 600, true));
        assert_eq!(user.state(&id).await, Active);
        assert_eq!(reason(user.reserve(booking(1, T0 + 700)).await), "NO_ROOM");
    }
    lab.host.clock.pass(2 * HOUR);
    assert_eq!(time(&lab).await, (T0 + 600 + 2 * HOUR, true));
    assert_eq!(user.state(&id).await, Active);
    let restarted = lab.crashed_copy().start(None).await;
    assert!(time(&restarted).await.1);
    assert_eq!(restarted.admin.state(&id).await, Active);

    assert_eq!(reason(confirm(&user).await), "NOT_OPERATOR");
    assert_eq!(confirm(&lab.admin).await.unwrap(), lab.host.clock.now());
    assert_eq!(time(&lab).await, (lab.host.clock.now(), false));
    assert_eq!(watch.states().await, [Scheduled, Active, Finished]);
}

#[tokio::test]
async fn a_start_before_the_stored_time_is_doubted() {
    let lab = Lab::new(site(1)).await;
    let running = lab.admin.reserve(booking(1, T0)).await.unwrap();
    let host = lab.stop().await;
    host.clock.jump(-HOUR);
    let lab = host.start(None).await;
    assert_eq!(time(&lab).await, (T0, true));
    assert_eq!(lab.admin.status().await.system_time, Some(timestamp(T0 - HOUR)));

    assert_eq!(confirm(&lab.admin).await.unwrap(), T0 - HOUR);
    let lab = lab.stop().await.start(None).await;
    assert_eq!(time(&lab).await, (T0 - HOUR, false));
    assert_eq!(lab.admin.state(&running.id).await, Active);
}

#[tokio::test]
async fn small_steps_are_followed_but_never_backwards() {
    let lab = Lab::new(site(1)).await;
    for (jump, expected) in
        [(30, (T0 + 30, false)), (-50, (T0 + 30, false)), (-50, (T0 + 30, true))]
    {
        lab.host.clock.jump(jump);
        assert_eq!(time(&lab).await, expected);
    }
}
