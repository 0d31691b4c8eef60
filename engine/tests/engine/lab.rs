//! A site and a clock to try things on.

use eridis_engine::*;

pub const HOUR: i64 = 3_600;

/// Boots in 150 s, shuts down in 7 s, and breaks even at 214 s.
pub fn taurus() -> Profile {
    let transition = |seconds, joules| Transition {
        length: Seconds(seconds),
        energy: Millijoules::from_joules(joules),
    };
    Profile {
        off: Milliwatts::from_watts(10.0),
        idle: Milliwatts::from_watts(95.0),
        full: Milliwatts::from_watts(190.0),
        curve: Vec::new(),
        boot: transition(150, 19_000.0),
        shutdown: transition(7, 700.0),
        suspend: None,
        vm: <_>::default(),
    }
}

pub fn group(prefix: &str, count: u32, profile: &str) -> NodeGroup {
    NodeGroup {
        names: (1..=count).map(|number| format!("{prefix}{number}")).collect(),
        profile: profile.into(),
        capacity: Amount { cores: 8, gpus: 0, memory: 64, disk: 0 },
        labels: Labels::new(),
        address: None,
        sockets: None,
        io_rate: None,
        power: Some(PowerDriver::simulated()),
    }
}

pub fn site(nodes: u32, policy: Policy) -> Site {
    let profiles = [("taurus".into(), taurus())].into();
    Site { policy, profiles, groups: vec![group("n", nodes, "taurus")], ..Site::default() }
}

pub fn at(nodes: u32, start: i64, length: i64) -> Terms {
    Terms::new(Size::Nodes(nodes), Seconds(length), Timing::At(Time(start)))
}

pub fn soon(nodes: u32, length: i64) -> Terms {
    Terms::new(Size::Nodes(nodes), Seconds(length), Timing::Earliest { after: None })
}

pub fn window(nodes: u32, length: i64, after: i64, by: i64) -> Terms {
    let timing = Timing::Window { after: Some(Time(after)), by: Time(by) };
    Terms::new(Size::Nodes(nodes), Seconds(length), timing)
}

pub fn user(name: &str) -> Actor {
    Actor::User(name.into())
}

/// `ERIDIS_SEEDS=5000` runs more of them.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let first = setting("ERIDIS_FIRST_SEED", 0);
    first..first + setting("ERIDIS_SEEDS", usual)
}

pub struct Lab {
    pub state: State,
    pub now: Time,
    pub log: Vec<(Time, Event)>,
    pub closed: Vec<Reservation>,
}

impl Lab {
    /// At time 0, with the users `a` and `b`. Every node is on, and no tick has run.
    pub fn new(site: Site) -> Self {
        let mut lab =
            Self { state: State::default(), now: Time(0), log: Vec::new(), closed: Vec::new() };
        lab.run(&Actor::System, Command::ApplySite(Box::new(site))).unwrap();
        for name in ["a", "b"] {
            let token = TokenDigest([name.as_bytes()[0]; 32]);
            lab.run(
                &Actor::System,
                Command::AddUser { name: name.into(), role: Role::User, token },
            )
            .unwrap();
        }
        lab
    }

    pub fn run(
        &mut self,
        actor: &Actor,
        command: Command,
    ) -> Result<Option<ReservationId>, Refusal> {
        let decision = self.state.decide(self.now, actor, command)?;
        for event in decision.events {
            self.closed.extend(self.state.apply(self.now, &event));
            self.log.push((self.now, event));
        }
        Ok(decision.reservation)
    }

    pub fn reserve(
        &mut self,
        name: &str,
        terms: Terms,
        on_offer: OnOffer,
    ) -> Result<Reservation, Refusal> {
        let id = self.run(&user(name), Command::Reserve { terms, on_offer, request_id: None })?;
        Ok(self.get(id.unwrap()).clone())
    }

    pub fn book(&mut self, terms: Terms) -> Result<Reservation, Refusal> {
        self.reserve("a", terms, OnOffer::Confirm)
    }

    pub fn change(&mut self, reservation: &Reservation, change: Change) -> Result<(), Refusal> {
        self.run(&user(&reservation.owner), Command::Change { id: reservation.id, change })
            .map(drop)
    }

    pub fn get(&self, id: ReservationId) -> &Reservation {
        self.state
            .reservation(id)
            .or_else(|| self.closed.iter().find(|over| over.id == id))
            .unwrap()
    }

    /// Goes from deadline to deadline, as a manager that stays up does.
    pub fn run_until(&mut self, time: i64) {
        while let Some(next) = self.state.next_deadline(self.now).filter(|&next| next <= Time(time))
        {
            self.jump_to(next.0);
            assert_ne!(self.state.next_deadline(next), Some(next), "a tick leaves nothing due");
        }
        self.now = Time(time);
    }

    /// Ticks only at `time`, as a manager that was down does.
    pub fn jump_to(&mut self, time: i64) {
        self.now = Time(time);
        self.state.tick(self.now, |event, closed| {
            assert!(self.log.len() < 100_000, "ticks never end: {event:?}");
            self.log.push((Time(time), event));
            self.closed.extend(closed);
        });
    }

    /// When nodes began to shut down (`-`), to suspend (`~`) and to wake (`+`), such as `0-n1 850+n1`.
    pub fn switches(&self) -> String {
        let switches = self.log.iter().filter_map(|(time, event)| match event {
            Event::Slept(nodes, Depth::Off) => Some(format!("{}-{}", time.0, self.names(nodes))),
            Event::Slept(nodes, _) => Some(format!("{}~{}", time.0, self.names(nodes))),
            Event::Woke(nodes) => Some(format!("{}+{}", time.0, self.names(nodes))),
            _ => None,
        });
        switches.collect::<Vec<_>>().join(" ")
    }

    /// When nodes began to boot, and how many.
    pub fn wakes(&self) -> Vec<(i64, u32)> {
        let wakes = self.log.iter().filter_map(|(time, event)| match event {
            Event::Woke(nodes) => Some((time.0, nodes.len())),
            _ => None,
        });
        wakes.collect()
    }

    pub fn tell(&mut self, names: &str, change: NodeChange) {
        let nodes = self.state.inventory().resolve(names.split(',')).unwrap();
        self.run(&Actor::System, Command::Nodes { nodes, change }).unwrap();
        self.run_until(self.now.0);
    }

    pub fn names(&self, nodes: &NodeSet) -> String {
        self.state.inventory().names(nodes).collect::<Vec<_>>().join(",")
    }

    pub fn on(&self, names: &str, terms: Terms) -> Terms {
        Terms { among: Some(self.state.inventory().resolve(names.split(',')).unwrap()), ..terms }
    }

    pub fn restarted(&self) -> State {
        State::restore(self.state.checkpoint(), self.state.reservations(ReservationId(0)).cloned())
    }
}

impl std::ops::Index<&Reservation> for Lab {
    type Output = Reservation;
    fn index(&self, earlier: &Reservation) -> &Reservation {
        self.get(earlier.id)
    }
}

pub fn span(reservation: &Reservation) -> (i64, i64) {
    (reservation.interval().start.0, reservation.interval().end.0)
}

pub fn reason<T: std::fmt::Debug>(result: Result<T, Refusal>) -> &'static str {
    result.unwrap_err().reason()
}
