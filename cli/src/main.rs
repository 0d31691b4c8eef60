//! The `eridis` command: arguments in, tables or JSON out.

mod output;
mod replay;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Book shared machines ahead, and let them sleep in between.
#[derive(Parser)]
#[command(name = "eridis", version, max_term_width = 100)]
struct Cli {
    /// Print one JSON value instead of text
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Replay a log of jobs, and see what Eridis would have saved
    Replay(replay::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(eridis completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    let outcome = match command {
        Command::Replay(args) => replay::run(args, json),
        Command::Completions { shell } => completions(shell, json),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn completions(shell: clap_complete::Shell, json: bool) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "eridis", &mut script);
    let script = String::from_utf8(script)?;
    output::emit(json, &script, || script.clone())
}
