//! Runs: reservations whose claims are the slots of many tasks, and follow how those really go.

mod decide;
mod flow;
mod progress;
mod room;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::decide::{RunCommand, Submission};
pub use self::room::Openings;
use crate::{Amount, Claim, Class, Interval, NodeId, Seconds, Share, Time};

/// The exit status after SIGKILL.
const KILLED: i32 = 137;

/// What was submitted. Tasks and files refer to each other by their places in the lists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    /// With it, each task runs in a VM of this image, as large as its need.
    pub image: Option<String>,
    pub tasks: Vec<Task>,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    pub command: Vec<String>,
    pub need: Amount,
    /// Whether no node will do but the one that it was planned on.
    pub is_bound: bool,
    pub retries: u32,
    /// A plan that ends it later is a counter-offer.
    pub deadline: Option<Time>,
    pub parents: Vec<usize>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    /// `None` for one that the owner brings.
    pub writer: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub job: Arc<Job>,
    /// Where the manager keeps its files.
    pub folder: String,
    /// By task.
    pub progress: Vec<Progress>,
}

/// Where and when a task runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub node: NodeId,
    /// Numbered among those that the run has on the node.
    pub cores: Vec<u32>,
    /// Tasks with the same number share a VM, one after the other.
    pub vm: Option<u32>,
    pub amount: Amount,
    pub interval: Interval,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub state: TaskState,
    /// That of its latest attempt, or of its next if it waits.
    pub slot: Slot,
    /// As it was offered.
    pub planned: Interval,
    /// While its VM is kept up for it.
    pub idle: Option<Claim>,
    /// What it had for the attempts that are over, and for its VM before them.
    pub used: Vec<Claim>,
    /// The number of its latest attempt, from 1.
    pub attempt: u32,
    pub failures: u32,
    /// Of the last attempt that ended.
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskState {
    Waiting,
    /// It waits, with no claim, for the only node that can run it to be back in service.
    Stalled,
    Running,
    /// Its slot is over and could not be extended, and its node has yet to say how it ended.
    Overdue,
    Done,
    Failed,
    /// It depends on one that failed.
    Skipped,
    /// The reservation was ended first.
    Cancelled,
}

/// With neither part, the attempt never began.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub exit_status: Option<i32>,
    /// What went wrong, besides what the exit status says.
    pub problem: Option<String>,
}

/// One try at one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub task: usize,
    pub number: u32,
    pub node: NodeId,
}

impl Job {
    /// Whether the two ask for the same. What a task of a batch needs follows from its plan, and
    /// its deadline from when it was asked for.
    pub fn is_like(&self, other: &Self) -> bool {
        let asked = |job: &Self| {
            let unplanned =
                |task: &Task| Task { need: Amount::default(), deadline: None, ..task.clone() };
            Vec::from_iter(job.tasks.iter().map(unplanned))
        };
        (&self.name, &self.image, &self.files) == (&other.name, &other.image, &other.files)
            && asked(self) == asked(other)
    }
}

impl Task {
    /// What it claims of a node.
    fn amount_on(&self, class: &Class) -> Amount {
        crate::plan::counted(self.need, class).on_node_with(class.capacity)
    }

    /// By how much it misses its deadline as it was offered, if it does.
    pub fn lateness(&self, progress: &Progress) -> Option<Seconds> {
        Some(progress.planned.end - self.deadline?).filter(|&by| by > Seconds::ZERO)
    }
}

impl TaskState {
    /// Whether its slot is claimed.
    fn holds(self) -> bool {
        matches!(self, Self::Waiting | Self::Running)
    }

    /// Whether a node has been told to run it, and has not said how that ended.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Running | Self::Overdue)
    }

    pub fn is_over(self) -> bool {
        !matches!(self, Self::Waiting | Self::Stalled) && !self.is_under_way()
    }
}

impl Slot {
    pub fn claim(&self) -> Claim {
        Claim { nodes: self.node.into(), share: Share::Slice(self.amount), interval: self.interval }
    }

    /// The part before `now`.
    pub fn used_by(&self, now: Time) -> Option<Claim> {
        let interval = self.interval.overlap(Interval::new(Time::LONG_AGO, now))?;
        Some(Claim { interval, ..self.claim() })
    }
}

impl Ending {
    fn because(problem: impl Into<String>) -> Self {
        Self { exit_status: None, problem: Some(problem.into()) }
    }

    /// Why the task did not succeed, if anything is known against it.
    pub fn fault(&self) -> Option<String> {
        let status = self.exit_status.filter(|&status| status != 0);
        let hint = match status {
            Some(KILLED) => ": it was killed, perhaps for using more than its memory",
            _ => "",
        };
        self.problem.clone().or(status.map(|status| format!("its exit status was {status}{hint}")))
    }
}

impl Run {
    /// The attempts whose end is awaited.
    pub fn under_way(&self) -> impl Iterator<Item = (Attempt, &Progress)> {
        let tasks = self.progress.iter().enumerate().filter(|(_, it)| it.state.is_under_way());
        tasks.map(|(task, it)| (Attempt { task, number: it.attempt, node: it.slot.node }, it))
    }

    pub fn awaits(&self, attempt: Attempt) -> bool {
        self.progress.get(attempt.task).is_some_and(|it| {
            it.state.is_under_way() && (it.attempt, it.slot.node) == (attempt.number, attempt.node)
        })
    }

    /// When a task should next start or have ended, or a VM has waited for long enough.
    pub(crate) fn next_step(&self) -> Time {
        let times = self.progress.iter().filter_map(|it| match it.state {
            TaskState::Waiting | TaskState::Stalled => {
                Some(it.idle.as_ref().map_or(it.slot.interval.start, |idle| idle.interval.end))
            }
            TaskState::Running => Some(it.slot.interval.end),
            _ => None,
        });
        times.min().unwrap_or(Time::NEVER)
    }
}
