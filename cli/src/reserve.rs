//! `eridis reserve`: the request, the offer and the answer.

use std::collections::HashMap;
use std::io::{self, Write};

use anyhow::{Context, bail, ensure};
use clap::ArgGroup;
use clap::builder::PossibleValuesParser;
use eridis_engine::{Seconds, Time};
use eridis_formats::{hostlist, site, typed};
use eridis_proto::errors;
use eridis_proto::v1::reserve_request::Size;
use eridis_proto::v1::{
    Alternative, AlternativeKind, Amount, CounterOffer, Objective, Reservation, ReservationState,
    ReserveRequest,
};
use tonic::Status;

use crate::change::Change;
use crate::client::{Client, is_interruption, retrying};
use crate::{bandwidth, change, output, reservation, signals, times};

/// How far the earliest start may have slipped, while the user read, and still be the one chosen.
const SAME_START: Seconds = Seconds::MINUTE;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("size").required(true).multiple(true)))]
#[command(after_help = "\
At a terminal, the offer is shown and you are asked. Elsewhere, as with --hold, it is held.

Examples:
  eridis reserve --nodes 4 --for 2h
  eridis reserve --on 'gpu[01-02]' --for 6h --at 'tomorrow 09:00' --yes
  eridis reserve --nodes 8 --label gpu=a100 --for 6h --by +3d --movable
  eridis reserve --nodes 2 --for 4h --by +2d --objective carbon
  eridis reserve --nodes 1 --for 10h --by 'friday 18:00' --pieces-of 1h
  eridis reserve --nodes 4-8 --same rack --for 3h
  eridis reserve --nodes 12 --for 2h --at 'monday 09:00' --every week --times 10
  eridis reserve --vms 3 --flavor small --apart --for 8h
  eridis reserve --cores 8 --memory 32GiB --gpus 1 --for 1h30m --hold
  eridis reserve --nodes 1 --for 6h --by +2d --with genomics --yes -- ./train --epochs 9")]
pub struct Args {
    /// Book this many whole nodes, or as many as are free of a range such as 4-8
    #[arg(long, group = "size", value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = typed::node_range)]
    nodes: Option<(u32, Option<u32>)>,
    /// Book exactly these whole nodes, such as 'n[1-4,9]' or 'n1,n[1-2]@lyon'
    #[arg(long, group = "size", conflicts_with = "nodes", value_name = "HOSTLIST", value_parser = named_nodes)]
    on: Option<String>,
    /// Book this many cores of one node
    #[arg(long, group = "size", conflicts_with_all = ["nodes", "on"], value_name = "N")]
    cores: Option<u32>,
    /// With --cores: this much of the node's memory, such as 16GiB
    #[arg(long, conflicts_with_all = ["nodes", "on"], value_name = "SIZE")]
    #[arg(value_parser = typed::size)]
    memory: Option<u64>,
    /// With --cores: this many of the node's GPUs
    #[arg(long, conflicts_with_all = ["nodes", "on"], value_name = "N")]
    gpus: Option<u32>,
    #[command(flatten)]
    vms: crate::vm::WithVms,
    /// Choose only from these nodes
    #[arg(long, conflicts_with = "on", value_name = "HOSTLIST", value_parser = named_nodes)]
    among: Option<String>,
    /// Choose only nodes with this label; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Keep the nodes to one value of this label, such as rack or switch
    #[arg(long, value_name = "LABEL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    same: Option<String>,
    /// Use only this site, which may be a peer or your own; may be repeated
    #[arg(long = "site", conflicts_with_all = ["on", "among"], value_name = "SITE", value_delimiter = ',')]
    sites: Vec<String>,
    /// Keep all of the nodes at one site
    #[arg(long)]
    single_site: bool,
    /// How long, such as 90s, 1h30m or 2d
    #[arg(long = "for", value_name = "DURATION", value_parser = typed::duration)]
    #[arg(allow_hyphen_values = true)]
    duration: Seconds,
    #[command(flatten)]
    start: Start,
    #[command(flatten)]
    recurring: crate::series::Recurring,
    /// Take only what is free, and give way to firm bookings
    #[arg(long)]
    best_effort: bool,
    /// If it does not fit, join the waiting list, and be offered a slot when one frees
    #[arg(long)]
    wait: bool,
    /// For operators: book for this user
    #[arg(long, value_name = "USER", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    owner: Option<String>,
    /// A few words on what it is for, which everyone may read
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Let the start move, within these terms, after the booking is confirmed
    #[arg(long)]
    movable: bool,
    /// Let it run in pieces of at least this length, in the best hours, and give way to urgent work
    #[arg(long, requires = "by", conflicts_with_all = ["cores", "at"], value_name = "DURATION")]
    #[arg(value_parser = typed::duration)]
    pieces_of: Option<Seconds>,
    /// What the start and the nodes should minimise [default: the site's]
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(site::OBJECTIVES))]
    objective: Option<String>,
    /// Let whole nodes run slower if that saves, and the booking last up to this much longer, such as 25%
    #[arg(long, value_name = "PERCENT", value_parser = typed::slowdown, allow_hyphen_values = true)]
    slowdown: Option<u32>,
    /// Let this user log in too; may be repeated
    #[arg(long = "with", value_name = "USER", value_delimiter = ',')]
    team: Vec<String>,
    /// Deploy one of the site's environments before the start
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    environment: Option<String>,
    #[command(flatten)]
    bandwidth: bandwidth::WithNodes,
    #[command(flatten)]
    pub answering: Answering,
    /// Run this as you on the first node, and end the booking when it ends. See `eridis output`
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct Start {
    /// Start exactly then: 'tomorrow 09:00', '2027-03-01 14:00', +2h or RFC 3339
    #[arg(long, conflicts_with_all = ["after", "by"], value_name = "TIME")]
    #[arg(value_parser = times::parse, allow_hyphen_values = true)]
    at: Option<Time>,
    /// Start no sooner than this
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    after: Option<Time>,
    /// End no later than this, and let the site choose the start
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    by: Option<Time>,
}

