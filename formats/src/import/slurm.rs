//! The nodes and partitions of a slurm.conf.

use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::path::Path;

use eridis_engine::Amount;

use super::hosts::Hosts;
use super::{Host, MOST_MIB};
use crate::error::quoted;
use crate::input::Input;
use crate::{FileError, Invalid, hostlist};

const MOST_INCLUDES: usize = 200;
/// What Slurm calls a megabyte.
const MIB: u64 = 1 << 20;

/// The `Key=Value` pairs of a line, with keys in lower case.
#[derive(Clone, Default)]
struct Pairs(HashMap<String, String>);

#[derive(Default)]
struct Configuration {
    node_defaults: Pairs,
    partition_defaults: Pairs,
    nodes: BTreeMap<String, Host>,
    /// These are settled last, as they may name nodes that come later.
    partitions: Vec<(String, Vec<String>)>,
    node_sets: HashMap<String, (Vec<String>, Option<String>)>,
    includes: usize,
}

pub(super) fn recognises(head: &str) -> bool {
    let starts = ["nodename=", "partitionname=", "clustername=", "slurmctldhost="];
    head.lines().any(|line| {
        let line = line.replace([' ', '\t'], "").to_lowercase();
        starts.iter().any(|start| line.starts_with(start))
    })
}

pub(super) fn read(input: Input, path: &Path, hosts: &mut Hosts) -> Result<(), FileError> {
    let origin = input.origin.0.clone();
    let mut configuration = Configuration::default();
    configuration.read(input, path, hosts)?;
    configuration.label_partitions();
    let added = configuration.nodes.into_iter().try_for_each(|(name, host)| hosts.add(name, host));
    added.map_err(|cause| FileError::new(&origin, None, cause))
}

impl Configuration {
    fn read(&mut self, input: Input, path: &Path, hosts: &mut Hosts) -> Result<(), FileError> {
        let Input { origin, text, .. } = input;
        let (mut whole, mut first_line) = (String::new(), 0);
        // The empty line ends a last line that asks to be continued.
        for (line, number) in text.split(b'\n').chain([Ok(Vec::new())]).zip(1..) {
            let line = line.map_err(|error| origin.error(error))?;
            if whole.is_empty() {
                first_line = number;
            }
            let line = String::from_utf8_lossy(&line).replace("\\#", "_");
            whole += line.split('#').next().unwrap_or_default().trim_end();
            if whole.ends_with('\\') {
                whole.pop();
                continue;
            }
            let line = std::mem::take(&mut whole);
            let here = |cause| origin.error_at(first_line, cause);
            match line.trim().split_once(char::is_whitespace) {
                Some((word, file)) if word.eq_ignore_ascii_case("include") => {
                    let included = path.with_file_name("").join(file.trim());
                    let input = self.open_included(&included).map_err(here)?;
                    self.read(input, &included, hosts)?;
                }
                _ => self.take(&line, hosts).map_err(here)?,
            }
        }
        Ok(())
    }

    fn open_included(&mut self, path: &Path) -> Result<Input, Invalid> {
        self.includes += 1;
        if self.includes > MOST_INCLUDES {
            let most = MOST_INCLUDES;
            return Err(Invalid(format!(
                "over {most} files are included; does one include itself?"
            )));
        }
        Input::open(path, MOST_MIB).map_err(|error| {
            Invalid(format!("cannot include {error}; put it there, or remove this line"))
        })
    }

