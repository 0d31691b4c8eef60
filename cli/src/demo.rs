//! `eridis demo`: a manager on a built-in site, with users and bookings, gone when it stops.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use eridis_engine::Seconds;
use eridis_formats::site;
use eridis_manager::{Options, SystemClock};
use eridis_proto::v1::reserve_request::Size;
use eridis_proto::v1::{AddUserRequest, Amount, ReserveRequest, Role};
use serde_json::json;

use crate::{client, output, serve, signals, times};

const SITE: &str = include_str!("../../config/demo.toml");

/// Each works on its own, and in a pasted block: only the last one asks a question.
const TO_TRY: [&str; 7] = [
    "nodes",
    "reserve --nodes 2 --for 2m --yes",
    "reserve --nodes 4 --label kind=cpu --for 3h --by +1d --yes",
    "list",
    "agenda",
    "explain 4",
    "reserve --cores 8 --gpus 1 --for 1h --at +6h",
];

pub async fn run(json: bool) -> anyhow::Result<()> {
    let stop = signals::stop_or_hang_up()?;
    serve::log_to_stderr("warn");
    let directory = tempfile::Builder::new().prefix("eridis-demo-").tempdir()?;
    let options = Options {
        site: Some(site::parse(SITE, "the demo site")?),
        data: directory.path().into(),
        listen: "127.0.0.1:0".into(),
        certificate: None,
        retention: <_>::default(),
        clock: Arc::new(SystemClock::default()),
    };
    serve::manage(options, stop, async |manager| {
        let (address, token) =
            (manager.address().to_string(), client::admin_token(directory.path())?);
        populate(&address, &token).await?;
        introduce(json, &address, &token)?;
        std::future::pending().await
    })
    .await
}

fn introduce(json: bool, address: &str, token: &str) -> anyhow::Result<()> {
    let program = std::env::current_exe()?;
    let quoted = |part: Option<&std::ffi::OsStr>| {
        let part = part.and_then(|part| part.to_str()).context("the program's path is not text")?;
        anyhow::Ok(shlex::try_quote(part)?.into_owned())
    };
    let folder = quoted(program.parent().map(|folder| folder.as_os_str()))?;
    let name = quoted(program.file_name())?;
    let mut commands = vec![
        format!("export ERIDIS_URL={address}"),
        format!("export ERIDIS_TOKEN={token}"),
        format!("export PATH={folder}:\"$PATH\""),
    ];
    commands.extend(TO_TRY.map(|arguments| format!("{name} {arguments}")));
    let value = json!({ "address": address, "token": token, "commands": commands });
    output::emit(json, &value, || {
        format!(
            "A demo site of simulated nodes is running, with a few users and bookings.\n\
             Paste these lines into a second terminal:\n\n  {}\n\n\
             Ctrl-C stops the demo and deletes its data.",
            commands.join("\n  ")
        )
    })
}

/// Adds the users and their bookings through the API, as anyone would.
async fn populate(address: &str, admin_token: &str) -> anyhow::Result<()> {
    let hour = times::now().0 / Seconds::HOUR.0 * Seconds::HOUR.0;
    let in_hours = |hours: i64| Some(eridis_proto::timestamp(hour + hours * Seconds::HOUR.0));
    let booking = |size, hours: i64| ReserveRequest {
        size: Some(size),
        duration: Some(eridis_proto::duration(hours * Seconds::HOUR.0)),
        confirm: true,
        ..ReserveRequest::default()
    };
    let named = |hostlist: &str| Size::Hostlist(hostlist.into());
    let two_gpus = Size::Slice(Amount { cores: 16, gpus: 2, ..Amount::default() });
    let bookings = [
        ("genomics", booking(named("cpu[01-04]"), 3)),
        ("vision", booking(two_gpus, 5)),
        ("climate", ReserveRequest { at: in_hours(6), ..booking(named("cpu[05-12]"), 6) }),
        (
            "genomics",
            ReserveRequest { after: in_hours(8), by: in_hours(20), ..booking(Size::Nodes(6), 4) },
        ),
        ("vision", ReserveRequest { at: in_hours(10), ..booking(named("gpu[2-4]"), 9) }),
        ("climate", ReserveRequest { at: in_hours(18), ..booking(named("old[1-3]"), 3) }),
    ];
    let mut users = eridis_proto::connect(address, admin_token).await?.users();
    let mut connections = HashMap::new();
    for (name, request) in bookings {
        if !connections.contains_key(name) {
            let added =
                users.add_user(AddUserRequest { name: name.into(), role: Role::User.into() });
            let token = added.await?.into_inner().token;
            connections.insert(name, eridis_proto::connect(address, &token).await?);
        }
        connections[name].reservations().reserve(request).await?;
    }
    Ok(())
}
