//! From a real agent's meter to receipts, reports and profiles.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::node::Node;
use crate::harness::{Background, eventually, text};
use crate::lab::Lab;

fn lab_with_meter(meter: &str) -> (Lab, Node, Background) {
    let (lab, node) = (Lab::with_site("[[nodes]]\nnames = 'n[1-2]'\ncores = 4"), Node::idle());
    let mut command = lab.agent_command(&format!("--node n1 {}", node.config("")));
    let agent = lab.attended("n1", command.args(["--meter", meter]));
    eventually(|| lab.json("meters")[0]["watts"].as_f64());
    (lab, node, agent)
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[test]
fn a_constant_meter_gives_its_power_times_the_booking() {
    let (lab, _node, _agent) = lab_with_meter("command:echo 360");
    let id = text(&lab.json("reserve --on n1 --for 10s --yes")["id"]).to_owned();
    eventually(|| {
        lab.json(&format!("show {id}"))["so_far"]["measured_wh"].as_f64().filter(|&it| it > 0.0)
    });
    let receipt = eventually(|| {
        Some(lab.json(&format!("show {id}"))["receipt"].take()).filter(|it| it["coverage"] == 1.0)
    });
    let seconds = number(&receipt["duration_s"]);
    assert!((number(&receipt["energy_wh"]) - seconds / 10.0).abs() < 1e-6, "{receipt}");
    assert!(lab.run(&format!("show {id}")).text().contains("measured (100% metered)"));

    let report = lab.json("energy --by booking --from -1h");
    assert_eq!(report["rows"][0]["measured_wh"], receipt["energy_wh"]);
    let total = &report["total"];
    let parts =
        ["bookings", "idle", "transitions", "off"].map(|it| number(&total[it]["measured_wh"]));
    assert!((parts.iter().sum::<f64>() - number(&total["measured_wh"])).abs() < 1e-9, "{total}");

    let csv = lab.run("energy --by user --csv").text();
    let header = "user,energy_wh,measured_wh,modelled_wh,coverage,components_wh";
    let used = format!("{:.4}", seconds / 10.0);
    assert_eq!(csv, format!("{header}\nadmin,{used},{used},0.0000,1.0000,0.0000\n"));
    let table = lab.run("energy").text();
    assert!(table.contains("\nn2 ") && table.contains("\ntotal "), "{table}");
}

#[test]
fn a_report_refuses_times_that_make_no_sense() {
    let lab = Lab::start();
    lab.run("energy --from someday").fails(2, "is not a time");
    lab.run("energy --from -1d --to -2d").fails(1, "start it sooner");
    lab.run("energy --by rack").fails(2, "booking, user, node, day");
}

#[test]
fn a_calibration_puts_what_it_measured_in_force() {
    let (lab, _node, _agent) = lab_with_meter("command:echo 250");
    let calibrated = lab.json("profile calibrate n1 --step 2s");
    let measured = &calibrated["measured"];
    assert_eq!([&measured["idle_watts"], &measured["full_watts"]], [250.0, 250.0]);
    assert_eq!(measured["boot"], calibrated["stated"]["boot"]);
    assert!(text(&calibrated["skipped"][0]).contains("no real power driver"), "{calibrated}");
    assert_eq!(lab.listed("--all", "state"), [json!("finished")]);

    let listed = lab.run("profile list").text();
    assert!(listed.contains("95.0 W") && listed.contains("+163%"), "{listed}");
    let estimate = lab.json("reserve --on n2 --for 1h --yes")["estimate"]["running_wh"].take();
    assert_eq!(estimate, 250.0);
    let reset = lab.json(&format!("profile reset {}", text(&calibrated["name"])));
    assert_eq!(reset[0]["measured"], Value::Null);
}

#[test]
fn a_calibration_that_cannot_finish_changes_nothing_and_frees_its_node() {
    let (lab, node, _agent) = lab_with_meter("command:echo 0");
    let user = lab.json("user add ada");
    lab.run_as(&user["token"], "profile calibrate n1").fails(1, "operator");
    lab.run("profile calibrate n2").fails(1, "no agent runs on the node");
    lab.run("profile calibrate n1 --step 1s").fails(1, "give 2s to 30m");

    node.write("proc/loadavg", "9.00 9.00 9.00 1/150 900");
    lab.agent_when("n1", |agent| agent.to_string().contains("9.0"));
    let mut abandoned =
        Background::start(lab.command("profile calibrate n1").stderr(Stdio::piped()));
    let said = BufReader::new(abandoned.0.stderr.take().unwrap()).lines().nth(1).unwrap().unwrap();
    assert!(said.contains("other work would distort it"), "{said}");
    drop(abandoned);
    eventually(|| lab.listed("--all", "state").contains(&json!("finished")).then_some(()));

    lab.run("profile calibrate n1 --step 2s --even-if-busy").fails(1, "the meter read 0 W");
    assert_eq!(lab.json("profile list")[0]["measured"], Value::Null);
}
