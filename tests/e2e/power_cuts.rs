//! Power cuts under load. The data is on a loop-mounted image, and what a cut leaves is a copy of
//! the image, made while it is still mounted: the page cache is lost, and only synced writes stay.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use crate::crash::{site, survive};
use crate::harness::{Background, eventually, run, text};
use crate::lab::{Lab, directory_with, serve};
use crate::namespaces::in_own;

/// ext4 is not to write anything by itself while the image is copied.
const MOUNT: &str = "mount -o loop,commit=3600 disk.img data";

fn shell(directory: &Path, script: &str) {
    run(Command::new("sh").args(["-ec", script]).current_dir(directory)).text();
}

fn start(directory: &Path) -> (Background, String) {
    let mut manager = Background::start(serve(directory, "127.0.0.1:0").stderr(Stdio::piped()));
    match manager.json() {
        Some(started) => (manager, text(&started["address"]).into()),
        None => panic!("{}", std::io::read_to_string(manager.0.stderr.take().unwrap()).unwrap()),
    }
}

/// `after_start` may start something that lasts until the next cut.
#[tokio::main(flavor = "current_thread")]
async fn cut_power(times: i64, after_start: fn(&Lab) -> Option<Background>) {
    let directory = directory_with(&site());
    let format = "mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0 disk.img 96M";
    shell(directory.path(), &format!("{format}; mkdir data; {MOUNT}"));
    let (manager, address) = start(directory.path());
    let token = fs::read_to_string(directory.path().join("data/admin.token")).unwrap();
    let mut lab = Lab { manager, address, token: token.trim().into(), directory };
    let _mounted = Mounted(lab.directory.path().join("data"));
    let mut beside = after_start(&lab);
    survive(&mut lab, times, |lab| {
        drop(beside.take());
        let cut = "cp --sparse=always disk.img left.img; umount data; mv left.img disk.img";
        shell(lab.directory.path(), &format!("{cut}; {MOUNT}"));
        (lab.manager, lab.address) = start(lab.directory.path());
        beside = after_start(lab);
    })
    .await;
}

/// Unmounts, so that the directory can be removed.
struct Mounted(std::path::PathBuf);

impl Drop for Mounted {
    fn drop(&mut self) {
        run(Command::new("umount").arg("--lazy").arg(&self.0));
    }
}

#[test]
#[ignore = "needs root, loop devices and mkfs.ext4"]
fn power_cuts_lose_nothing() {
    if in_own("--mount") {
        cut_power(env::var("ERIDIS_POWER_CUTS").map_or(4, |it| it.parse().unwrap()), |_| None);
    }
}

/// Has each `fdatasync` of the manager succeed without being made. sled still flushes.
fn skip_syncs(lab: &Lab) -> Option<Background> {
    let manager = lab.manager.0.id().to_string();
    let options = "-f -qq -o /dev/null -e trace=fdatasync -e inject=fdatasync:retval=0 -p";
    let tracer = Background::start(Command::new("strace").args(options.split(' ')).arg(&manager));
    eventually(|| {
        let mut threads = fs::read_dir(format!("/proc/{manager}/task")).unwrap().flatten();
        let status = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("status"));
        threads.all(|it| status(it).is_ok_and(|it| !it.contains("TracerPid:\t0\n"))).then_some(())
    });
    Some(tracer)
}

#[test]
#[ignore = "needs root, loop devices, mkfs.ext4 and strace"]
fn a_skipped_sync_is_caught() {
    if in_own("--mount") {
        let caught = thread::spawn(|| cut_power(20, skip_syncs)).join().expect_err("it is caught");
        let said = caught.downcast_ref::<String>().unwrap();
        assert!(said.contains(", and is ") || said.contains("is damaged"), "{said}");
    }
}
