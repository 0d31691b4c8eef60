//! A uniform site, sized from a trace.

use eridis_engine::{Amount, Labels, NodeGroup, Site};
use eridis_formats::hostlist::MOST_NAMES;
use eridis_formats::site::{GENERIC_PROFILE, MOST_CORES, generic_profile};
use eridis_formats::trace::{Job, Trace};

use crate::Error;
use crate::words::counted;
use crate::workload::ran;

/// The site, and a sentence that describes it.
pub(crate) fn assume(trace: &Trace) -> Result<(Site, String), Error> {
    let jobs = || trace.jobs.iter().filter(|job| ran(job));
    let cores = match (trace.cores, trace.nodes) {
        (Some(cores), Some(nodes)) => Some(cores / nodes),
        _ => jobs().filter(|job| job.nodes > 0).map(|job| job.cores.div_ceil(job.nodes)).max(),
    };
    let cores = cores.unwrap_or(1).max(1);
    let (nodes, source) = match trace.cores.map(|all| all.div_ceil(cores)).or(trace.nodes) {
        Some(nodes) => (u64::from(nodes), "as the trace shows"),
        None => (peak(jobs(), cores), "enough for the trace's busiest moment"),
    };
    if nodes > MOST_NAMES as u64 || cores > MOST_CORES {
        return Err(Error::SiteTooLarge { origin: trace.origin.clone() });
    }
    let profile = generic_profile();
    let sentence = format!(
        "No --site was given, so the site has {} of {}, {source}. Each is a generic server: {} W \
         off, {} W idle, {} W at full load, {} to boot.",
        counted(nodes, "node"),
        counted(cores.into(), "core"),
        profile.off.watts(),
        profile.idle.watts(),
        profile.full.watts(),
        profile.boot.length,
    );
    let group = NodeGroup {
        address: None,
        sockets: None,
        io_rate: None,
        names: (1..=nodes).map(|number| format!("n{number}")).collect(),
        profile: GENERIC_PROFILE.into(),
        capacity: Amount { cores, ..Amount::default() },
        labels: Labels::new(),
        power: None,
    };
    let profiles = [(GENERIC_PROFILE.into(), profile)].into();
    Ok((Site { profiles, groups: vec![group], ..Site::default() }, sentence))
}

/// The most nodes that the log has in use at once.
fn peak<'a>(jobs: impl Iterator<Item = &'a Job>, cores: u32) -> u64 {
    let changes = jobs.flat_map(|job| {
        let nodes = i64::from(job.nodes.max(job.cores.div_ceil(cores)));
        let start = job.submit + job.wait;
        [(start, nodes), (start + job.duration, -nodes)]
    });
    let mut changes: Vec<_> = changes.collect();
    changes.sort_unstable();
    let (_, peak) = changes
        .iter()
        .fold((0, 0), |(used, peak), (_, change)| (used + change, i64::max(peak, used + change)));
    peak.unsigned_abs()
}
