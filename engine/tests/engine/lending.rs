//! What a peer may book, and what becomes of it.

use eridis_engine::*;

use crate::lab::*;

fn card(number: u8, site_name: &str) -> Card {
    Card { id: SiteId([number; 32]), site_name: site_name.into(), addresses: Vec::new() }
}

fn rule(nodes: &str) -> LendingRule {
    LendingRule { nodes: Some(nodes.split(',').map(String::from).collect()), ..<_>::default() }
}

impl Lab {
    /// Four nodes, and the peers `lyon` and `oslo`.
    fn lending(lending: Lending) -> Self {
        let mut lab = Lab::new(Site { lending, ..site(4, Policy::AlwaysOn) });
        for card in [card(1, "lyon"), card(2, "oslo")] {
            lab.manage(PeerCommand::Link { card, name: None });
        }
        lab
    }

    fn manage(&mut self, command: PeerCommand) {
        self.run(&Actor::System, Command::Peers(command)).unwrap();
    }

    fn relend(&mut self, lending: Lending) {
        let site = Site { lending, ..self.state.site().clone() };
        self.run(&Actor::System, Command::ApplySite(site.into())).unwrap();
    }

    fn lend(&mut self, peer: &str, terms: Terms) -> Result<Reservation, Refusal> {
        let reserve = Command::Reserve { terms, on_offer: OnOffer::Confirm, request_id: None };
        let id = self.run(&Actor::Peer(peer.into()), reserve)?;
        Ok(self.get(id.unwrap()).clone())
    }

    fn change_as(&mut self, peer: &str, id: ReservationId, change: Change) -> Result<(), Refusal> {
        self.run(&Actor::Peer(peer.into()), Command::Change { id, change }).map(drop)
    }

    fn lent(&self, peer: &str) -> String {
        self.names(&self.state.lent_to(peer).nodes)
    }
}

#[test]
fn nodes_that_grant_logins_are_lent_only_if_named() {
    let mut lab =
        Lab::lending(Lending { to: [("oslo".into(), rule("n1"))].into(), ..<_>::default() });
    for (name, enforces) in [("n1", Some(true)), ("n2", None), ("n3", Some(false))] {
        let (nodes, token) = (lab.state.inventory().resolve([name]).unwrap(), TokenDigest([9; 32]));
        let enrol = Command::EnrolAgent { name: name.into(), nodes, resident: true, token };
        let says = enforces.map(|enforces| Command::AgentEnforces { name: name.into(), enforces });
        for command in [enrol].into_iter().chain(says) {
            lab.run(&Actor::System, command).unwrap();
        }
    }
    assert_eq!([lab.lent("lyon"), lab.lent("oslo")], ["n3,n4", "n1"]);
    let lent = lab.lend("lyon", soon(2, HOUR)).unwrap();
    assert_eq!((&*lent.owner, &*lab.names(&lent.nodes())), ("@lyon", "n3,n4"));
    assert_eq!(reason(lab.lend("lyon", lab.on("n1", soon(1, HOUR)))), "NOT_LENT");
    lab.lend("oslo", soon(1, HOUR)).unwrap();
}

#[test]
fn a_peer_is_one_user_and_the_stricter_limit_binds_it() {
    let to_each =
        LendingRule { max_nodes: Some(2), max_duration: Some(Seconds(HOUR)), nodes: None };
    let generous = LendingRule { max_nodes: Some(4), ..<_>::default() };
    let mut lab =
        Lab::lending(Lending { to_each, to: [("oslo".into(), generous)].into(), ..<_>::default() });
    let mut site = lab.state.site().clone();
    site.limits.max_nodes = Some(3);
    lab.run(&Actor::System, Command::ApplySite(site.into())).unwrap();

    let first = lab.lend("lyon", at(2, 0, HOUR)).unwrap();
    let said = |refused: Result<Reservation, Refusal>| refused.unwrap_err().to_string();
    assert!(said(lab.lend("lyon", at(1, 0, HOUR))).contains("2 (lending.max_nodes)"));
    assert!(said(lab.lend("oslo", at(4, HOUR, HOUR))).contains("3 (limits.max_nodes)"));
    assert!(said(lab.lend("oslo", at(1, 0, HOUR + 1))).contains("lending.max_duration"));
    assert_eq!(reason(lab.change_as("lyon", first.id, Change::EndAt(Time(2 * HOUR)))), "TOO_LONG");
    lab.book(at(3, HOUR, 2 * HOUR)).unwrap();
}

#[test]
fn a_node_that_is_no_longer_lent_is_kept_but_not_extended_nor_given_as_a_spare() {
    let mut lab = Lab::lending(Lending { to_each: rule("n1,n2"), ..<_>::default() });
    let lent = lab.lend("lyon", at(2, HOUR, HOUR)).unwrap();
    lab.relend(Lending { to_each: rule("n1,n4"), ..<_>::default() });
    let extend = Command::Change { id: lent.id, change: Change::EndAt(Time(3 * HOUR)) };
    for actor in [Actor::Peer("lyon".into()), Actor::System] {
        assert_eq!(reason(lab.run(&actor, extend.clone())), "NOT_LENT");
    }
    lab.change_as("lyon", lent.id, Change::EndAt(Time(HOUR + 600))).unwrap();
    lab.tell("n1", NodeChange::SetAside { reason: "fan".into(), kind: OutageKind::Drained });
    assert_eq!(lab.names(&lab[&lent].nodes()), "n2,n4");
}

