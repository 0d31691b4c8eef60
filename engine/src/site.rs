//! A site as its operator describes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Amount, Profile, Seconds};

pub type Labels = BTreeMap<String, String>;

/// Readers of site files check the values: names are unique, profiles exist, nodes have at least
/// one core, powers rise with load, and no length is negative or above [`Seconds::CENTURY`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub name: String,
    /// An IANA name, such as `Europe/Paris`.
    pub timezone: String,
    pub policy: Policy,
    /// How long an offer stands.
    pub hold: Seconds,
    pub limits: Limits,
    pub profiles: BTreeMap<String, Profile>,
    pub groups: Vec<NodeGroup>,
}

impl Default for Site {
    fn default() -> Self {
        Self {
            name: "eridis".into(),
            timezone: "UTC".into(),
            policy: Policy::Green,
            hold: Seconds::MINUTE * 2,
            limits: Limits::default(),
            profiles: BTreeMap::new(),
            groups: Vec::new(),
        }
    }
}

/// How starts are chosen and when idle nodes sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Policy {
    /// The least-energy start. An idle node sleeps at once, unless a booking is too near.
    Green,
    /// The ERIDIS paper: the earliest least-energy start, and its five-gap predictor.
    Paper,
    /// The earliest start. A node sleeps once it has been idle this long.
    Timer { idle_timeout: Seconds },
    /// The earliest start. No node sleeps.
    AlwaysOn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// How far ahead a booking may end. The only limit that also binds operators.
    pub horizon: Seconds,
    pub max_duration: Option<Seconds>,
    /// At any one instant. A slice counts as a node.
    pub max_nodes: Option<u32>,
    /// Offers that one user may leave unanswered.
    pub max_holds: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { horizon: Seconds::DAY * 400, max_duration: None, max_nodes: None, max_holds: 10 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeGroup {
    pub names: Vec<String>,
    pub profile: String,
    pub capacity: Amount,
    pub labels: Labels,
    /// Without a driver, the nodes are never switched and are planned as always on.
    pub power: Option<PowerDriver>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum PowerDriver {
    Simulated,
}
