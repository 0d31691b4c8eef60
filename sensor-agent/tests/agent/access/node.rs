//! The reconciler on a clock that the test moves, over a machine that records what is asked of it.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, ensure};
use eridis_proto::timestamp;
use eridis_proto::v1::{self, AccessStatus, CommandOutcome, Grant, GrantPhase, Grants};
use eridis_sensor_agent::access::{
    Account, Booking, Clocks, GpuUser, Hook, Machine, Member, Reconciler, Resources, Running,
    Tenancy, Timekeeper,
};

/// The tests' second 0.
const EPOCH: i64 = 1_800_000_000;

/// For a whole node. Each user is mapped to the account of that name.
pub fn grant(id: &str, users: &str, start: i64, end: i64) -> Grant {
    let member = |name: &str| v1::Member { name: name.into(), account: name.into(), keys: vec![] };
    Grant {
        reservation_id: id.into(),
        prepare_at: Some(timestamp(EPOCH + start)),
        start: Some(timestamp(EPOCH + start)),
        end: Some(timestamp(EPOCH + end)),
        members: users.split(' ').map(member).collect(),
        ..Grant::default()
    }
}

pub fn paused(from: i64, to: i64, mut grant: Grant) -> Grant {
    let [start, end] = [from, to].map(|second| Some(timestamp(EPOCH + second)));
    grant.pauses.push(v1::TimeRange { start, end });
    grant
}

#[derive(Default)]
pub struct World {
    pub second: i64,
    /// How long each hook takes, and whether it succeeds.
    pub hooks: HashMap<Hook, (i64, bool)>,
    pub gpu_in_use: bool,
    pub unkillable: bool,
    pub disk_full: bool,
    pub published: Vec<Tenancy>,
    /// Each account that may log in, with the booking.
    pub gate: BTreeSet<(String, String)>,
    log: Vec<String>,
}

#[derive(Clone, Default)]
struct Recorder(Rc<RefCell<World>>);

impl Recorder {
    fn note(&self, event: String) {
        let world = &mut *self.0.borrow_mut();
        world.log.push(format!("{}: {event}", world.second));
    }
}

impl Machine for Recorder {
    fn publish(&mut self, tenancies: &[&Tenancy]) -> Result<()> {
        ensure!(!self.0.borrow().disk_full, "the disk is full");
        let passes = tenancies.iter().flat_map(|tenancy| {
            tenancy
                .admitted()
                .map(|(_, account)| (account.name.clone(), tenancy.booking.id.clone()))
        });
        let gate: BTreeSet<_> = passes.collect();
        let before = std::mem::replace(&mut self.0.borrow_mut().gate, gate.clone());
        gate.difference(&before).for_each(|(name, id)| self.note(format!("{name} in {id}")));
        self.0.borrow_mut().published = tenancies.iter().copied().cloned().collect();
        Ok(())
    }

    fn resources(&self) -> Result<Resources> {
        let gpus = vec!["gpu0".into(), "gpu1".into()];
        Ok(Resources { cores: vec![0, 1, 2, 3], memory: 4000, gpus })
    }

    fn free_memory(&self) -> u64 {
        1500
    }

    fn gpu_users(&self, gpus: &[PathBuf], _: &Booking) -> Result<Vec<GpuUser>> {
        let first = GpuUser { gpu: gpus[0].clone(), pid: 7, uid: 1000 };
        Ok(Vec::from_iter(self.0.borrow().gpu_in_use.then_some(first)))
    }

    fn start_hook(
        &mut self,
        hook: Hook,
        tenancy: &Tenancy,
        _: &[&Tenancy],
    ) -> Result<Option<Box<dyn Running>>> {
        let Some(&(takes, succeeds)) = self.0.borrow().hooks.get(&hook) else { return Ok(None) };
        self.note(format!("{hook} hook of {}", tenancy.booking.id));
        let ends = self.0.borrow().second + takes;
        Ok(Some(Box::new(TimedHook { world: self.0.clone(), ends, succeeds })))
    }

    fn account(&mut self, member: &Member) -> Result<Account> {
        ensure!(member.name != "root", "root is a system account");
        Ok(Account { name: member.account(), ..Account::default() })
    }

    fn make_room(&mut self, _: &Tenancy, _: &Account) -> Result<()> {
        Ok(())
    }

    fn run_command(&mut self, booking: &Booking, account: &Account) -> Result<()> {
        self.note(format!("command of {} as {}", booking.id, account.name));
        Ok(())
    }

