//! Changes to the site and its profiles.

use crate::{Event, Interval, Inventory, NodeSet, Profile, Refusal, Site, State};

impl State {
    pub(super) fn apply_site(
        &self,
        now: crate::Time,
        site: Box<Site>,
    ) -> Result<Vec<Event>, Refusal> {
        if *site == *self.site() {
            return Ok(Vec::new());
        }
        self.check_links_kept(&site)?;
        self.check_names(&site.sharing)?;
        let next = Inventory::new(
            Site::clone(&site),
            self.inventory.all_names().to_vec(),
            Default::default(),
            &self.core.cannot_suspend,
        );
        let lost = self.inventory.nodes().iter().filter(|&node| {
            next.class(node).is_none_or(|class| {
                self.agenda.use_of(node, Interval::EVER).any(|(_, used)| !used.fits_in(class.room))
            })
        });
        let lost: NodeSet = lost.collect();
        let (reservations, nodes): (Vec<_>, Vec<_>) = (self.book.all())
            .map(|reservation| (reservation.id, reservation.nodes().intersection(&lost)))
            .filter(|(_, nodes)| !nodes.is_empty())
            .unzip();
        if reservations.is_empty() {
            self.check_caps(&site, now)?;
            return Ok(vec![Event::SiteApplied(site)]);
        }
        let nodes = self.inventory.names(&nodes.iter().collect()).map(String::from).collect();
        Err(Refusal::NodesBooked { nodes, reservations })
    }

    pub(super) fn set_profile(
        &self,
        name: String,
        profile: Option<Profile>,
    ) -> Result<Vec<Event>, Refusal> {
        if !self.site().profiles.contains_key(&name) {
            return Err(Refusal::UnknownProfile(name));
        }
        let is_new = self.core.measured_profiles.get(&name) != profile.as_ref();
        Ok(Vec::from_iter(is_new.then_some(Event::ProfileSet { name, profile })))
    }
}
