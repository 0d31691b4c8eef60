//! Replies that others recorded or published.

use std::path::Path;

use eridis_devices::Power::{Off, On};
use serde_json::{Value, json};

use crate::harness::*;
use crate::mock::Mock;
use crate::redfish::resets;

fn dataset(name: &str) -> String {
    let folder = std::env::var_os("ERIDIS_DATASETS").expect("ERIDIS_DATASETS is set");
    Path::new(&folder).join(name).display().to_string()
}

fn text(name: &str) -> String {
    std::fs::read_to_string(dataset(name)).unwrap()
}

#[tokio::test]
#[ignore = "needs ERIDIS_DATASETS"]
async fn the_dmtf_mockup_is_switched_and_metered() {
    let bmc = Mock::plain().await;
    let serve = |path: &str| {
        let file = format!("redfish/dmtf_{}.json", path.replace('/', "_"));
        bmc.serve(&format!("/redfish/v1/{path}"), text(&file));
    };
    let pairs = [("address", &*bmc.address)];
    ["Systems", "Systems/437XR1138R2", "Chassis", "Chassis/1U/PowerSubsystem"]
        .into_iter()
        .for_each(serve);
    bmc.serve("/redfish/v1/Systems/437XR1138R2/Actions/ComputerSystem.Reset", "");
    let node = switch("redfish", &pairs);
    assert_eq!(node.read().await.unwrap(), On);
    node.set(Off).await.unwrap();
    assert_eq!(resets(&bmc), "GracefulShutdown");

    fails(watts("redfish", &pairs).await, "no power reading");
    let sensor = json!({"@odata.id": "/redfish/v1/Chassis/1U/Sensors/TotalPower"});
    bmc.serve("/redfish/v1/Chassis/1U/Sensors", json!({"Members": [sensor]}));
    for (place, expected) in
        [("Sensors/TotalPower", 374.0), ("Power", 344.0), ("EnvironmentMetrics", 374.0)]
    {
        serve(&format!("Chassis/1U/{place}"));
        assert_eq!(watts("redfish", &pairs).await.unwrap(), expected, "{place}");
    }
}

#[tokio::test]
#[ignore = "needs ERIDIS_DATASETS"]
async fn dcmi_reports_are_read() {
    let read = async |name: &str| {
        let command = format!("cat '{}'", dataset(&format!("ipmi/{name}.txt")));
        watts("ipmi", &[("command", &command)]).await
    };
    assert_eq!(read("ceems_ipmitool").await.unwrap(), 2578.0);
    assert_eq!(read("ceems_freeipmi").await.unwrap(), 332.0);
    assert_eq!(read("joined_timestamp_line").await.unwrap(), 186.0);
    fails(read("openbmc_witherspoon_deactivated").await, "is deactivated");
}

#[tokio::test]
#[ignore = "needs ERIDIS_DATASETS"]
async fn kwollect_series_are_read() {
    let taurus = text("power/kwollect_taurus_test_0.json");
    // This one was saved as a table, with times in no zone.
    let table = csv::Reader::from_path(dataset("power/kwollect_gemini1_nas.csv")).unwrap();
    let gemini = table.into_records().map(Result::unwrap).map(|row| {
        let (time, value) = (format!("{}Z", &row[1]), row[4].parse::<f64>().unwrap());
        json!({"timestamp": time, "device_id": &row[2], "metric_id": &row[3], "value": value})
    });
    let gemini = gemini.collect::<Value>().to_string();
    let server = Mock::plain().await;
    for (reply, device, metric, end, count, first) in [
        (&taurus, "taurus-1", "wattmetre_power_watt", 1_703_855_100, 301, 84.052),
        (&gemini, "gemini-1", "wattmetre_power_watt", 1_664_404_125, 569, 1012.702),
        (&gemini, "gemini-1", "bmc_node_power_watt", 1_664_404_125, 114, 900.0),
    ] {
        server.serve("/", reply);
        let pairs = [("address", &*server.address), ("device", device), ("metric", metric)];
        let samples = meter("kwollect", &pairs).read(at(end)).await.unwrap();
        assert_eq!(samples.len(), count);
        assert!((samples[0].watts - first).abs() < 0.001, "{:?}", samples[0]);
        assert!((at(end - 5)..=at(end)).contains(&samples[count - 1].at));
    }
}
