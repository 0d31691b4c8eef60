use eridis_engine::Seconds;
use eridis_formats::site::{parse, to_toml};

use crate::assert_refused;

const NODES: &str = "[[nodes]]\nnames = \"n[1-4]\"\n";

#[test]
fn mail_and_backups_are_read_and_written_back() {
    let text = r#"
        [notices]
        ending_soon = "1h"
        [notices.mail]
        server = "smtp.example.org"
        from = "Eridis <eridis@example.org>"
        domain = "@example.org"
        user = "eridis"
        password_env = "SMTP_PASSWORD"
        [backups]
        directory = "/var/backups/eridis"
    "#;
    let site = parse(&format!("{NODES}{text}"), "site").unwrap();
    assert_eq!(site.notices.ending_soon, Seconds::HOUR);
    assert_eq!(site.notices.domain.as_deref(), Some("example.org"));
    assert_eq!(site.backups.as_ref().map(|it| (it.every, it.keep)), Some((Seconds::DAY, 7)));
    assert_eq!(parse(&to_toml(&site), "written").unwrap(), site);
}

#[test]
fn a_slip_in_them_is_named() {
    let mail = "[notices.mail]\nserver = 'smtp.example.org'\nfrom = 'e@example.org'";
    for (text, cause) in [
        ("[notices.mail]\nserver = 'smtp.example.org'".into(), "from: missing"),
        (format!("{mail}\npassword = 'hunter2'"), "password_file"),
        (format!("{mail}\nsecurity = 'ssl'"), "starttls, tls or none"),
        (format!("{mail}\nsecurity = 'none'\nuser = 'e'\npassword_env = 'P'"), "show the password"),
        (format!("{mail}\ndomain = 'a b'"), "a domain"),
        ("[backups]\ndirectory = 'backups'".into(), "full path"),
        ("[backups]\ndirectory = '/b'\nkeep = 0".into(), "from 1"),
    ] {
        assert_refused(parse(&format!("{NODES}{text}"), "site"), &[cause]);
    }
}