    fn take(&mut self, line: &str, hosts: &mut Hosts) -> Result<(), Invalid> {
        let Some((key, _)) = line.split_once('=') else { return Ok(()) };
        let key = key.trim().to_lowercase();
        let read = || Pairs::parse(line).map(|pairs| (pairs.0[&key].clone(), pairs));
        let is_default = |name: &str| name.eq_ignore_ascii_case("default");
        match key.as_str() {
            "nodename" => match read()? {
                (name, pairs) if is_default(&name) => self.node_defaults.0.extend(pairs.0),
                (names, pairs) => self.add_nodes(&names, &pairs.or(&self.node_defaults), hosts)?,
            },
            "partitionname" => match read()? {
                (name, pairs) if is_default(&name) => self.partition_defaults.0.extend(pairs.0),
                (name, pairs) => {
                    self.partitions.push((name, pairs.or(&self.partition_defaults).names("nodes")?))
                }
            },
            "nodeset" => {
                let (name, pairs) = read()?;
                let feature = pairs.get("feature").map(String::from);
                self.node_sets.insert(name, (pairs.names("nodes")?, feature));
            }
            "clustername" => hosts.site_name = Some(read()?.0),
            "suspendexcnodes" if line.contains(':') => {
                hosts.note("SuspendExcNodes is left out; set never_off or warm_spares".into());
            }
            "suspendexcnodes" => hosts.never_off.extend(read()?.1.names(&key)?),
            _ if line.to_lowercase().contains("cputot=") => return Err(not_a_configuration()),
            _ if Pairs::OF_A_NODE.contains(&key.as_str()) => {
                let remedy = "end the line before it with \\";
                return Err(Invalid(format!(
                    "{} belongs to no node; {remedy}",
                    quoted(line.trim())
                )));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_nodes(&mut self, list: &str, pairs: &Pairs, hosts: &mut Hosts) -> Result<(), Invalid> {
        let names = hostlist::expand(list)?;
        if pairs.get("cputot").is_some() {
            return Err(not_a_configuration());
        } else if self.nodes.len() + names.len() > hostlist::MOST_NAMES {
            return Err(Invalid(format!("a site may have at most {} nodes", hostlist::MOST_NAMES)));
        } else if pairs.get("state").is_some_and(|state| state.eq_ignore_ascii_case("future")) {
            hosts.note(format!("{} is left out, as its state is FUTURE", quoted(list)));
            return Ok(());
        } else if pairs.number("threadspercore")? > Some(1) {
            hosts.note("cores are physical cores, where Slurm may count each thread".into());
        }
        let host = pairs.host()?;
        let key = if pairs.get("nodeaddr").is_some() { "nodeaddr" } else { "nodehostname" };
        let addresses = match pairs.get(key) {
            Some(ipv6) if ipv6.contains(':') => ipv6.split(',').map(String::from).collect(),
            _ => pairs.names(key)?,
        };
        if addresses.len() > 1 && addresses.len() < names.len() {
            let (addresses, names) = (addresses.len(), names.len());
            return Err(Invalid(format!(
                "{names} nodes have {addresses} addresses; give one each"
            )));
        }
        for (index, name) in names.into_iter().enumerate() {
            let address = addresses.get(index).or(addresses.first()).cloned();
            if self.nodes.insert(name.clone(), Host { address, ..host.clone() }).is_some() {
                return Err(Invalid(format!("the node {name} is listed twice; remove one")));
            }
        }
        Ok(())
    }

    fn label_partitions(&mut self) {
        for (partition, members) in &self.partitions {
            let sets = members.iter().filter_map(|member| self.node_sets.get(member));
            let features: Vec<_> = sets.clone().filter_map(|set| set.1.as_ref()).collect();
            let all = members.iter().any(|member| member.eq_ignore_ascii_case("all"));
            // A node may be in several partitions, so each is a label of its own.
            let join = |host: &mut Host| host.label(&format!("partition/{partition}"), "true");
            for name in members.iter().chain(sets.flat_map(|set| &set.0)) {
                self.nodes.get_mut(name).map(join);
            }
            if all || !features.is_empty() {
                let has_feature =
                    |host: &Host| features.iter().any(|&key| host.labels.contains_key(key));
                self.nodes.values_mut().filter(|host| all || has_feature(host)).for_each(join);
            }
        }
    }
}

fn not_a_configuration() -> Invalid {
    Invalid("this is what `scontrol show nodes` prints; give slurm.conf itself".into())
}

impl Pairs {
    const OF_A_NODE: [&str; 8] = [
        "cpus",
        "sockets",
        "corespersocket",
        "threadspercore",
        "realmemory",
        "tmpdisk",
        "gres",
        "feature",
    ];

    fn parse(line: &str) -> Result<Self, Invalid> {
        let mut pairs = HashMap::new();
        let mut rest = line.trim();
        while !rest.is_empty() {
            let pair = rest.split_once('=').map(|(key, after)| (key.trim(), after.trim_start()));
            let (key, after) = pair
                .filter(|(key, _)| !key.contains(char::is_whitespace))
                .ok_or_else(|| Invalid(format!("write Key=Value in place of {}", quoted(rest))))?;
            let (value, after) = match after.strip_prefix('"') {
                Some(opened) => opened
                    .split_once('"')
                    .ok_or_else(|| Invalid(format!("{} lacks its closing quote", quoted(key))))?,
                None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
            };
            let key = match key.to_lowercase().as_str() {
                "procs" => "cpus".into(),
                "features" => "feature".into(),
                key => key.to_owned(),
            };
            pairs.insert(key, value.into());
            rest = after.trim_start();
        }
        Ok(Self(pairs))
    }

    fn or(self, defaults: &Self) -> Self {
        Self(defaults.0.clone().into_iter().chain(self.0).collect())
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn items(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).into_iter().flat_map(|list| list.split(','))
    }

    fn names(&self, key: &str) -> Result<Vec<String>, Invalid> {
        self.get(key).map_or(Ok(Vec::new()), hostlist::expand)
    }

    fn number(&self, key: &str) -> Result<Option<u32>, Invalid> {
        let invalid = |value| Invalid(format!("{key} is {}; give a whole number", quoted(value)));
        self.get(key).map(|value| value.parse().map_err(|_| invalid(value))).transpose()
    }

    fn host(&self) -> Result<Host, Invalid> {
        let size = |key| Ok(u64::from(self.number(key)?.unwrap_or(0)) * MIB);
        let (memory, disk) = (size("realmemory")?, size("tmpdisk")?);
        let capacity = Amount { cores: self.cores()?, gpus: 0, memory, disk };
        let mut host = Host { capacity, ..Host::default() };
        for resource in self.items("gres") {
            add_gpus(resource, &mut host)?;
        }
        self.items("feature").for_each(|feature| host.label(feature, "true"));
        Ok(host)
    }

    /// Physical cores. Slurm's `CPUs` may count either cores or threads, so the layout goes first.
    fn cores(&self) -> Result<u32, Invalid> {
        let boards = self.number("boards")?.unwrap_or(1);
        let on_boards = self.number("socketsperboard")?.map(|each| each.saturating_mul(boards));
        let sockets = on_boards.or(self.number("sockets")?);
        let threads = self.number("threadspercore")?.unwrap_or(1).max(1);
        Ok(match (sockets, self.number("corespersocket")?, self.number("cpus")?) {
            (None, _, Some(cpus)) | (_, None, Some(cpus)) => cpus.div_ceil(threads),
            (sockets, each, _) => sockets.unwrap_or(boards).saturating_mul(each.unwrap_or(1)),
        })
    }
}

/// Reads `gpu[:TYPE][:no_consume][:COUNT][(S:SOCKETS)]`, and passes over other resources.
fn add_gpus(resource: &str, host: &mut Host) -> Result<(), Invalid> {
    let mut parts = resource.split('(').next().unwrap_or_default().trim().split(':');
    if !parts.next().is_some_and(|name| name.eq_ignore_ascii_case("gpu")) {
        return Ok(());
    }
    let parts: Vec<_> = parts.filter(|part| !part.eq_ignore_ascii_case("no_consume")).collect();
    let (model, count) = match (parts.as_slice(), parts.last().map(|last| last.parse::<u32>())) {
        ([], _) => ("", 1),
        ([_], Some(Ok(count))) => ("", count),
        ([model], _) => (*model, 1),
        ([model, _], Some(Ok(count))) => (*model, count),
        _ => return Err(Invalid(format!("write {} like gpu:a100:4", quoted(resource)))),
    };
    host.capacity.gpus = host.capacity.gpus.saturating_add(count);
    host.label("gpu", model);
    Ok(())
}
