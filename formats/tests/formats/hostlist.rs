use std::collections::BTreeSet;

use eridis_formats::hostlist::{expand, fold};

use crate::assert_refused;

#[test]
fn expands_in_the_order_written() {
    for (hostlist, names) in [
        ("login", "login"),
        ("n[8-10,3]", "n8 n9 n10 n3"),
        ("gpu[08-10].lab, login", "gpu08.lab gpu09.lab gpu10.lab login"),
        ("r[1-2]n[1, 3] x", "r1n1 r1n3 r2n1 r2n3 x"),
    ] {
        assert_eq!(expand(hostlist).unwrap().join(" "), names);
    }
}

#[test]
fn refuses_what_is_not_a_list_of_names() {
    for (hostlist, cause) in [
        ("n[1-1000000000]", "more than 1000000 names"),
        ("a[0-999999999999]b[0-999999999999]", "more than 1000000 names"),
        ("a[1-600000],b[1-600000]", "more than 1000000 names"),
        ("n[4-1]", "write 1-4"),
        ("n[1-4", "closing ]"),
        ("n1-4]", "stray ']'"),
        ("n[a-c]", "write numbers"),
        ("n[]", "write numbers"),
        ("n;reboot", "stray ';'"),
        ("-rf", "starts with a sign"),
        (" , ", "names no node"),
        (&"n".repeat(129), "128 characters"),
    ] {
        assert_refused(expand(hostlist), &[cause]);
    }
}

#[test]
fn folds_runs_and_keeps_padding() {
    for (names, folded) in [
        ("n9 n1 n2 n3 n4 n2", "n[1-4,9]"),
        ("n9 n10 n11", "n[9-11]"),
        ("g09 g10 login n7", "g[09-10],login,n7"),
        ("n n1 n02", "n,n[1,02]"),
        ("a1.lab a2.lab", "a[1-2].lab"),
    ] {
        assert_eq!(fold(names.split(' ')), folded);
    }
}

#[test]
fn folding_loses_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut name = || {
            let prefix = random.choice(["n", "r1n", ""]).unwrap();
            let suffix = random.choice(["", "", "-ib"]).unwrap();
            let (number, width) = (random.choice([0, 7, 97]).unwrap(), random.usize(0..4));
            format!("{prefix}{:0width$}{suffix}", number + random.u32(0..5))
        };
        let names: BTreeSet<_> = (0..60).map(|_| name()).collect();
        let mut back = expand(&fold(names.iter().map(String::as_str))).unwrap();
        back.sort();
        assert_eq!(back, Vec::from_iter(names));
    }
}
