//! Profiles that follow everyday readings.

use super::*;
use crate::harness::*;

#[tokio::test]
async fn idle_power_follows_the_unbooked_hours_and_outlives_a_restart() {
    let lab = Lab::new(site(2)).await;
    let token = lab.meter_token("rack", "n[1-2]").await;
    lab.book_now(Size::Nodes(2), 5 * HOUR).await;
    lab.run_until(T0 + 7 * HOUR).await;
    let power = |at| (at * 1_000, if at < T0 + 5 * HOUR { 80.0 } else { 112.0 });
    let readings = |node| series(node, 10_000, (T0..=T0 + 7 * HOUR).step_by(10).map(power));
    lab.send(&token, vec![readings("n1"), readings("n2")]).await;
    lab.run_until(T0 + 9 * HOUR).await;

    let profile = async |lab: &Lab| {
        let listed = lab.admin.0.profiles().list_profiles(ListProfilesRequest {}).await;
        listed.unwrap().into_inner().profiles.remove(0)
    };
    let refreshed = eventually(async || profile(&lab).await, |it| it.measured.is_some()).await;
    let idle = [&refreshed.stated, &refreshed.measured].map(|it| it.as_ref().unwrap().idle_watts);
    assert_eq!(idle, [100.0, 112.0]);
    assert_eq!(refreshed.idle.map(|seen| (seen.watts, seen.nodes)), Some((112.0, 2)));
    assert_eq!(profile(&lab.stop().await.start(Some(site(2))).await).await, refreshed);
}
