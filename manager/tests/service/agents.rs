//! What agents are told, and what becomes of what they say.

use eridis_engine::NodeId;
use eridis_manager::OrderError;
use eridis_proto::v1::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use crate::harness::{HOUR, Lab, T0, booking, reason, site};

pub struct Stream {
    up: mpsc::Sender<AttendRequest>,
    down: Streaming<AttendResponse>,
}

pub async fn enrol(lab: &Lab, name: &str, polls: &str) -> String {
    let (name, hostlist, polls_only) = (name.into(), polls.into(), !polls.is_empty());
    let request = EnrolAgentRequest { name, hostlist, polls_only };
    lab.admin.0.agents().enrol_agent(request).await.unwrap().into_inner().token
}

pub async fn open(lab: &Lab, token: &str, hello: Hello) -> Result<Stream, Status> {
    let (up, requests) = mpsc::channel(8);
    up.send(AttendRequest { hello: Some(hello), ..<_>::default() }).await.unwrap();
    let mut api = lab.connect(token).await.0.attendance();
    Ok(Stream { up, down: api.attend(ReceiverStream::new(requests)).await?.into_inner() })
}

pub fn hello(name: &str, enforces_access: bool) -> Hello {
    Hello { name: name.into(), resident: true, enforces_access, ..<_>::default() }
}

/// Past its first agenda, which is empty.
pub async fn resident(lab: &Lab, node: &str, enforces_access: bool) -> Stream {
    let token = enrol(lab, node, "").await;
    let mut stream = open(lab, &token, hello(node, enforces_access)).await.unwrap();
    assert_eq!(stream.agenda().await.grants, []);
    stream
}

impl Stream {
    async fn next(&mut self) -> AttendResponse {
        self.down.message().await.unwrap().unwrap()
    }

    pub async fn agenda(&mut self) -> Grants {
        loop {
            if let Some(agenda) = self.next().await.agenda {
                return agenda.grants.unwrap();
            }
        }
    }

    /// Gives the next message down, which is the bare answer unless another came first.
    pub async fn report(&mut self, node: NodeReport) -> AttendResponse {
        let report = Some(AgentReport { node: Some(node), ..<_>::default() });
        self.up.send(AttendRequest { report, ..<_>::default() }).await.unwrap();
        self.next().await
    }
}

#[tokio::test]
async fn a_booking_reaches_its_own_nodes_and_names_people_only_where_access_is_enforced() {
    let lab = Lab::new(site(3)).await;
    let mut enforcing = resident(&lab, "n1", true).await;
    let mut watching = resident(&lab, "n2", false).await;
    let mut unbooked = resident(&lab, "n3", true).await;
    let poller = Hello { resident: false, ..hello("bmcs", true) };
    let mut poller = open(&lab, &enrol(&lab, "bmcs", "n[1-3]").await, poller).await.unwrap();
    assert_eq!(poller.agenda().await.grants, []);

    let ada = lab.add_user("ada").await;
    let id = ada.reserve(booking(2, T0 + HOUR)).await.unwrap().id;
    let grant = enforcing.agenda().await.grants.remove(0);
    assert_eq!((grant.start.unwrap().seconds, &*grant.hostlist), (T0 + HOUR, "n[1-2]"));
    assert_eq!(grant.members[0].name, "ada");
    assert_eq!(watching.agenda().await.grants, [Grant { members: Vec::new(), ..grant }]);
    for stream in [&mut unbooked, &mut poller] {
        assert_eq!(stream.report(NodeReport::default()).await.agenda, None);
    }

    ada.end_at(&id, T0 + 3 * HOUR).await.unwrap();
    assert_eq!(enforcing.agenda().await.grants[0].end.unwrap().seconds, T0 + 3 * HOUR);
    ada.cancel(&id).await.unwrap();
    assert_eq!(enforcing.agenda().await.grants, []);
}

