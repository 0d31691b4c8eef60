//! `eridis bench rules`: the same requests at a plain site, and at one with every kind of rule.

use std::cell::RefCell;
use std::io::{self, Write};
use std::time::Instant;

use clap::value_parser;
use eridis_proto::v1::AddUserRequest;
use futures::future::try_join_all;
use itertools::Itertools;
use serde::Serialize;

use super::private::{Private, site_file, with_managers};
use super::{MOST_NODES, Report, drain_as, request_mix};
use crate::output;

/// The sites take turns of this many requests, so that they meet the same noise.
const TURN: usize = 100;

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "\
Three private managers get the requests of `eridis bench`: a plain one, one with every kind of rule,
and one that also asks a hook. Each project there owns one more node, and the users take turns.

Example:
  eridis bench rules --users 1000 --projects 100")]
pub struct Args {
    #[command(flatten)]
    load: super::Args,
    /// Users, each with a token of their own
    #[arg(long, value_name = "N", default_value_t = 1_000)]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    users: u32,
    /// Projects, among which the users are spread
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000))]
    projects: u32,
}

#[derive(Serialize)]
struct Rate {
    site: &'static str,
    accepted: usize,
    accepted_per_s: f64,
    /// Of the plain site's rate.
    share: f64,
    refusals: std::collections::BTreeMap<String, usize>,
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<()> {
    anyhow::ensure!(args.projects <= args.users, "each project needs a user; give more --users");
    let program = std::env::current_exe()?;
    let hook = format!("{} bench hook", shlex::try_quote(&program.to_string_lossy())?);
    let ruled = ruled_site(&args);
    let hooked = format!("{ruled}hook = {}\n", serde_json::to_string(&hook)?);
    let sites = vec![site_file(args.load.nodes), ruled, hooked];
    let measured = with_managers(sites, async |managers| measure(managers, &args).await).await?;
    let rate = |(report, seconds): &(Report, f64)| report.accepted as f64 / seconds;
    let rates = ["plain", "every rule", "every rule and a hook"].into_iter().zip(&measured);
    let rates = rates.map(|(site, one)| Rate {
        site,
        accepted: one.0.accepted,
        accepted_per_s: rate(one).round(),
        share: (rate(one) / rate(&measured[0]) * 100.0).round() / 100.0,
        refusals: one.0.refusals.clone(),
    });
    let rates = rates.collect_vec();
    output::emit(json, &rates, || {
        let rows = rates.iter().map(|it| {
            let accepted = format!("{} of {}", it.accepted, args.load.reservations);
            [
                it.site.into(),
                accepted,
                it.accepted_per_s.to_string(),
                format!("{:.0}%", it.share * 100.0),
            ]
        });
        output::table(["SITE", "ACCEPTED", "PER SECOND", "OF PLAIN"], rows)
    })
}

/// The hook of the third site.
pub fn allow_all() -> anyhow::Result<()> {
    Ok(io::stdin().lines().try_for_each(|line| line.and_then(|_| writeln!(io::stdout(), "ok")))?)
}

fn ruled_site(&Args { load, users, projects }: &Args) -> String {
    let tables = (0..projects).map(|number| {
        let mut members = (number..users).step_by(projects as usize).map(|user| format!("u{user}"));
        let (members, node) = (members.join(","), load.nodes + number + 1);
        format!("[projects.p{number}]\nmembers = \"{members}\"\nleads = \"u{number}\"\nnodes = \"n{node}\"\n")
    });
    let nodes = site_file(load.nodes + projects);
    format!("{nodes}gpus = 1\n{}{}", tables.collect::<String>(), include_str!("rules.toml"))
}

/// For each manager, its report and the seconds that it took.
async fn measure(managers: &[Private], args: &Args) -> anyhow::Result<Vec<(Report, f64)>> {
    let mut sides = Vec::new();
    for (number, manager) in managers.iter().enumerate() {
        let clients = try_join_all((0..args.load.clients).map(|_| manager.connect())).await?;
        let mut tokens = Vec::from_iter((number == 0).then(|| manager.token.clone()));
        for user in (0..args.users).filter(|_| number > 0) {
            let request = AddUserRequest { name: format!("u{user}"), ..<_>::default() };
            tokens.push(clients[0].users().add_user(request).await?.into_inner().token);
        }
        sides.push((clients, tokens, Report::default(), 0.0));
    }
    let requests = request_mix(args.load.seed, MOST_NODES).take(args.load.reservations as usize);
    for turn in requests.enumerate().collect_vec().chunks(TURN.max(args.load.clients as usize * 10))
    {
        for (clients, tokens, report, seconds) in &mut sides {
            let sent = turn
                .iter()
                .map(|(number, it)| (Some(tokens[number % tokens.len()].clone()), it.clone()));
            let (queue, began) = (RefCell::new(sent), Instant::now());
            let replies =
                try_join_all(clients.iter().map(|client| drain_as(client, &queue))).await?;
            *seconds += began.elapsed().as_secs_f64();
            report.add_stage(began.elapsed(), replies.into_iter().flatten().collect());
        }
    }
    Ok(sides.into_iter().map(|(.., report, seconds)| (report, seconds)).collect())
}