    fn give_up_command(&mut self, booking: &Booking, reason: &str) -> Result<()> {
        self.note(format!("no command of {}: {reason}", booking.id));
        Ok(())
    }

    fn set_frozen(&mut self, tenancy: &Tenancy, _: &[&Tenancy], frozen: bool) -> Result<()> {
        let id = &tenancy.booking.id;
        assert!(self.0.borrow().gate.iter().all(|(_, open)| open != id), "the gate is closed");
        self.note(format!("{id} {}", if frozen { "frozen" } else { "thawed" }));
        Ok(())
    }

    fn put_out(&mut self, tenancy: &Tenancy, account: &Account, _: &[&Tenancy]) -> Result<bool> {
        let (name, id) = (account.name.clone(), tenancy.booking.id.clone());
        let World { unkillable, disk_full, .. } = *self.0.borrow();
        let is_open = self.0.borrow().gate.contains(&(name.clone(), id.clone()));
        assert!(disk_full || !is_open, "the gate closes first");
        if !unkillable {
            self.note(format!("{name} out of {id}"));
        }
        Ok(!unkillable)
    }

    fn clear(&mut self, _: &Tenancy, _: &[&Tenancy]) -> Result<()> {
        Ok(())
    }

    fn outcomes(&mut self, _: &[String], _: &[&str]) -> Result<Vec<CommandOutcome>> {
        Ok(Vec::new())
    }
}

struct TimedHook {
    world: Rc<RefCell<World>>,
    ends: i64,
    succeeds: bool,
}

impl Running for TimedHook {
    fn outcome(&mut self) -> Option<Result<()>> {
        let outcome = if self.succeeds { Ok(()) } else { Err(anyhow!("exit status: 1")) };
        (self.world.borrow().second >= self.ends).then_some(outcome)
    }
}

pub struct Node {
    machine: Recorder,
    reconciler: Reconciler<Recorder>,
    keeper: Timekeeper,
    grants: Option<Grants>,
    /// How far the wall clock is ahead of the true time, which is the manager's.
    pub clock_error: i64,
    pub status: AccessStatus,
}

impl Node {
    pub fn with_hooks(hooks: &[(Hook, i64, bool)]) -> Self {
        let machine = Recorder::default();
        let hooks = hooks.iter().map(|&(hook, takes, succeeds)| (hook, (takes, succeeds)));
        machine.0.borrow_mut().hooks = hooks.collect();
        Self {
            reconciler: Reconciler::new(machine.clone(), Vec::new(), 3),
            machine,
            keeper: Timekeeper::default(),
            grants: None,
            clock_error: 0,
            status: AccessStatus::default(),
        }
    }

    pub fn new() -> Self {
        Self::with_hooks(&[])
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.machine.0.borrow_mut()
    }

    /// The manager sends these, with its time.
    pub fn hear(&mut self, grants: &[Grant]) {
        self.hear_all(Grants { grants: grants.into(), ..Grants::default() });
    }

    pub fn hear_all(&mut self, grants: Grants) {
        let second = self.world().second;
        let manager_time = Some(timestamp(EPOCH + second));
        self.grants = Some(Grants { manager_time, ..grants });
        self.keeper.hear_manager(time(second), self.clocks());
        self.step();
    }

    /// The agent starts again, with the grants that it kept on disk.
    pub fn restart(&mut self) {
        let published = self.world().published.clone();
        self.reconciler = Reconciler::new(self.machine.clone(), published, 3);
        self.grants.iter_mut().for_each(|grants| grants.manager_time = None);
    }

    pub fn run_until(&mut self, second: i64) {
        while self.world().second < second {
            self.world().second += 1;
            self.step();
        }
    }

    /// What was done since this was last asked.
    pub fn done(&self) -> Vec<String> {
        std::mem::take(&mut self.world().log)
    }

    /// The phase of a grant, and whether it has failed.
    pub fn phase(&self, id: &str) -> Option<(GrantPhase, bool)> {
        let status = self.status.grants.iter().find(|status| status.reservation_id == id)?;
        Some((status.phase(), status.failed))
    }

    fn clocks(&self) -> Clocks {
        let second = self.world().second;
        Clocks { wall: time(second + self.clock_error), uptime: Duration::from_secs(second as u64) }
    }

    fn step(&mut self) {
        let now = self.keeper.now(self.clocks());
        self.status = self.reconciler.step(self.grants.as_ref(), now);
    }
}

fn time(second: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs((EPOCH + second) as u64)
}
