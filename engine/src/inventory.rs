//! The site's nodes, numbered and sorted into classes.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::sleep::SleepRule;
use crate::{Amount, Labels, NodeGroup, NodeId, NodeSet, Profile, Refusal, Seconds, Site};

/// Nodes that the planner cannot tell apart, labels aside.
#[derive(Clone, Debug)]
pub struct Class {
    pub profile: Profile,
    pub capacity: Amount,
    /// What slices may take together. It is the capacity, unless VMs overcommit its cores.
    pub room: Amount,
    pub nodes: NodeSet,
    /// `None` if these nodes never sleep.
    pub(crate) sleep: Option<SleepRule>,
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    site: Site,
    /// Profiles that were measured, in force over the site's own of the same name.
    measured: BTreeMap<String, Profile>,
    /// Every name that the site has ever had, by [`NodeId`].
    names: Vec<String>,
    ids: HashMap<String, NodeId>,
    /// The group and class of each node that the site has now.
    places: Vec<Option<(usize, usize)>>,
    classes: Vec<Class>,
    all: NodeSet,
    vm_hosts: NodeSet,
    slurm_nodes: NodeSet,
    caps: Vec<crate::Capped>,
    labelled: HashMap<(String, String), NodeSet>,
    pub(crate) rulebook: crate::rules::Rulebook,
    /// How long the wake rate takes to let every node begin its boot.
    pub(crate) longest_wake_queue: Seconds,
    /// The most that a boot is ever brought forward: for that queue, and for time to spare.
    pub(crate) longest_wake_lead: Seconds,
}

impl Inventory {
    /// Numbers the nodes of `site`, keeping the numbers in `names`.
    pub(crate) fn new(
        site: Site,
        mut names: Vec<String>,
        measured: BTreeMap<String, Profile>,
        cannot_suspend: &NodeSet,
    ) -> Self {
        let mut ids: HashMap<_, _> = names.iter().cloned().zip((0..).map(NodeId)).collect();
        let mut places = vec![None; names.len()];
        let mut classes = Vec::new();
        let mut class_numbers = HashMap::new();
        let mut members: Vec<Vec<NodeId>> = Vec::new();
        let mut labelled: HashMap<_, Vec<NodeId>> = HashMap::new();
        let longest_wake_queue = longest_wake_queue(&site);
        let drivers = site.groups.iter().filter_map(|group| group.power.as_ref());
        let most_early = drivers.map(|driver| driver.wake_early).max().unwrap_or_default();
        let longest_wake_lead = longest_wake_queue + most_early;
        let never_off: HashSet<_> = site.power.never_off.iter().collect();
        let named_hosts: Option<HashSet<_>> = site.vms.hosts.as_ref().map(|it| it.iter().collect());
        let mut vm_hosts = Vec::new();
        for (group_number, group) in site.groups.iter().enumerate() {
            let profile = measured.get(&group.profile).unwrap_or(&site.profiles[&group.profile]);
            let [rule, off_only] = [true, false].map(|may_suspend| {
                let driver = group.power.as_ref()?;
                SleepRule::new(site.policy, profile, driver, longest_wake_lead, may_suspend)
            });
            for name in &group.names {
                let is_barred = ids.get(name).is_some_and(|&node| cannot_suspend.contains(node));
                let sleep =
                    if is_barred { off_only } else { rule }.filter(|_| !never_off.contains(name));
                let is_host = named_hosts.as_ref().is_none_or(|hosts| hosts.contains(name));
                let percent = if is_host { site.vms.vcpus_per_core_percent } else { 100 };
                let room = Amount { cores: group.capacity.cores * percent / 100, ..group.capacity };
                let class = *class_numbers
                    .entry((profile, group.capacity, room, sleep))
                    .or_insert_with(|| {
                        let (profile, capacity) = (profile.clone(), group.capacity);
                        let nodes = NodeSet::default();
                        classes.push(Class { profile, capacity, room, nodes, sleep });
                        members.push(Vec::new());
                        classes.len() - 1
                    });
                let node = *ids.entry(name.clone()).or_insert_with(|| {
                    names.push(name.clone());
                    places.push(None);
                    NodeId(names.len() as u32 - 1)
                });
                places[node.index()] = Some((group_number, class));
                members[class].push(node);
                vm_hosts.extend(is_host.then_some(node));
                for (key, value) in &group.labels {
                    labelled.entry((key, value)).or_default().push(node);
                }
            }
        }
        for (class, members) in classes.iter_mut().zip(members) {
            class.nodes = members.into_iter().collect();
        }
        let labelled = labelled
            .into_iter()
            .map(|((key, value), nodes)| ((key.clone(), value.clone()), NodeSet::from_iter(nodes)))
            .collect();
        let all = classes.iter().map(|class| &class.nodes).collect();

        let shared = site.slurm.iter().flat_map(|slurm| &slurm.nodes);
        let slurm_nodes = shared.filter_map(|name| ids.get(name).copied()).collect();

        let inventory = Self {
            slurm_nodes,
            caps: Vec::new(),
            rulebook: crate::rules::Rulebook::new(&site, &ids),
            site,
            measured,
            names,
            ids,
            places,
            classes,
            all,
            vm_hosts: vm_hosts.into_iter().collect(),
            labelled,
            longest_wake_queue,
            longest_wake_lead,
        };
        Self { caps: inventory.group_caps(), ..inventory }
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    /// The nodes that the site has now.
    pub fn nodes(&self) -> &NodeSet {
        &self.all
    }

    /// Those that Slurm schedules too.
    pub fn slurm_nodes(&self) -> &NodeSet {
        &self.slurm_nodes
    }

    pub fn caps(&self) -> &[crate::Capped] {
        &self.caps
    }

    /// Those that the site lets VMs use.
    pub fn vm_hosts(&self) -> &NodeSet {
        &self.vm_hosts
    }

    /// The profile in force: the measured one if there is one, else the site's.
    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.measured.get(name).or_else(|| self.site.profiles.get(name))
    }