#[test]
fn a_peer_touches_only_what_it_booked() {
    let mut lab = Lab::lending(Lending::default());
    let own = lab.lend("lyon", soon(1, HOUR)).unwrap().id;
    for other in [lab.book(soon(1, HOUR)), lab.lend("oslo", soon(1, HOUR))] {
        let refused = lab.change_as("lyon", other.unwrap().id, Change::Cancel);
        assert_eq!(reason(refused), "UNKNOWN_RESERVATION");
    }
    assert_eq!(reason(lab.change_as("lyon", own, Change::AddTeammate("a".into()))), "NOT_OPERATOR");
    let remove = Command::Peers(PeerCommand::Remove("oslo".into()));
    assert_eq!(reason(lab.run(&Actor::Peer("lyon".into()), remove)), "NOT_OPERATOR");
    lab.change_as("lyon", own, Change::Cancel).unwrap();
}

#[test]
fn an_introduced_site_is_lent_to_once_approved_or_while_introductions_are_trusted() {
    let mut lab = Lab::lending(Lending::default());
    for (card, senior) in [(card(3, "new"), false), (card(4, "old"), true)] {
        lab.manage(PeerCommand::Introduce { by: "lyon".into(), cards: vec![card], senior });
    }
    assert_eq!(Vec::from_iter(lab.state.lenders().map(|name| &**name)), ["lyon", "old", "oslo"]);
    assert_eq!(reason(lab.lend("old", soon(1, HOUR))), "NOT_APPROVED");
    lab.relend(Lending { trust_introductions: true, ..<_>::default() });
    let lent = lab.lend("new", soon(1, HOUR)).unwrap();
    lab.relend(Lending::default());
    assert_eq!(reason(lab.lend("new", soon(1, HOUR))), "NOT_APPROVED");
    lab.change_as("new", lent.id, Change::Cancel).unwrap();
    lab.manage(PeerCommand::Approve("new".into()));
    lab.lend("new", soon(1, HOUR)).unwrap();
}

#[test]
fn the_end_of_a_link_ends_its_bookings_and_keeps_their_count() {
    let slice =
        Terms { size: Size::Slice(Amount { cores: 2, ..<_>::default() }), ..soon(1, 9 * HOUR) };
    for ending in [PeerCommand::Remove("lyon".into()), PeerCommand::Revoked(SiteId([1; 32]))] {
        let mut lab = Lab::lending(Lending::default());
        let all = [slice.clone(), slice.clone(), at(3, 5 * HOUR, HOUR)];
        let all = all.map(|terms| lab.lend("lyon", terms).unwrap());
        let kept = lab.lend("oslo", slice.clone()).unwrap();
        lab.run_until(HOUR);
        let used = Tally { node_time: Seconds(2 * HOUR), ..<_>::default() };
        assert_eq!(
            lab.state.exchange("lyon", lab.now).lent,
            Tally { bookings: 3, nodes: 5, ..used }
        );

        lab.manage(ending);
        assert!(all.iter().all(|lent| lab[lent].status == Status::Cancelled));
        assert_eq!(lab[&kept].status, Status::Active);
        assert_eq!(reason(lab.lend("lyon", soon(1, HOUR))), "NOT_A_PEER");
        lab.manage(PeerCommand::Link { card: card(1, "renamed"), name: None });
        assert_eq!(lab.restarted().exchange("lyon", Time(9 * HOUR)).lent, used);
    }
}

#[test]
fn whatever_sites_call_themselves_their_names_are_safe_and_never_shared() {
    let pieces = ["eridis", "Eridis", "a", "-", "@", " ", "é", "[1-2]", ",", "0101", "\n", "/.."];
    let mut random = fastrand::Rng::with_seed(5);
    let (mut lab, mut seen) = (Lab::lending(Lending::default()), vec!["eridis".to_owned()]);
    for number in 3..=255 {
        let count = *random.choice(&[0, 1, 1, 2, 3, 60]).unwrap();
        let site_name: String = (0..count).map(|_| *random.choice(&pieces).unwrap()).collect();
        let mut card = card(number, &site_name);
        // Fingerprints that begin alike, too.
        card.id.0[..2].fill(1);
        let id = card.id;
        lab.manage(PeerCommand::Introduce { by: "lyon".into(), cards: vec![card], senior: false });
        let name = lab.state.peer_by_id(id).unwrap().0.to_lowercase();
        assert!(is_valid_peer_name(&name) && !seen.contains(&name), "{site_name:?} gave {name}");
        if random.bool() {
            lab.manage(PeerCommand::Remove(name.clone()));
        }
        seen.push(name);
    }
}