impl Start {
    pub fn into_request(self) -> ReserveRequest {
        let [at, after, by] = [self.at, self.after, self.by].map(|time| time.map(times::to_api));
        ReserveRequest { at, after, by, ..<_>::default() }
    }
}

#[derive(clap::Args, Default)]
pub struct Answering {
    /// Count it against this project of yours [default: your first, by name]
    #[arg(long, value_name = "NAME")]
    pub project: Option<String>,
    /// Make the command safe to repeat: the same id gives the same reservation
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Accept an offer that meets the terms; print a counter-offer and exit 1
    #[arg(long, short)]
    pub yes: bool,
    /// Stop at the offer, which is held for `eridis confirm` or `eridis decline`
    #[arg(long, conflicts_with = "yes")]
    hold: bool,
}

pub fn label(text: &str) -> anyhow::Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write KEY=VALUE, such as gpu=a100")?;
    Ok((key.into(), value.into()))
}

pub fn labels(given: Vec<(String, String)>) -> anyhow::Result<HashMap<String, String>> {
    let mut labels = HashMap::new();
    for (key, value) in given {
        let other = labels.insert(key.clone(), value.clone());
        ensure!(
            other.is_none_or(|other| other == value),
            "--label gives {key} two values, and a node has one; name the nodes with --among"
        );
    }
    Ok(labels)
}

/// The API takes an empty hostlist to mean every node, which an unset variable must not.
pub fn named_nodes(text: &str) -> anyhow::Result<String> {
    ensure!(!text.trim().is_empty(), "name at least one node");
    Ok(text.into())
}

pub async fn run(client: &Client, mut args: Args) -> anyhow::Result<()> {
    let answering = std::mem::take(&mut args.answering);
    book(client, args.into_request()?, answering).await
}

/// Asks for an offer, answers it and prints the outcome.
pub async fn book(
    client: &Client,
    terms: ReserveRequest,
    answering: Answering,
) -> anyhow::Result<()> {
    let (project, request_id) =
        (answering.project.clone().unwrap_or_default(), answering.request_id());
    let request = ReserveRequest { project, request_id, confirm: answering.yes, ..terms };
    let offer = send(client, &request).await?;
    answering.conclude(client, request, offer).await
}

impl Answering {
    pub fn request_id(&self) -> String {
        self.request_id.clone().unwrap_or_else(new_request_id)
    }

    /// Answers the offer that `request` got, and prints the outcome.
    pub async fn conclude(
        self,
        client: &Client,
        request: ReserveRequest,
        offer: Reservation,
    ) -> anyhow::Result<()> {
        let answered = match (self.yes, !self.hold && output::can_ask()) {
            (true, _) => booked(client, offer).await?,
            (_, true) => negotiate(client, request, offer).await?,
            _ => offer,
        };
        reservation::print(client.json, &answered)
    }
}

