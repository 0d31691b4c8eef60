//! IPMI with a script in ipmitool's place.

use std::process::Command;

use eridis_devices::Power::{Off, On};
use tempfile::TempDir;

use crate::emulators::{PASSWORD, write};
use crate::harness::*;

struct Ipmitool {
    folder: TempDir,
    settings: Vec<(&'static str, String)>,
}

impl Ipmitool {
    fn new(script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let text = format!("#!/bin/sh\necho \"$*\" >> \"$0.calls\"\n{script}\n");
        let program = folder.path().join("ipmitool").display().to_string();
        // A file that this process wrote can be busy, while another test's child holds it open.
        let source = write(&folder, "script", &text);
        assert!(Command::new("install").args([&source, &program]).status().unwrap().success());
        let settings = vec![
            ("program", program),
            ("address", "{node}-bmc.test".into()),
            ("user", "admin".into()),
            ("password_file", write(&folder, "password", &format!("\u{feff}{PASSWORD}\r\n\r\n"))),
        ];
        Self { folder, settings }
    }

    fn calls(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("ipmitool.calls")).unwrap()
    }
}

#[tokio::test]
async fn the_password_goes_by_environment_and_only_needed_orders_are_sent() {
    let check = format!("[ \"$IPMITOOL_PASSWORD\" = {PASSWORD} ] && echo Chassis Power is on");
    let tool = Ipmitool::new(&check);
    let node = switch("ipmi", &with(&tool.settings, &[("cipher", "17")]));
    node.set(On).await.unwrap();
    node.set(Off).await.unwrap();
    node.cut().await.unwrap();
    let calls = tool.calls();
    let verbs: Vec<_> = calls.lines().filter_map(|call| call.rsplit(' ').next()).collect();
    assert_eq!(verbs, ["status", "status", "soft", "status", "off"]);
    assert!(calls.contains("-C 17 -H gpu07-bmc.test -p 623 -U admin"), "{calls}");
    assert!(!calls.contains(PASSWORD));
}

#[tokio::test]
async fn failures_are_told_without_the_password() {
    for (script, words) in [
        ("echo \"bad $IPMITOOL_PASSWORD\" >&2; exit 1", "bad ***"),
        ("echo Error: Unable to establish IPMI v2 >&2; exit 1", "the user, password"),
        ("echo '> RAKP 2 HMAC is invalid' >&2; exit 1", "the BMC rejects the password"),
        ("echo Get Auth Capabilities error >&2; exit 1", "the BMC does not answer"),
        ("printf 'Noise\\nDiscovered IPMB address 0x0\\nBusy' >&2; exit 1", "1): Busy"),
        ("echo Chassis Power is odd", "on or off"),
    ] {
        let tool = Ipmitool::new(script);
        fails(switch("ipmi", &with(&tool.settings, &[])).read().await, words);
    }
    let tool = Ipmitool::new("");
    let typed_in_the_wrong_place = with(&tool.settings, &[("password_file", PASSWORD)]);
    fails(switch("ipmi", &typed_in_the_wrong_place).read().await, "password_file: cannot read");
}

#[tokio::test]
async fn only_an_active_and_present_reading_counts() {
    let read = async |present: &str, state: &str| {
        let tool = Ipmitool::new(&format!(
            "echo '  Average power reading over sample period: 99 Watts
               Instantaneous power reading:   {present} Watts\n {state}'"
        ));
        watts("ipmi", &with(&tool.settings, &[])).await
    };
    assert_eq!(read("210", "Power reading state is:  activated").await.unwrap(), 210.0);
    fails(read("210", "Power reading state is:  deactivated").await, "is deactivated");
    fails(read("210", "").await, "expected a DCMI power reading");
    fails(read("65535", "Power reading state is:  activated").await, "a node draws");
}
