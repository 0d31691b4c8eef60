use eridis_devices::{Power, check_switches, parse_meter};
use tokio::net::UdpSocket;

use crate::emulators::PASSWORD;
use crate::harness::*;

/// Makes a switch from settings written as `key=value;key=value`.
fn targets(driver: &str, line: &str, node: &str) -> Result<String, eridis_devices::DeviceError> {
    let pairs: Vec<_> = line.split(';').filter_map(|pair| pair.split_once('=')).collect();
    Ok(eridis_devices::switch(driver, &settings(&pairs), node)?.targets().join(" + "))
}

#[test]
fn placeholders_tell_the_nodes_of_a_group_apart() {
    for (node, address, target) in [
        ("gpu07", "{node}-bmc.test", "gpu07-bmc.test"),
        ("gpu07", "192.0.2.{index}", "192.0.2.7"),
        ("r2-n13.hall9.test", "192.0.2.{index+100}", "192.0.2.113"),
        ("n13b", "bmc{index-1:03}.test", "bmc012.test"),
        ("n26", "[2001:db8::{index:x}]:8443", "[2001:db8::1a]:8443"),
    ] {
        assert_eq!(targets("redfish", &format!("address={address}"), node).unwrap(), target);
    }
    let outlets = "address=pdu-a;outlets={index}, pdu-b:1161/{index+1};password_env=X";
    assert_eq!(
        targets("SNMP", outlets, "n3").unwrap(),
        "outlet 3 of pdu-a port 161 + outlet 4 of pdu-b port 1161"
    );
}

#[test]
fn bad_settings_are_refused_with_their_key() {
    let bmc = "user=admin;password_env=X";
    let strip = "address=pdu;password_env=X";
    for (driver, line, words) in [
        ("ilo", "", "choose from redfish, ipmi"),
        ("redfish", "", "address: missing"),
        ("redfish", "adress=bmc", "adress: redfish has no such setting; it has address"),
        ("redfish", "address={name}", "address: expected"),
        ("redfish", "address=bmc{index-9}", "address: {index-9} is out of range"),
        ("redfish", "address=bmc{index+x}", "address: write the placeholder like"),
        ("redfish", "address=bmc;user=admin", "password_file: missing"),
        ("redfish", "address=bmc;password_env=X", "user: missing"),
        ("redfish", "address=bmc/redfish/v1/Systems/2", "the system's id as system"),
        ("redfish", "address=bmc;fingerprint=abcd", "fingerprint: expected"),
        ("redfish", "address=bmc;call_timeout=soon", "call_timeout: expected a duration"),
        ("redfish", &format!("address=http://bmc;{bmc}"), "would show the password"),
        ("redfish", "address=http://bmc;ca_file=ca.pem", "only with https"),
        ("ipmi", bmc, "address: missing"),
        ("ipmi", "address=bmc;user=a;password_env=open-sesame", "password_env: expected the name"),
        ("ipmi", &format!("address=bmc;{bmc};cipher=0"), "cipher: expected"),
        ("ipmi", &format!("address=bmc;{bmc};password_file=f"), "not both"),
        ("wol", "mac=3c:ec:ef:00:00", "mac: expected"),
        ("snmp", &format!("{strip};outlets=3,03"), "listed twice"),
        ("snmp", &format!("{strip};outlets=3;switch_oid=1.3.6.1"), "switch_on: missing"),
        ("snmp", &format!("{strip};outlets=3;auth=SHA"), "also needs user"),
        ("command", "on=a | b", "write sh -c"),
        ("command", "on='a", "on: expected a program"),
    ] {
        fails(targets(driver, line, "n1"), words);
    }
    fails(targets("redfish", "address=bmc{index}", "login"), "needs a number");
}