impl Args {
    fn into_request(self) -> anyhow::Result<ReserveRequest> {
        let slice = |cores| Amount {
            cores,
            gpus: self.gpus.unwrap_or(0),
            memory_bytes: self.memory.unwrap_or(0),
            disk_bytes: 0,
        };
        let slice = self.cores.map(slice).map(Size::Slice);
        let objective = self.objective.as_deref().and_then(Objective::from_word);
        let request = ReserveRequest {
            labels: labels(self.labels)?,
            size: (self.vms.into_request(self.cores, self.memory).map(Size::Vms))
                .or(slice)
                .or(self.nodes.map(|(least, _)| Size::Nodes(least)))
                .or(self.on.map(Size::Hostlist)),
            up_to_nodes: self.nodes.and_then(|(_, most)| most).unwrap_or(0),
            same: self.same.unwrap_or_default(),
            best_effort: self.best_effort,
            wait: self.wait,
            owner: self.owner.unwrap_or_default(),
            title: self.title.unwrap_or_default(),
            recurrence: self.recurring.into_request(),
            among: self.among.unwrap_or_default(),
            duration: Some(eridis_proto::duration(self.duration.0)),
            pieces_of: self.pieces_of.map(|least| eridis_proto::duration(least.0)),
            movable: self.movable,
            objective: objective.unwrap_or_default().into(),
            slowdown_percent: self.slowdown.unwrap_or(0),
            team: self.team,
            environment: self.environment.unwrap_or_default(),
            command: self.command,
            bandwidth: self.bandwidth.into_request(),
            sites: self.sites,
            single_site: self.single_site,
            ..self.start.into_request()
        };
        if let [line] = &request.command[..]
            && line.contains(char::is_whitespace)
        {
            output::note(format_args!(
                "No shell reads the command, so {line:?} is taken as the name of a program. For a \
                 line of shell, write -- sh -c '...'"
            ));
        }
        Ok(request)
    }
}

fn new_request_id() -> String {
    format!("{:x}-{:016x}", std::process::id(), fastrand::u64(..))
}

async fn send(client: &Client, request: &ReserveRequest) -> anyhow::Result<Reservation> {
    let mut api = client.connection.reservations();
    let reply = retrying(async || api.reserve(request.clone()).await).await;
    offer_in(client, request, reply.map(|reply| reply.reservation))
}

/// Prints the counter-offer of a refusal.
pub fn offer_in(
    client: &Client,
    request: &ReserveRequest,
    reply: Result<Option<Reservation>, Status>,
) -> anyhow::Result<Reservation> {
    match reply {
        Ok(offer) => Ok(offer.unwrap_or_default()),
        Err(status) if is_interruption(&status) => Err(status).context(format!(
            "it is not known whether this was booked; repeat it with --request-id {}",
            request.request_id
        )),
        Err(status) => {
            if let Some(offer) = errors::counter_offer(&status) {
                print_counter_offer(client.json, request, offer)?;
            }
            Err(status.into())
        }
    }
}

/// A repeated request id can answer `--yes` with an offer that was never accepted.
async fn booked(client: &Client, reply: Reservation) -> anyhow::Result<Reservation> {
    use ReservationState::{Cancelled, Declined, Expired, Offered};
    let id = &reply.id;
    match reply.state() {
        Offered if reply.counter_offer => {
            bail!("this request id holds the counter-offer {id}; confirm or decline that")
        }
        Offered => Ok(answer(client, &reply, Change::Confirm).await?),
        Declined | Expired => {
            bail!("this request id made the offer {id}, which is over; use a new id")
        }
        Cancelled => {
            reservation::print(client.json, &reply)?;
            bail!("this request id made reservation {id}, which was cancelled; use a new id")
        }
        _ => Ok(reply),
    }
}

