//! The `[notices]` table of a site file.

use std::collections::BTreeMap;

use eridis_devices::{Mailer, check_mail_address};
use eridis_engine::notices::NoticeRules;
use serde::Deserialize;
use toml::Spanned;

use super::values::{Fault, Setting, optional};
use super::write::{Entries, entries, length};

const DOMAIN: &str = "domain";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [notices] table")]
pub(super) struct NoticesTable {
    ending_soon: Option<Setting>,
    mail: Option<Spanned<BTreeMap<String, Setting>>>,
}

impl NoticesTable {
    pub fn check(&self) -> Result<NoticeRules, Fault> {
        let mut rules = NoticeRules::default();
        rules.ending_soon =
            optional(&self.ending_soon, Setting::positive_duration)?.unwrap_or(rules.ending_soon);
        let Some(mail) = &self.mail else { return Ok(rules) };
        let mut settings = BTreeMap::new();
        for (key, value) in mail.get_ref() {
            if key == DOMAIN {
                rules.domain = Some(value.such_that("a domain, such as example.org", |text| {
                    let domain = text.trim_start_matches('@');
                    check_mail_address(&format!("name@{domain}")).ok().map(|()| domain.into())
                })?);
            } else {
                settings.insert(key.clone(), value.parsed(|text| Ok(text.to_owned()))?);
            }
        }
        Mailer::new(&settings).map_err(|error| Fault::in_table(mail, error.0))?;
        Ok(NoticeRules { mail: Some(settings), ..rules })
    }
}

/// By the head of each table.
pub(super) fn tables(rules: &NoticeRules) -> [(String, Entries); 2] {
    let domain = rules.domain.clone().map(|domain| (DOMAIN.to_owned(), domain));
    let mail = rules.mail.clone().into_iter().flatten().chain(domain);
    [
        ("notices".into(), entries([("ending_soon", length(rules.ending_soon))])),
        ("notices.mail".into(), mail.map(|(key, text)| (key, text.into())).collect()),
    ]
}
