//! The power caps and the Slurm table of a site file.

use eridis_engine::{Milliwatts, Time};
use eridis_formats::site;

const NODES: &str = "timezone = 'Europe/Paris'
[[nodes]]
names = 'n[1-4]'
labels = { rack = 'a' }
[[nodes]]
names = 'g1'
power = { driver = 'simulated' }
";

#[test]
fn caps_and_slurm_are_read_and_written_back() {
    let text = format!(
        "{NODES}[[power_caps]]\nwatts = '1.5 kW'\nlabel = 'rack = a'\nfrom = 2027-03-01\nuntil = '2027-03-02 08:00'\n\
         [[power_caps]]\nwatts = 900\nlabel = 'rack'\n[slurm]\nsleep_after = '10m'\n"
    );
    let read = site::parse(&text, "site.toml").unwrap();
    let cap = &read.caps[0];
    assert_eq!((cap.power, cap.label.as_deref()), (Milliwatts(1_500_000), Some("rack=a")));
    assert_eq!(cap.from, Some(Time(1_803_855_600)), "midnight in Paris");
    assert_eq!(read.slurm.as_ref().unwrap().nodes.len(), 5);
    assert_eq!(site::parse(&site::to_toml(&read), "again").unwrap(), read);
}

#[test]
fn what_binds_nothing_or_contradicts_itself_is_refused() {
    for (table, cause) in [
        ("[[power_caps]]\nwatts = 0", "a power above zero"),
        ("[[power_caps]]\nwatts = '5 kWh'", "a power above zero"),
        ("[[power_caps]]\nwatts = 5\nlabel = 'rack=b'", "no node has the label \"rack=b\""),
        ("[[power_caps]]\nwatts = 5\nperiod = 'day'", "no period \"day\""),
        (
            "[[power_caps]]\nwatts = 5\nfrom = 2027-03-02\nuntil = 2027-03-01",
            "until is not after from",
        ),
        ("[slurm]\nnodes = 'n9'", "no node n9"),
        ("[slurm]", "g1 is Slurm's, and has a power driver"),
        ("[slurm]\nnodes = 'n1'\nsleep_after = '5m'", "needs nodes with a power driver"),
    ] {
        let error = site::parse(&format!("{NODES}{table}"), "site.toml").unwrap_err().to_string();
        assert!(error.contains(cause) && error.starts_with("site.toml"), "{error}");
    }
}
