//! The hosts and VMs on which load traces are replayed.

use eridis_engine::{Amount, Load, Millijoules, Milliwatts, Profile, Seconds, Site, Transition};

const MEGABYTE: u64 = 1_000_000;
const HOSTS: usize = 800;
const HOST_MEGABYTES: u64 = 4096;
/// The MIPS of HP's ML110 G4 and G5, and their watts at each tenth of that.
const MODELS: [(f64, [f64; 11]); 2] = [
    (3720.0, [86.0, 89.4, 92.6, 96.0, 99.5, 102.0, 106.0, 108.0, 112.0, 114.0, 117.0]),
    (5320.0, [93.7, 97.0, 101.0, 105.0, 110.0, 116.0, 121.0, 125.0, 129.0, 133.0, 135.0]),
];
/// MIPS and megabytes, each for a quarter of the VMs.
const VM_TYPES: [(f64, u64); 4] = [(2500.0, 870), (2000.0, 1740), (1000.0, 1740), (500.0, 613)];

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub cpu: f64,
    pub memory: u64,
}

pub(super) struct Setup {
    pub hosts: Vec<(Size, Profile)>,
    pub vms: Vec<Size>,
}

impl Setup {
    /// That of Beloglazov and Buyya (2012).
    pub fn published(vms: usize) -> Self {
        let models = MODELS
            .map(|(cpu, watts)| (Size { cpu, memory: HOST_MEGABYTES * MEGABYTE }, profile(watts)));
        let size = |number: usize| {
            let (cpu, megabytes) = VM_TYPES[number / vms.div_ceil(VM_TYPES.len())];
            Size { cpu, memory: megabytes * MEGABYTE }
        };
        Self {
            hosts: models.into_iter().cycle().take(HOSTS).collect(),
            vms: (0..vms).map(size).collect(),
        }
    }

    /// Each VM has one of the site's cores.
    pub fn on(site: &Site, vms: usize) -> Self {
        let hosts = site.groups.iter().flat_map(|group| {
            let Amount { cores, memory, .. } = group.capacity;
            // A node whose memory is not stated is limited by its cores.
            let size =
                Size { cpu: cores.into(), memory: if memory == 0 { u64::MAX } else { memory } };
            group.names.iter().map(move |_| (size, site.profiles[&group.profile].clone()))
        });
        let vms = Self::published(vms).vms.into_iter().map(|size| Size { cpu: 1.0, ..size });
        Self { hosts: hosts.collect(), vms: vms.collect() }
    }

    /// The host of each VM before any load is known: the thriftiest with room for all of it.
    /// Fails with the first VM that has none.
    pub fn first_placement(&self) -> Result<Vec<usize>, usize> {
        let mut rooms: Vec<_> = self.hosts.iter().map(|host| host.0).enumerate().collect();
        let thrift = |host: usize| self.hosts[host].0.cpu / self.hosts[host].1.full.watts();
        rooms.sort_by(|one, other| thrift(other.0).total_cmp(&thrift(one.0)));
        let place = |(number, vm): (usize, &Size)| -> Result<usize, usize> {
            let fits = |room: &Size| vm.cpu <= room.cpu && vm.memory <= room.memory;
            let (host, room) = rooms.iter_mut().find(|(_, room)| fits(room)).ok_or(number)?;
            *room = Size { cpu: room.cpu - vm.cpu, memory: room.memory - vm.memory };
            Ok(*host)
        };
        self.vms.iter().enumerate().map(place).collect()
    }
}

fn profile(watts: [f64; 11]) -> Profile {
    let power = watts.map(Milliwatts::from_watts);
    let free = Transition { length: Seconds::ZERO, energy: Millijoules::ZERO };
    Profile {
        off: Milliwatts::ZERO,
        idle: power[0],
        full: power[10],
        curve: (1..10).map(|it| (Load(Load::FULL.0 / 10 * it), power[it as usize])).collect(),
        boot: free,
        shutdown: free,
        suspend: None,
        vm: <_>::default(),
    }
}