#[tokio::test]
async fn a_disabled_user_is_put_off_the_node() {
    let lab = Lab::new(site(1)).await;
    let (owner, _) = (lab.add_user("owner").await, lab.add_user("teammate").await);
    let mut node = resident(&lab, "n1", true).await;
    let request = ReserveRequest { team: vec!["teammate".into()], ..booking(1, T0 + HOUR) };
    owner.reserve(request).await.unwrap();
    while node.agenda().await.grants[0].members.len() < 2 {}
    for (name, disabled, let_in) in
        [("teammate", true, &["owner"][..]), ("owner", true, &[]), ("owner", false, &["owner"])]
    {
        let (name, disabled) = (name.into(), Some(disabled));
        let request = UpdateUserRequest { name, disabled, ..<_>::default() };
        lab.admin.0.users().update_user(request).await.unwrap();
        let members = node.agenda().await.grants.into_iter().flat_map(|grant| grant.members);
        assert_eq!(members.map(|member| member.name).collect::<Vec<_>>(), let_in);
    }
}

#[tokio::test]
async fn a_distant_booking_is_sent_when_it_comes_near() {
    let lab = Lab::new(site(1)).await;
    let id = lab.admin.reserve(booking(1, T0 + 100 * HOUR)).await.unwrap().id;
    let mut stream = resident(&lab, "n1", true).await;
    lab.run_until(T0 + 80 * HOUR).await;
    let agenda = stream.agenda().await;
    assert_eq!(agenda.grants[0].reservation_id, id);
    assert!(agenda.manager_time.unwrap().seconds >= T0 + 80 * HOUR);
}

#[tokio::test]
async fn an_order_gets_the_agents_reply() {
    let lab = Lab::new(site(2)).await;
    let (mut stream, hub) = (resident(&lab, "n1", false).await, lab.manager.agents());
    let sleep = || order::Kind::Sleep(SleepOrder::default());
    assert!(matches!(hub.order(NodeId(1), sleep()).await, Err(OrderError::NoAgent)));
    let refuse = async {
        let reply =
            Some(OrderReply { order_id: stream.next().await.order_id, refusal: "no".into() });
        stream.up.send(AttendRequest { reply, ..<_>::default() }).await.unwrap();
    };
    let (answer, ()) = tokio::join!(hub.order(NodeId(0), sleep()), refuse);
    assert!(matches!(answer, Err(OrderError::Refused(why)) if why == "no"));

    stream.report(NodeReport { subnets: vec!["192.0.2.1/24".into()], ..<_>::default() }).await;
    assert_eq!(hub.on_subnet([192, 0, 2, 9].into()), [NodeId(0)]);
    let mut changes = hub.changes();
    drop(stream);
    assert_eq!(changes.recv().await, Ok(NodeId(0)));
    assert!(!hub.report(NodeId(0)).unwrap().connected);
    assert_eq!(hub.on_subnet([192, 0, 2, 9].into()), []);
}

#[tokio::test]
async fn a_stream_ends_when_it_is_replaced_or_revoked_or_the_manager_stops() {
    let lab = Lab::new(site(2)).await;
    let operator = open(&lab, &lab.host.token(), hello("n1", true)).await;
    assert_eq!(reason(operator.map(drop)), "BAD_TOKEN");
    let token = enrol(&lab, "n1", "").await;
    let mut first = open(&lab, &token, hello("n1", true)).await.unwrap();
    first.agenda().await;
    let mut second = open(&lab, &token, hello("n1", true)).await.unwrap();
    assert_eq!(reason(first.down.message().await), "AGENT_REPLACED");
    second.agenda().await;
    second.report(NodeReport::default()).await;
    assert!(lab.manager.agents().report(NodeId(0)).unwrap().connected);

    let mut third = resident(&lab, "n1", true).await;
    assert_eq!(reason(second.down.message().await), "BAD_TOKEN");
    lab.stop().await;
    assert_eq!(reason(third.down.message().await), "STOPPING");
}
