//! A booking's command. A supervisor, which outlives the agent, runs it and records how it went.
//!
//! Each has a folder. That it exists says that the command was started, and the supervisor holds
//! a lock on the file `job` in it for as long as it lives.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use eridis_proto::v1::CommandOutcome;
use serde::{Deserialize, Serialize};

use super::booking::Booking;
use super::cgroups::Cgroups;
use super::machine::Account;
use super::task::Task;
use super::{program, state};

const COMMANDS: &str = "commands";
/// Of the output, this many bytes are kept from the beginning, and as many from the end.
const KEPT: usize = 128 << 10;
/// For the last output. What the command left in the background may keep the pipe open for good.
const DRAIN: Duration = Duration::from_secs(2);
/// So that a report stays small after a long outage.
const AT_ONCE: usize = 4;
const NEVER_STARTED: i32 = 127;
const SIGNALLED: i32 = 128;
const KILLED: i32 = SIGNALLED + 9;

#[derive(Serialize, Deserialize)]
struct Job {
    booking: String,
    account: Account,
    command: Vec<String>,
    variables: Vec<(String, String)>,
    task: Option<Task>,
}

/// Held while a folder is being filled, when it would look like that of a command that was cut off.
static STARTING: Mutex<()> = Mutex::new(());

pub(crate) enum Course {
    NotStarted,
    Running,
    Ended(CommandOutcome),
}

fn folder(booking: &str) -> PathBuf {
    state::path(COMMANDS).join(booking)
}

