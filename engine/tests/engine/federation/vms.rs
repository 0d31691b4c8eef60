//! VMs overflow like any other request.

use eridis_engine::vm::*;
use eridis_engine::*;

use super::scenarios::federation;
use crate::lab::{HOUR, at};
use crate::vms::{order, units};

#[test]
fn peers_take_the_vms_for_which_there_is_no_room_here() {
    let spread = |spread, count| VmOrder { spread, ..order(count, "medium") };
    let debian = VmOrder { image: Some("debian".into()), ..order(10, "medium") };
    // Each site has four hosts. One takes two medium VMs here and at b, and four at c.
    for (rule, asked, own, borrowed) in [
        ("room here", order(8, "medium"), 8, None),
        ("the remainder, on one host", order(11, "medium"), 8, Some(("c", 3, 1))),
        ("larger than any host here", order(1, "xlarge"), 0, Some(("c", 1, 1))),
        ("together", spread(Spread::Together, 3), 0, Some(("c", 3, 1))),
        ("apart", spread(Spread::Apart, 6), 4, Some(("c", 2, 2))),
        ("only b has the image", debian, 8, Some(("b", 2, 1))),
    ] {
        let mut world = federation(|number, site| {
            site.groups[0].capacity = units([if number == 2 { 8 } else { 4 }, 64, 99]);
            if number < 2 {
                site.vms.images.insert("debian".into(), "/debian.qcow2".into());
            }
        });
        let terms = world.hosts[0].state.site().vms.terms(asked, at(1, HOUR, HOUR)).unwrap();
        let booked = world.book(0, terms);
        let parts =
            booked.placement.borrowed().map(|it| (&*it.site, it.holding.count, it.node_count()));
        assert_eq!(
            (booked.vms().count(), Vec::from_iter(parts)),
            (own, Vec::from_iter(borrowed)),
            "{rule}"
        );
        world.change(0, booked.id, Change::Cancel);
        assert_eq!(world.live(), [0; 3], "{rule}");
    }
}
