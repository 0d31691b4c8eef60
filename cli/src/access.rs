//! `eridis access`, which PAM and sshd call, and the agent's flags for access.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use eridis_formats::typed;
use eridis_sensor_agent::access::{Hooks, Settings, command, gate};
use serde_json::json;

use crate::output;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Access")]
pub struct Flags {
    /// Let only a booking's members in, run its command, and end its work with it. Needs root
    #[arg(long)]
    pub enforce_access: bool,
    /// Refuse, start and end nothing, and log what --enforce-access would do
    #[arg(long, requires = "enforce_access")]
    warn_only: bool,
    /// Run before a booking that names an --environment
    #[arg(long, value_name = "PROGRAM", requires = "enforce_access", value_parser = program)]
    pub deploy_hook: Option<PathBuf>,
    /// Run at a booking's start, before anybody is let in
    #[arg(long, value_name = "PROGRAM", requires = "enforce_access", value_parser = program)]
    pub start_hook: Option<PathBuf>,
    /// Run once everybody is out, before the node is handed on
    #[arg(long, value_name = "PROGRAM", requires = "enforce_access", value_parser = program)]
    pub end_hook: Option<PathBuf>,
    /// Stop a hook after this long. The deploy hook also gets its environment's time [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub hook_timeout: Option<Duration>,
    /// Report a hook as failed after this many attempts. It is then tried once a minute [default: 3]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub hook_attempts: Option<u32>,
}

impl Flags {
    pub fn settings(self, node: String) -> Option<Settings> {
        let hooks = Hooks {
            deploy: self.deploy_hook,
            start: self.start_hook,
            end: self.end_hook,
            timeout: self.hook_timeout.unwrap_or(Duration::from_mins(5)),
            attempts: self.hook_attempts.unwrap_or(3),
        };
        self.enforce_access.then_some(Settings { node, warn_only: self.warn_only, hooks })
    }
}

pub fn program(path: &str) -> anyhow::Result<PathBuf> {
    let runs = std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    ensure!(runs, "give the path of an executable file, without arguments");
    let path = std::path::absolute(path)?;
    ensure!(
        is_only_roots(&path) && is_only_roots(&path.canonicalize()?),
        "a hook runs as root; install it where only root can change it, such as /usr/local/bin"
    );
    Ok(path)
}

/// Whether nobody but root can change the file, or a folder above it.
fn is_only_roots(path: &Path) -> bool {
    path.ancestors()
        .all(|path| path.metadata().is_ok_and(|file| file.uid() == 0 && file.mode() & 0o022 == 0))
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let seconds = typed::duration(text)?.0;
    ensure!(seconds > 0, "a hook needs at least 1s");
    Ok(Duration::from_secs(seconds.unsigned_abs()))
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the lines to add to this node's PAM and sshd files
    #[command(after_help = "Example:\n  eridis access setup --admin-group sudo")]
    Setup {
        /// Its members are never refused, and their logins are never ended
        #[arg(long, value_name = "GROUP")]
        admin_group: String,
    },
    /// For PAM: succeed if the account may log in now
    #[command(after_help = "Example:\n  eridis access check eridis-genomics")]
    Check {
        #[arg(env = "PAM_USER")]
        account: String,
    },
    /// For PAM: move the calling process into the account's booking
    #[command(after_help = "Example:\n  session required pam_exec.so /usr/bin/eridis access enter")]
    Enter {
        #[arg(env = "PAM_USER")]
        account: String,
    },
    /// For sshd: print the keys that open the account now
    #[command(after_help = "Example:\n  eridis access keys eridis-genomics")]
    Keys { account: String },
    #[command(hide = true)]
    Supervise,
}

pub fn run(command: Command, json: bool) -> anyhow::Result<()> {
    let service = std::env::var("PAM_SERVICE").unwrap_or("login".into());
    match command {
        Command::Setup { admin_group } => setup(&admin_group, json),
        Command::Check { account } => {
            gate::check(&account, &service)?;
            // PAM shows the user whatever is printed.
            if json { output::emit(json, &json!({ "allowed": true }), String::new) } else { Ok(()) }
        }
        Command::Enter { account } => {
            let Some(notice) =
                gate::enter(&account, &service, std::os::unix::process::parent_id())?
            else {
                return Ok(());
            };
            output::emit(json, &notice, || notice.clone())
        }
        Command::Keys { account } => {
            let keys = gate::keys(&account)?;
            output::emit(json, &keys, || keys.join("\n"))
        }
        Command::Supervise => command::supervise(),
    }
}

fn setup(admin_group: &str, json: bool) -> anyhow::Result<()> {
    let is_word = |text: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || "/._-@+".contains(it))
    };
    ensure!(is_word(admin_group), "--admin-group needs the name of one group, without spaces");
    ensure!(
        gate::is_group(admin_group)?,
        "this node has no group {admin_group}, so its administrators would be refused; name \
         theirs, such as sudo or wheel"
    );
    let binary = std::env::current_exe().context("cannot find this program's own path")?;
    let only_roots = is_only_roots(&binary);
    let binary = binary.to_string_lossy();
    ensure!(
        only_roots && is_word(&binary),
        "PAM would run {binary} as root; install it where only root can change it, such as \
         /usr/local/bin, and run it from there"
    );
    if !gate::exists() {
        output::note(
            "Warning: no agent has yet run here with --enforce-access, so these lines would refuse \
             everyone but administrators. First start one with --enforce-access --warn-only.",
        );
    }
    let first_uid = gate::first_personal_uid();
    let stack = |stack: &str, options: &str, call: &str| {
        format!(
            "{stack} [success=2 default=ignore] pam_succeed_if.so quiet uid < {first_uid}\n\
             {stack} [success=1 default=ignore] pam_succeed_if.so quiet user ingroup {admin_group}\n\
             {stack} required pam_exec.so quiet stdout seteuid {options}{binary} access {call}\n"
        )
    };
    let account = stack("account", "", "check");
    let session = stack("session", "type=open_session ", "enter");
    let sshd = format!(
        "UsePAM yes\nAuthorizedKeysCommand {binary} access keys -- %u\n\
         AuthorizedKeysCommandUser nobody\n"
    );
    output::emit(json, &json!({ "account": account, "session": session, "sshd": sshd }), || {
        format!(
            "# Keep a root shell open until you have tried a login.\n\n\
             # 1. At the top of /etc/pam.d/common-account (on Red Hat: password-auth and \
             system-auth):\n{account}\n\
             # 2. In /etc/pam.d/sshd, login, cron and atd, right after the line that includes the \
             common\n\
             # session stack. Never after a pam_env line with user_readenv=1, through which users \
             could\n\
             # set the variables of a program that runs as root:\n{session}\n\
             # 3. At the top of /etc/ssh/sshd_config. Then reload sshd:\n{sshd}"
        )
    })
}