    pub fn classes(&self) -> &[Class] {
        &self.classes
    }

    /// Also names nodes that have left the site.
    pub fn name(&self, node: NodeId) -> &str {
        &self.names[node.index()]
    }

    /// Also finds nodes that have left the site.
    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub fn names<'a>(&'a self, nodes: &'a NodeSet) -> impl Iterator<Item = &'a str> {
        nodes.iter().map(|node| self.name(node))
    }

    /// `None` for a node that has left the site.
    pub fn group(&self, node: NodeId) -> Option<&NodeGroup> {
        self.place(node).map(|(group, _)| &self.site.groups[group])
    }

    /// `None` for a node that has left the site.
    pub fn class(&self, node: NodeId) -> Option<&Class> {
        self.place(node).map(|(_, class)| &self.classes[class])
    }

    pub fn resolve<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<NodeSet, Refusal> {
        let find = |name: &str| {
            let node = self.ids.get(name).copied().filter(|&node| self.all.contains(node));
            node.ok_or_else(|| Refusal::UnknownNode {
                name: name.into(),
                nearest: nearest(name, self.names(&self.all)),
            })
        };
        names.into_iter().map(find).collect()
    }

    /// The nodes that carry every one of `labels`.
    pub fn with_labels(&self, labels: &Labels) -> Result<NodeSet, Refusal> {
        labels.iter().try_fold(self.all.clone(), |nodes, (key, value)| {
            match self.labelled.get(&(key.clone(), value.clone())) {
                Some(labelled) => Ok(nodes.intersection(labelled)),
                None => {
                    let label = format!("{key}={value}");
                    let known = self.labelled.keys().map(|(key, value)| format!("{key}={value}"));
                    Err(Refusal::UnknownLabel { nearest: nearest(&label, known), label })
                }
            }
        })
    }

    /// Every value that a node has for the label `key`, in order.
    pub(crate) fn values_of(&self, key: &str) -> Result<Vec<&str>, Refusal> {
        let of_key = self.labelled.keys().filter(|(known, _)| known == key);
        let mut values: Vec<_> = of_key.map(|(_, value)| value.as_str()).collect();
        if values.is_empty() {
            let nearest = nearest(key, self.labelled.keys().map(|(key, _)| key));
            return Err(Refusal::UnknownLabel { label: key.into(), nearest });
        }
        values.sort_unstable();
        Ok(values)
    }

    pub(crate) fn all_names(&self) -> &[String] {
        &self.names
    }

    /// Each class that has some of `nodes`, with its number and those nodes.
    pub(crate) fn split<'a, 'b>(
        &'a self,
        nodes: &'b NodeSet,
    ) -> impl Iterator<Item = (usize, &'a Class, NodeSet)> + use<'a, 'b> {
        self.classes.iter().enumerate().filter_map(|(number, class)| {
            let members = class.nodes.intersection(nodes);
            (!members.is_empty()).then_some((number, class, members))
        })
    }

    fn place(&self, node: NodeId) -> Option<(usize, usize)> {
        self.places.get(node.index()).copied().flatten()
    }
}

fn longest_wake_queue(site: &Site) -> Seconds {
    let driven = site.groups.iter().filter(|group| group.power.is_some());
    let count: u32 = driven.map(|group| group.names.len() as u32).sum();
    Seconds::MINUTE * site.power.wake_rate.map_or(0, |rate| count.div_ceil(rate))
}

/// The known text that `typed` is probably a slip for.
fn nearest<T: AsRef<str>>(typed: &str, known: impl Iterator<Item = T>) -> Option<String> {
    // Bounds the work that one mistyped name costs the writer.
    const LONGEST: usize = 64;
    const MOST_COMPARED: usize = 20_000;
    if typed.len() > LONGEST {
        return None;
    }
    let typed = typed.to_lowercase();
    known
        .take(MOST_COMPARED)
        .map(|text| (strsim::levenshtein(&typed, text.as_ref()), text.as_ref().to_owned()))
        .filter(|(distance, _)| *distance <= 2)
        .min()
        .map(|(_, text)| text)
}
