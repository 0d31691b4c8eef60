//! Bad input gets an error that names its cause, and changes nothing.

use serde_json::json;

use crate::harness::{eridis, run};
use crate::lab::{Lab, SITE, directory_with, serve};

#[test]
fn a_bad_request_stores_nothing() {
    let lab = Lab::start();
    for (line, reason) in [
        ("reserve --nodes 1 --for 1h --at 2020-01-01T09:00:00Z --yes", "in the past"),
        ("reserve --nodes 1 --for 1h --by 2020-01-01T09:00:00Z --hold", "in the past"),
        ("reserve --nodes 1 --for 1h --at 9999-01-01T09:00:00Z --yes", "horizon"),
        ("reserve --nodes 1 --for 90y --yes", "horizon"),
        ("reserve --nodes 0 --for 1h --yes", "at least one node"),
        ("reserve --cores 0 --for 1h --yes", "at least one core"),
        ("reserve --nodes 1 --for 0s --yes", "1 second"),
        ("reserve --nodes 7 --for 1h --yes", "too many nodes"),
        ("reserve --nodes 4294967295 --for 1h --hold", "too many nodes"),
        ("reserve --cores 17 --for 1h --yes", "17 cores"),
        ("reserve --on n[1-1000000000] --for 1h --yes", "more than"),
        ("reserve --on n[1-2 --for 1h --yes", "closing ]"),
        ("reserve --on gpu3 --for 1h --yes", "gpu3"),
        ("reserve --nodes 1 --label gpu=a10 --for 1h --yes", "gpu=a100"),
        ("reserve --nodes 1 --label k\x1b=a --label k\x1b=b --for 1h --yes", "gives k  two values"),
        ("reserve --nodes 1 --for 3h --after +1h --by +2h --yes", "shorter than"),
        ("show 99", "no reservation 99"),
        ("cancel abc", "abc"),
        ("wait 99", "no reservation 99"),
        ("agenda --on n[1-1000000000]", "more than"),
        ("agenda --from 2020-01-01T09:00:00Z", "no past"),
        ("user add a/b", "user name"),
    ] {
        let outcome = lab.run(line);
        outcome.fails(1, reason);
        assert_eq!(outcome.stdout, "", "{line}");
    }
    assert_eq!(lab.json("list"), json!([]));
}

#[test]
fn a_mistyped_site_key_is_named_before_anything_is_stored() {
    let directory = directory_with(&SITE.replace("cores = 8", "corse = 8"));
    let outcome = run(&mut serve(directory.path(), "127.0.0.1:0"));
    for part in ["site.toml", "17", "corse"] {
        outcome.fails(1, part);
    }
    assert!(!directory.path().join("data").exists());
}

#[test]
fn a_client_says_why_it_cannot_get_in() {
    let mut lab = Lab::start();
    run(lab.command("list").env("ERIDIS_TOKEN", "guess")).fails(1, "token");
    run(lab.command("list").env("ERIDIS_TOKEN", "")).fails(1, "ERIDIS_TOKEN is empty");
    run(lab.command("list").env("ERIDIS_URL", "no port")).fails(1, "HOST:PORT");
    let mut without_token = eridis("list");
    without_token.env("ERIDIS_URL", &lab.address).env("HOME", lab.directory.path());
    run(&mut without_token).fails(1, "set ERIDIS_TOKEN");
    lab.manager.stop(rustix::process::Signal::TERM);
    lab.run("list").fails(1, &lab.address);
}