#[test]
fn a_literal_secret_is_refused_and_not_repeated() {
    for (driver, line) in [
        ("ipmi", format!("password={PASSWORD}")),
        ("snmp", format!("community={PASSWORD}")),
        ("snmp", format!("privacy_password={PASSWORD}")),
        ("redfish", format!("address=https://admin:{PASSWORD}@bmc")),
        ("redfish", format!("address=admin:{PASSWORD}@bmc")),
        ("command", format!("on=curl https://admin:{PASSWORD}@bmc/on")),
    ] {
        fails(targets(driver, &line, "n1"), "password_file");
    }
}

#[test]
fn two_nodes_may_not_share_a_switch() {
    let check = |driver, pairs: Pairs| {
        let settings = settings(pairs);
        check_switches(["a1", "a2", "b1"].map(|node| (driver, &settings, node)))
    };
    check("redfish", &[("address", "{node}-bmc")]).unwrap();
    check("redfish", &[("address", "enclosure"), ("system", "{node}")]).unwrap();
    check("simulated", &[]).unwrap();
    fails(check("redfish", &[("address", "bmc")]), "a1 and a2 would both be switched");
    fails(check("wol", &[("mac", "02:00:00:00:00:{index:02x}")]), "a1 and b1 would both");
    fails(check("wol", &[]), "power of a1: mac: missing");
}

#[test]
fn meters_can_be_written_on_one_line() {
    let query = r#"sum by (a,b) (w{job="x",node="{node}"})"#;
    let rows: [(&str, &str, Pairs); 4] = [
        ("RAPL", "rapl", &[]),
        ("command:cut -d, -f=2 a:b", "command", &[("command", "cut -d, -f=2 a:b")]),
        ("snmp:outlets=3,4,address=p:161", "snmp", &[("outlets", "3,4"), ("address", "p:161")]),
        (
            &format!("prometheus:query={query},every=1s"),
            "prometheus",
            &[("query", query), ("every", "1s")],
        ),
    ];
    for (text, name, pairs) in rows {
        assert_eq!(parse_meter(text).unwrap(), (name.into(), settings(pairs)));
    }
    fails(parse_meter("ipmi:bmc1"), "ipmi:KEY=VALUE");
    fails(parse_meter("snmp:outlets=3,outlets=4"), "given twice");
}

#[test]
fn no_setting_makes_a_panic() {
    let pieces = [
        "{",
        "}",
        "{index",
        "{node}",
        ":",
        "+",
        "-",
        "x",
        "9999999999",
        "é",
        "/",
        "\"",
        "\\",
        ",",
        "=",
        "1",
        ".",
        "[",
        "@",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..5_000 {
        let value: String =
            (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect();
        for start in [
            "redfish:address=",
            "prometheus:address=p,metric=w",
            "snmp:password_env=X,address=p,outlets=",
            "snmp:password_env=X,address=p,outlets=1,watts_oid=",
            "command:",
        ] {
            let made = parse_meter(&format!("{start}{value}"))
                .and_then(|(name, settings)| eridis_devices::meter(&name, &settings, NODE));
            refused += usize::from(made.is_err());
        }
    }
    assert!((1..25_000).contains(&refused));
}

#[tokio::test]
async fn wake_on_lan_sends_the_magic_packet_and_can_do_nothing_else() {
    let card = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let to = card.local_addr().unwrap().to_string();
    let switch = switch("wol", &[("mac", "02-AB-00-00-00-{index+10:02x}"), ("broadcast", &to)]);
    let mac = [2, 0xab, 0, 0, 0, 17];
    assert_eq!(switch.wake_up().unwrap().mac, mac);
    switch.set(Power::On).await.unwrap();
    let mut packet = [0; 200];
    assert_eq!(card.recv(&mut packet).await.unwrap(), 102);
    assert_eq!(packet[..6], [0xff; 6]);
    assert!(packet[6..102].chunks(6).all(|copy| copy == mac));
    fails(switch.read().await, "cannot read");
    fails(switch.set(Power::Off).await, "cannot shut down");
    fails(switch.cut().await, "cannot cut");
}
