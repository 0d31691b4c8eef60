use std::collections::BTreeSet;

use eridis_engine::{NodeId, NodeSet};

#[test]
fn ranges_behave_as_sets() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut random = || (0..40).filter(|_| rng.bool()).map(NodeId).collect::<BTreeSet<_>>();
        let (one, other) = (random(), random());
        let set = |nodes: &BTreeSet<NodeId>| nodes.iter().copied().collect::<NodeSet>();
        assert_eq!(set(&one).union(&set(&other)), set(&(&one | &other)));
        assert_eq!(set(&one).intersection(&set(&other)), set(&(&one & &other)));
        assert_eq!(set(&one).without(&set(&other)), set(&(&one - &other)));
        assert!(set(&one).lowest(7).iter().eq(one.iter().copied().take(7)));
        assert!((0..41).map(NodeId).all(|node| set(&one).contains(node) == one.contains(&node)));
    }
}