/// `None` if the command has had its turn.
fn new_folder(booking: &Booking) -> Result<Option<PathBuf>> {
    let folder = folder(&booking.id);
    if folder.exists() {
        return Ok(None);
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    // The outcome of a task goes with its files, and its grant is listed until then.
    if booking.task.is_some() {
        File::create(folder.join("stored"))?;
    }
    Ok(Some(folder))
}

fn record_status(booking: &str, status: i32) -> Result<()> {
    state::write(&format!("{COMMANDS}/{booking}/status"), state::PRIVATE, &status)
}

pub(super) fn give_up(booking: &Booking, reason: &str) -> Result<()> {
    let _starting = STARTING.lock();
    let Some(folder) = new_folder(booking)? else { return Ok(()) };
    fs::write(folder.join("output"), format!("eridis: the command did not start: {reason}\n"))?;
    record_status(&booking.id, NEVER_STARTED)
}

pub(super) fn start_once(booking: &Booking, account: &Account, node: &str) -> Result<()> {
    let _starting = STARTING.lock();
    let Some(folder) = new_folder(booking)? else { return Ok(()) };
    let job = Job {
        booking: booking.id.clone(),
        account: account.clone(),
        command: booking.command.clone(),
        variables: booking.variables(node),
        task: booking.task.clone(),
    };
    let started = (|| {
        let mut file = File::create_new(folder.join("job"))?;
        file.lock()?;
        file.write_all(&serde_json::to_vec(&job)?)?;
        file.rewind()?;
        // Even a power cut must not make it run twice.
        File::open(state::path(COMMANDS))?.sync_all()?;
        let mut supervisor = program::isolated("/proc/self/exe");
        supervisor.arg0("eridis").args(["access", "supervise"]).stdin(file).process_group(0);
        supervisor.stdout(std::process::Stdio::null()).spawn()
    })();
    match started {
        Ok(mut supervisor) => drop(std::thread::spawn(move || supervisor.wait())),
        Err(cause) => return fs::remove_dir_all(folder).and(Err(cause)).map_err(Into::into),
    }
    Ok(())
}

/// See [`super::Machine::outcomes`].
pub(super) fn outcomes(stored: &[String], known: &[&str]) -> Result<Vec<CommandOutcome>> {
    let mut outcomes = Vec::new();
    for entry in fs::read_dir(state::path(COMMANDS)).into_iter().flatten() {
        let (folder, id) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let reservation_id = id.to_string_lossy().into_owned();
        // The manager need not go on naming it.
        let receipt = folder.join("stored");
        if stored.contains(&reservation_id) && !receipt.exists() {
            File::create(&receipt)?;
        }
        if !receipt.exists() {
            outcomes.extend(
                (outcomes.len() < AT_ONCE).then(|| outcome(&folder, reservation_id)).flatten(),
            );
        } else if !known.contains(&reservation_id.as_str()) {
            fs::remove_dir_all(folder)?;
        }
    }
    Ok(outcomes)
}

pub(crate) fn course(booking: &str) -> Course {
    let (_starting, folder) = (STARTING.lock(), folder(booking));
    match folder.exists() {
        true => outcome(&folder, booking.into()).map_or(Course::Running, Course::Ended),
        false => Course::NotStarted,
    }
}

/// Until the command ends, this is only the beginning.
pub(crate) fn output(booking: &str) -> Vec<u8> {
    fs::read(folder(booking).join("output")).unwrap_or_default()
}

fn outcome(folder: &Path, reservation_id: String) -> Option<CommandOutcome> {
    if File::open(folder.join("job")).is_ok_and(|job| job.try_lock().is_err()) {
        return None;
    }
    let mut output = fs::read(folder.join("output")).unwrap_or_default();
    let status = fs::read_to_string(folder.join("status")).ok().and_then(|text| text.parse().ok());
    if status.is_none() {
        output.extend(b"\neridis: the command was cut off, as by a restart of the node\n");
    }
    Some(CommandOutcome { reservation_id, exit_status: status.unwrap_or(KILLED), output })
}

/// The life of a supervisor, whose standard input is the job.
pub fn supervise() -> Result<()> {
    let job: Job = serde_json::from_reader(io::stdin()).context("only the agent calls this")?;
    let folder = folder(&job.booking);
    let mut output = File::create(folder.join("output"))?;
    let status = match job.task.as_ref().map_or_else(
        || run(&job, &job.command, None, &output),
        |task| run_task(&job, task, &output),
    ) {
        Ok(status) => status,
        Err(error) => writeln!(output, "eridis: {error:#}").map(|()| NEVER_STARTED)?,
    };
    output.sync_all()?;
    record_status(&job.booking, status)
}

fn run_task(job: &Job, task: &Task, mut output: &File) -> Result<i32> {
    Cgroups::find().enter_supervisors(std::process::id())?;
    let work = task.stage(&job.booking, &job.account)?;
    let command = task.command((&job.command, &job.variables), &work, &job.account)?;
    let status = run(job, &command, Some(&work), output)?;
    if status == 0
        && let Err(error) = task.collect(&work, &job.account)
    {
        writeln!(output, "eridis: {error:#}")?;
    }
    // What is left goes with the rest of the run's files.
    let _ = fs::remove_dir_all(work);
    Ok(status)
}

/// In `directory`, or else at home.
fn run(job: &Job, command: &[String], directory: Option<&Path>, mut output: &File) -> Result<i32> {
    let Account { name, uid, gid, home, shell } = &job.account;
    let (cgroups, supervisor) = (Cgroups::find(), std::process::id());
    // The command is born where its parent is.
    cgroups.enter(&job.booking, *uid, supervisor)?;
    let (mut reader, writer) = io::pipe()?;
    // Only the user can enter a home on a file server that does not trust root.
    let enter_home = if directory.is_some() { "" } else { "cd || cd /;" };
    let script = format!(r#"PATH=/usr/local/bin:/usr/bin:/bin; {enter_home} exec "$@""#);
    let mut child = program::isolated("setpriv")
        .args([format!("--reuid={uid}"), format!("--regid={gid}")])
        .args(["--init-groups", "setsid", "/bin/sh", "-c", &script, "eridis"])
        .current_dir(directory.unwrap_or(Path::new("/")))
        .args(command)
        .envs([("USER", name), ("LOGNAME", name), ("HOME", home), ("SHELL", shell)])
        .envs(job.variables.iter().cloned())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .context("cannot run setpriv")?;
    cgroups.enter_supervisors(supervisor)?;

    let tail = Arc::new(Mutex::new(Tail::default()));
    let (mut head, mut rest) = (output.try_clone()?, SharedTail(tail.clone()));
    let (finished, drained) = mpsc::channel();
    std::thread::spawn(move || {
        // On a full disk the command goes on all the same.
        let _ = io::copy(&mut reader.by_ref().take(KEPT as u64), &mut head);
        finished.send(io::copy(&mut reader, &mut rest))
    });
    let status = child.wait()?;
    let _ = drained.recv_timeout(DRAIN);
    let Tail { bytes, dropped } = &mut *tail.lock().unwrap_or_else(PoisonError::into_inner);
    if *dropped > 0 {
        writeln!(output, "\neridis: {dropped} bytes are left out here")?;
    }
    output.write_all(bytes.make_contiguous())?;
    Ok(status.code().or(status.signal().map(|signal| SIGNALLED + signal)).unwrap_or(KILLED))
}

#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    dropped: usize,
}

struct SharedTail(Arc<Mutex<Tail>>);

impl Write for SharedTail {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        let Tail { bytes, dropped } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        bytes.extend(more);
        *dropped += bytes.drain(..bytes.len().saturating_sub(KEPT)).len();
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
