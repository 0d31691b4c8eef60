//! Bookings with a command, from the users' side.

use eridis_proto::v1::*;
use futures::{StreamExt, stream};
use tonic::Status;

use crate::harness::{Client, HOUR, Lab, T0, booking, reason, site};

/// Gives the agent's own client.
pub async fn enrol(lab: &Lab, node: &str) -> Client {
    let request = EnrolAgentRequest { name: node.into(), hostlist: node.into(), polls_only: false };
    lab.connect(&lab.admin.0.agents().enrol_agent(request).await.unwrap().into_inner().token).await
}

/// Has the agent of `node` report `access`, until the manager has taken it in.
async fn report(agent: &Client, node: &str, access: AccessStatus) {
    let (name, hostlist) = (node.into(), node.into());
    let enforces_access = access.mode() != AccessMode::Unspecified;
    let hello = Hello { name, hostlist, enforces_access, resident: true, runs_vms: false };
    let node = NodeReport { access: Some(access), ..<_>::default() };
    let messages = [
        AttendRequest { hello: Some(hello), ..<_>::default() },
        AttendRequest {
            report: Some(AgentReport { node: Some(node), ..<_>::default() }),
            ..<_>::default()
        },
    ];
    // The manager ends its stream once it has read to the end of the agent's.
    let replies = agent.0.attendance().attend(stream::iter(messages)).await.unwrap();
    replies.into_inner().count().await;
}

fn with_command(nodes: u32) -> ReserveRequest {
    let command = vec!["train".into(), "--secret".into()];
    ReserveRequest { command, ..booking(nodes, T0 + HOUR) }
}

async fn output(client: &Client, id: &str) -> Result<GetOutputResponse, Status> {
    Ok(client
        .0
        .reservations()
        .get_output(GetOutputRequest { id: id.into(), ..<_>::default() })
        .await?
        .into_inner())
}

#[tokio::test]
async fn a_command_gets_only_nodes_that_can_run_it() {
    let lab = Lab::new(site(3)).await;
    let agent = enrol(&lab, "n2").await;
    assert_eq!(reason(lab.admin.reserve(with_command(2)).await), "NO_AGENT");
    let booked = lab.admin.reserve(with_command(1)).await.unwrap();
    assert_eq!((&*booked.connect, &*booked.command_problem), ("ssh eridis-admin@n2", ""));

    report(&agent, "n2", AccessStatus { mode: AccessMode::Warn.into(), ..<_>::default() }).await;
    let problem = lab.admin.get(&booked.id).await.unwrap().command_problem;
    assert!(problem.contains("will not run unless n2"), "{problem}");
    assert_eq!(reason(lab.admin.reserve(with_command(1)).await), "NO_AGENT");
    lab.run_until(T0 + 2 * HOUR).await;
    assert!(lab.admin.get(&booked.id).await.unwrap().command_problem.contains("not reported"));
}

#[tokio::test]
async fn what_keeps_members_out_is_shown_and_outlasts_the_booking() {
    let lab = Lab::new(site(2)).await;
    let (agent, stranger) = (enrol(&lab, "n1").await, enrol(&lab, "n2").await);
    let id = lab.admin.reserve(booking(1, T0 + HOUR)).await.unwrap().id;
    lab.run_until(T0 + HOUR).await;
    let status = |phase: GrantPhase, detail: &str, owner_shut_out| {
        let (reservation_id, phase, detail) = (id.clone(), phase.into(), detail.into());
        let grant = GrantStatus { reservation_id, phase, detail, failed: false, owner_shut_out };
        AccessStatus { mode: AccessMode::Enforce.into(), grants: vec![grant], ..<_>::default() }
    };
    report(&stranger, "n2", status(GrantPhase::Open, "not its booking", true)).await;
    for (phase, detail, owner_shut_out) in [
        (GrantPhase::Waiting, "not yet cleaned up", false),
        (GrantPhase::Preparing, "the hook failed", false),
        (GrantPhase::Preparing, "the hook failed", false),
        (GrantPhase::Open, "no account bbo", true),
    ] {
        report(&agent, "n1", status(phase, detail, owner_shut_out)).await;
    }
    let seen = lab.admin.get(&id).await.unwrap();
    assert!(!seen.ready && seen.unready.iter().any(|some| some.reason == "no account bbo"));

    lab.admin.release(&id).await.unwrap();
    let notices = lab.admin.get(&id).await.unwrap().notices;
    let notices: Vec<_> = notices.iter().map(|notice| &notice.text).collect();
    assert_eq!(notices, ["n1: the hook failed", "n1: no account bbo"]);
}

#[tokio::test]
async fn a_command_and_its_output_are_for_insiders_and_outlive_a_crash() {
    let lab = Lab::new(site(1)).await;
    let agent = enrol(&lab, "n1").await;
    let (owner, mate) = (lab.add_user("genomics").await, lab.add_user("optics").await);
    let outsider = lab.add_user("acoustics").await;
    let request = ReserveRequest { team: vec!["optics".into()], ..with_command(1) };
    let id = owner.reserve(request).await.unwrap().id;
    lab.run_until(T0 + HOUR).await;
    assert_eq!(reason(output(&owner, &id).await), "NO_OUTPUT");

    let printed = [&b"first"[..], &vec![b'.'; 1 << 20], b"last"].concat();
    let outcome = CommandOutcome { reservation_id: id.clone(), exit_status: 3, output: printed };
    let mode = AccessMode::Enforce.into();
    report(&agent, "n1", AccessStatus { mode, outcomes: vec![outcome], ..<_>::default() }).await;
    for insider in [&owner, &mate, &lab.admin] {
        let seen = insider.get(&id).await.unwrap();
        assert_eq!((seen.state(), seen.exit_status), (ReservationState::Finished, Some(3)));
        assert_eq!(seen.command, ["train", "--secret"]);
        assert_eq!(output(insider, &id).await.unwrap().exit_status, Some(3));
    }
    assert_eq!(reason(output(&outsider, &id).await), "PRIVATE");
    for seen in [outsider.get(&id).await.unwrap(), outsider.all().await.remove(0)] {
        assert_eq!((seen.command.len(), seen.exit_status), (0, None));
    }

    let again = lab.crashed_copy().start(None).await;
    let kept = output(&again.admin, &id).await.unwrap().output;
    assert!(kept.starts_with(b"first") && kept.ends_with(b"last") && kept.len() <= 1 << 20);
}
