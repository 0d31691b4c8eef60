//! Tasks, the files that they read and write, and the order between them.

use std::collections::HashSet;
use std::path::{Component, Path};

use eridis_engine::{Amount, Seconds};
use serde::{Deserialize, Serialize};

use crate::{Fault, Millis};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub bytes: u64,
}

impl File {
    /// Whether `name` is that of a file within the working directory.
    pub fn stays_inside(name: &str) -> bool {
        let mut parts = Path::new(name).components().filter(|part| *part != Component::CurDir);
        let is_named = parts.clone().next().is_some() && !name.contains('\0');
        is_named && parts.all(|part| matches!(part, Component::Normal(_)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    /// At full speed, without transfers.
    pub time: Millis,
    /// How busy it keeps its cores, from 0 to 1.
    pub load: f64,
    pub need: Amount,
    /// The only host that may run it.
    pub host: Option<String>,
    /// The program and its arguments. Empty if the file gives none.
    pub command: Vec<String>,
    /// How often it is run again after failing.
    pub retries: u32,
    pub parents: Vec<usize>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

impl Task {
    pub const DEFAULT_RETRIES: u32 = 1;

    /// The command that has a shell run `line`.
    pub fn in_shell(line: String) -> Vec<String> {
        vec!["sh".into(), "-c".into(), line]
    }

    /// On one busy core, with no files.
    pub fn new(name: impl Into<String>, time: Millis) -> Self {
        Self {
            name: name.into(),
            time,
            load: 1.0,
            need: Amount { cores: 1, ..Amount::default() },
            host: None,
            command: Vec::new(),
            retries: Self::DEFAULT_RETRIES,
            parents: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        }
    }
}

/// Tasks with no cycle, each of which has the writers of its inputs among its parents.
#[derive(Clone, Debug, PartialEq)]
pub struct Workflow {
    pub name: String,
    /// With it, each task runs in a VM of this image, as large as its need.
    pub image: Option<String>,
    pub(crate) tasks: Vec<Task>,
    files: Vec<File>,
    writers: Vec<Option<usize>>,
    children: Vec<Vec<usize>>,
    order: Vec<usize>,
}

impl Workflow {
    pub const MOST_TASKS: usize = 100_000;
    pub const MOST_EDGES: usize = 5_000_000;

    pub fn new(name: String, mut tasks: Vec<Task>, files: Vec<File>) -> Result<Self, Fault> {
        check_lists(&tasks, &files)?;
        let mut writers: Vec<Option<usize>> = vec![None; files.len()];
        for (number, task) in tasks.iter().enumerate() {
            for &file in &task.outputs {
                if let Some(one) = writers[file].replace(number).filter(|&one| one != number) {
                    let (file, one) = (files[file].name.clone(), tasks[one].name.clone());
                    return Err(Fault::TwoWriters { file, one, other: task.name.clone() });
                }
            }
        }
        let mut children = vec![Vec::new(); tasks.len()];
        for (number, task) in tasks.iter_mut().enumerate() {
            task.parents.extend(task.inputs.iter().filter_map(|&file| writers[file]));
            for list in [&mut task.parents, &mut task.inputs, &mut task.outputs] {
                list.sort_unstable();
                list.dedup();
            }
            task.parents.iter().for_each(|&parent| children[parent].push(number));
        }
        let order = parents_first(&tasks, &children)?;
        Ok(Self { name, image: None, tasks, files, writers, children, order })
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// `None` for a file that the user brings.
    pub fn writer(&self, file: usize) -> Option<usize> {
        self.writers[file]
    }

    pub fn children(&self, task: usize) -> &[usize] {
        &self.children[task]
    }

    /// Each task comes after its parents.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// For a workflow that will be run. A recorded one may name files by where they once were.
    pub fn check_file_names(&self) -> Result<(), Fault> {
        let leaving = self.files.iter().find(|file| !File::stays_inside(&file.name));
        leaving.map_or(Ok(()), |file| Err(Fault::Escapes(file.name.clone())))
    }
}

fn check_lists(tasks: &[Task], files: &[File]) -> Result<(), Fault> {
    let edges = |task: &Task| task.parents.len() + task.inputs.len() + task.outputs.len();
    if tasks.is_empty() {
        return Err(Fault::Empty);
    } else if tasks.len() > Workflow::MOST_TASKS {
        return Err(Fault::TooManyTasks);
    } else if tasks.iter().map(edges).sum::<usize>() > Workflow::MOST_EDGES {
        return Err(Fault::TooManyEdges);
    }
    let (mut names, mut work) = (HashSet::new(), 0 as Millis);
    for task in tasks {
        work = work.saturating_add(task.time);
        if !names.insert(&task.name) {
            return Err(Fault::SameName(task.name.clone()));
        } else if task.time < 0 || work > Seconds::CENTURY.0 * 1000 {
            return Err(Fault::TooLong);
        } else if task.parents.iter().any(|&parent| parent >= tasks.len())
            || task.inputs.iter().chain(&task.outputs).any(|&file| file >= files.len())
        {
            return Err(Fault::Dangling(task.name.clone()));
        }
    }
    Ok(())
}

fn parents_first(tasks: &[Task], children: &[Vec<usize>]) -> Result<Vec<usize>, Fault> {
    let mut waits: Vec<_> = tasks.iter().map(|task| task.parents.len()).collect();
    let mut order: Vec<_> = (0..tasks.len()).filter(|&task| waits[task] == 0).collect();
    for next in 0..tasks.len() {
        let Some(&task) = order.get(next) else { return Err(a_cycle(tasks, &waits)) };
        for &child in &children[task] {
            waits[child] -= 1;
            order.extend((waits[child] == 0).then_some(child));
        }
    }
    Ok(order)
}

/// A task that still waits has a parent that does, so following those must come round.
fn a_cycle(tasks: &[Task], waits: &[usize]) -> Fault {
    const MOST_SHOWN: usize = 20;
    let waiting = |task: &usize| waits[*task] > 0;
    let (mut path, mut seen) = (Vec::new(), HashSet::new());
    let mut task = (0..tasks.len()).find(waiting).expect("some task waits");
    while seen.insert(task) {
        path.push(task);
        task = tasks[task].parents.iter().copied().find(waiting).expect("it waits for one");
    }
    let round = path.into_iter().rev().take_while(|&other| other != task);
    let names = [task].into_iter().chain(round).chain([task]).map(|it| tasks[it].name.clone());
    let mut names: Vec<_> = names.collect();
    if names.len() > MOST_SHOWN {
        names.splice(MOST_SHOWN - 2..names.len() - 1, ["...".into()]);
    }
    Fault::Cycle(names)
}
