//! What a request can choose from, for forms and filters.

use std::collections::{BTreeMap, BTreeSet};

use eridis_engine::Site;
use eridis_proto::v1::{GetChoicesResponse, LabelChoice};
use itertools::Itertools;

/// A label with more values names nodes rather than kinds of them.
const MOST_VALUES: usize = 50;

pub fn of(site: &Site) -> GetChoicesResponse {
    let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, value) in site.groups.iter().flat_map(|group| &group.labels) {
        let values = labels.entry(key).or_default();
        if values.len() <= MOST_VALUES {
            values.insert(value);
        }
    }
    let labels = labels.into_iter().filter(|(_, values)| values.len() <= MOST_VALUES);
    let choice = |(key, values): (&String, BTreeSet<&String>)| LabelChoice {
        key: key.clone(),
        values: values.into_iter().cloned().collect(),
    };
    GetChoicesResponse {
        labels: labels.map(choice).collect(),
        environments: site.environments.keys().cloned().collect(),
        scaling: site.scaling && !site.levels.is_empty(),
        vms: Some(super::vm_views::choices(&site.vms)),
        routers: site
            .network
            .routers
            .iter()
            .map(|router| router.name.to_string())
            .sorted()
            .collect(),
    }
}