fn print_counter_offer(
    json: bool,
    request: &ReserveRequest,
    CounterOffer { start, end, hostlist, node_count, estimate, path, borrowed, currency, pieces }: CounterOffer,
) -> anyhow::Result<()> {
    let mut nodes = if hostlist.is_empty() { Vec::new() } else { hostlist::expand(&hostlist)? };
    for part in borrowed.iter().filter(|part| !part.hostlist.is_empty()) {
        let at_site = format!("@{}", part.site);
        let names = hostlist::expand(&part.hostlist.replace(&at_site, ""))?;
        nodes.extend(names.into_iter().map(|name| name + &at_site));
    }
    // Some of the names would pass for all of them.
    if nodes.len() != node_count as usize {
        nodes.clear();
    }
    let slice = if let Some(Size::Slice(slice)) = request.size { Some(slice) } else { None };
    let offer = Reservation {
        start,
        end,
        nodes,
        slice,
        estimate,
        borrowed,
        currency,
        pieces,
        counter_offer: true,
        ..<_>::default()
    };
    let mut value = eridis_proto::json::of(&offer);
    value["state"] = "counter_offer".into();
    value["path"] = path.clone().into();
    output::emit(json, &value, || {
        let mut rows = reservation::placement(&offer);
        let lent = offer.borrowed.iter().filter(|part| part.node_count > 0);
        rows.extend(lent.map(|part| ("Borrowed", format!("{} at {}", part.node_count, part.site))));
        if offer.nodes.is_empty() && node_count > 0 {
            let why =
                if offer.borrowed.is_empty() { "too scattered to list" } else { "not listed" };
            rows.push(("Nodes", format!("{node_count} nodes, {why}")));
        }
        rows.extend((!path.is_empty()).then(|| ("Path", bandwidth::path(&path))));
        let placement = output::fields(rows);
        format!(
            "Counter-offer, not held:\n{placement}\n\nTo hold it, use --hold in place of --yes."
        )
    })
}

enum Answer {
    Yes,
    No,
    Instead(Alternative),
}

async fn negotiate(
    client: &Client,
    mut request: ReserveRequest,
    mut offer: Reservation,
) -> anyhow::Result<Reservation> {
    while offer.state() == ReservationState::Offered {
        let chosen = match ask(&offer).await? {
            Answer::Yes => return Ok(answer(client, &offer, Change::Confirm).await?),
            Answer::No => return Ok(answer(client, &offer, Change::Decline).await?),
            Answer::Instead(alternative) => alternative,
        };
        // The offer may hold the very nodes that the alternative needs.
        answer(client, &offer, Change::Decline).await?;
        request = starting_as(&chosen, request);
        offer = send(client, &request).await?;
        if times::from_api(offer.start) - times::from_api(chosen.start) <= SAME_START {
            return Ok(answer(client, &offer, Change::Confirm).await?);
        }
        output::note("That start is no longer possible. This is the nearest one.\n");
    }
    Ok(offer)
}

async fn answer(client: &Client, offer: &Reservation, with: Change) -> Result<Reservation, Status> {
    change::send(client, &offer.id, with).await
}

fn starting_as(chosen: &Alternative, request: ReserveRequest) -> ReserveRequest {
    let start = chosen.start.filter(|start| start.seconds > times::now().0);
    let earliest = chosen.kind() == AlternativeKind::Earliest;
    let (at, after) = if earliest { (None, start) } else { (start, None) };
    ReserveRequest { at, after, by: None, movable: false, request_id: new_request_id(), ..request }
}

async fn ask(offer: &Reservation) -> anyhow::Result<Answer> {
    let mut interrupted = std::pin::pin!(signals::stop_or_hang_up()?);
    output::note(format_args!("{}\n", reservation::with_alternatives(offer)));
    let what = match &offer.series {
        Some(series) => format!("these {} occurrences", series.count),
        None => if offer.counter_offer { "this counter-offer" } else { "it" }.into(),
    };
    let others = if offer.alternatives.is_empty() { "" } else { ", or the # of another start" };
    loop {
        write!(io::stderr(), "Book {what}? [y/N{others}] ")?;
        let line = tokio::select! {
            line = tokio::task::spawn_blocking(|| io::stdin().lines().next()) => line?,
            () = &mut interrupted => None,
        };
        output::note("");
        let line = line.and_then(Result::ok).unwrap_or_default().trim().to_lowercase();
        let numbered = line.parse().ok().and_then(|number: usize| number.checked_sub(1));
        match (line.as_str(), numbered.and_then(|index| offer.alternatives.get(index))) {
            ("y" | "yes", _) => return Ok(Answer::Yes),
            ("" | "n" | "no", _) => return Ok(Answer::No),
            (_, Some(&alternative)) => return Ok(Answer::Instead(alternative)),
            _ => {}
        }
    }
}
