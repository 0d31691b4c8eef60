use std::path::Path;

use eridis_engine::{Load, Milliwatts, Policy, PowerDriver, Seconds, Site};
use eridis_formats::site::{generic_profile, parse, read};

use crate::assert_refused;

const NODES: &str = "[[nodes]]\nnames = \"n[1-2]\"\n";

#[test]
fn the_example_site_loads() {
    let site = read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../config/lab.toml")).unwrap();
    let gpus = &site.groups[1];
    assert_eq!((gpus.names[3].as_str(), gpus.capacity.memory), ("gpu04", 512 << 30));
    assert_eq!(
        (gpus.labels["gpu"].as_str(), &gpus.power),
        ("a100", &Some(PowerDriver::simulated()))
    );
    assert_eq!(site.groups[2].power, None);
    assert_eq!(site.limits.max_duration, Some(Seconds::DAY * 7));
    assert_eq!(site.profiles["cpu"].power(Load(750_000)), Milliwatts(175_000));
}

#[test]
fn only_names_are_required() {
    let site = parse(&format!("\u{feff}{}", NODES.replace('\n', "\r\n")), "lab.toml").unwrap();
    assert_eq!(site.groups[0].capacity.cores, 1);
    assert_eq!(site.profiles[&site.groups[0].profile], generic_profile());
    let bare = Site { groups: Vec::new(), profiles: Default::default(), ..site };
    assert_eq!(bare, Site::default());
}

#[test]
fn a_partial_profile_is_scaled_from_the_generic_one() {
    let site = parse(&format!("[profiles.big]\nidle_watts = 950\n{NODES}"), "lab.toml").unwrap();
    let big = &site.profiles["big"];
    assert_eq!((big.full.watts(), big.boot.energy), (1900.0, generic_profile().boot.energy * 10));
}

#[test]
fn a_site_chooses_its_policy() {
    let text = format!("[power]\npolicy = \"timer\"\nidle_timeout = \"5m\"\n{NODES}");
    assert_eq!(parse(&text, "").unwrap().policy, Policy::Timer { idle_timeout: Seconds(300) });
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (added, line, cause) in [
        ("coers = 4", 3, "unknown key \"coers\"; did you mean cores?"),
        ("[limit]", 3, "did you mean limits?"),
        ("[booking]\nwait = 1", 4, "the choices are hold"),
        ("cores = 0", 3, "from 1 to"),
        ("cores = 2.5", 3, "whole number"),
        ("memory = 16", 3, "with a unit"),
        ("profile = \"generc\"", 3, "did you mean generic?"),
        ("power = { driver = \"smoke\" }", 3, "no power driver"),
        ("labels = { \"a=b\" = 1 }", 3, "cannot name a label"),
        ("[[nodes]]\nnames = \"n[2-3]\"", 4, "n2 is listed twice"),
        ("[[nodes]]\nnames = \"m[1-1000000000]\"", 4, "more than 1000000"),
        ("[[nodes]]\ncores = 1", 3, "names"),
        ("[booking]\nhold = \"0\"", 4, "1s or more"),
        ("[limits]\nhorizon = \"200y\"", 4, "100 years"),
        ("[power]\npolicy = \"gren\"", 4, "did you mean green?"),
        ("[profiles.a]\nidle_watts = nan", 4, "a number from 0"),
        ("[profiles.a]\nidle_watts = 90\nfull_watts = 80", 5, "below idle_watts"),
        ("[profiles.a]\noff_watts = 100", 4, "above idle_watts"),
        ("[profiles.a]\nboot = { seconds = -1 }", 4, "from 0 to 86400"),
        ("[profiles.a]\ncurve = [{ load = 0.5, watts = 50 }]", 4, "95 to 190"),
        ("[profiles.a]\ncurve = [{ load = 1, watts = 100 }]", 4, "loads must rise"),
    ] {
        let place = format!("lab.toml, line {line}: ");
        assert_refused(parse(&format!("{NODES}{added}\n"), "lab.toml"), &[cause, &place]);
    }
    assert_refused(parse(&format!("timezone = \"Paris\"\n{NODES}"), ""), &["IANA"]);
    assert_refused(parse("[nodes]\nnames = \"a\"", ""), &["double brackets"]);
    assert_refused(parse("", ""), &["no nodes"]);
}
