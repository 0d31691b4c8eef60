//! The `[sign_in]` table of a site file.

use std::collections::BTreeMap;

use eridis_devices::{DeviceError, Ldap, Oidc, Settings};
use eridis_engine::{Provider, SignInRules};
use serde::Deserialize;
use toml::{Spanned, Value};
use url::Url;

use super::values::{Fault, Setting, optional};
use super::write::Entries;
use crate::Invalid;
use crate::error::quoted;

const USERS: &str = "user_groups";
const OPERATORS: &str = "operator_groups";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [sign_in] table")]
pub(super) struct SignInTable {
    portal_url: Option<Setting>,
    session: Option<Setting>,
    proxies: Option<Setting>,
    oidc: Option<ProviderTable>,
    ldap: Option<ProviderTable>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct ProviderTable(Spanned<BTreeMap<String, Setting>>);

impl SignInTable {
    pub fn check(&self) -> Result<SignInRules, Fault> {
        let address = |text: &str| {
            text.parse().map_err(|_| Invalid(format!("{} is not an IP address", quoted(text))))
        };
        let session = optional(&self.session, Setting::positive_duration)?;
        let rules = SignInRules {
            portal_url: optional(&self.portal_url, |url| url.parsed(portal_url))?,
            session: session.unwrap_or(SignInRules::default().session),
            proxies: optional(&self.proxies, |list| list.each(address))?.unwrap_or_default(),
            oidc: self.oidc.as_ref().map(|table| table.check(Oidc::new)).transpose()?,
            ldap: self.ldap.as_ref().map(|table| table.check(Ldap::new)).transpose()?,
        };
        match &self.oidc {
            Some(table) if rules.portal_url.is_none() => Err(table.fault(
                "OpenID Connect must know where to send people back to; give [sign_in] a portal_url"
                    .into(),
            )),
            _ => Ok(rules),
        }
    }
}

fn portal_url(text: &str) -> Result<String, Invalid> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let origin = url.and_then(|url| {
        let origin = url.origin().ascii_serialization();
        (url.as_str() == format!("{origin}/")).then_some(origin)
    });
    let wanted = "give the portal's address with no path, such as https://eridis.example.org";
    origin.ok_or_else(|| Invalid(wanted.into()))
}

impl ProviderTable {
    fn check<T>(&self, make: fn(&Settings) -> Result<T, DeviceError>) -> Result<Provider, Fault> {
        let table = self.0.get_ref();
        let text = |text: &str| Ok(text.to_owned());
        let groups = |key| table.get(key).map(|list| list.each(text)).transpose();
        let own = table.iter().filter(|(key, _)| ![USERS, OPERATORS].contains(&key.as_str()));
        let settings = own.map(|(key, value)| Ok((key.clone(), value.each(text)?.join(" "))));
        let settings = settings.collect::<Result<_, Fault>>()?;
        make(&settings).map_err(|error| self.fault(error.0))?;
        // A public provider vouches for the whole world, so everyone is never the default.
        let user_groups = groups(USERS)?.ok_or_else(|| {
            self.fault(format!(
                "{USERS}: missing; list the groups that may sign in, or give \"*\" for everyone \
                 whom the provider knows"
            ))
        })?;
        let operator_groups = groups(OPERATORS)?.unwrap_or_default();
        if operator_groups.iter().any(|group| group == "*") {
            return Err(self.fault(format!("{OPERATORS}: not everyone can be one; name groups")));
        }
        Ok(Provider { settings, user_groups, operator_groups })
    }

    fn fault(&self, cause: String) -> Fault {
        Fault::in_table(&self.0, cause)
    }
}

/// By the head of each table.
pub(super) fn tables(rules: &SignInRules) -> Vec<(String, Entries)> {
    let proxies: Vec<_> = rules.proxies.iter().map(ToString::to_string).collect();
    let own = [
        ("portal_url", rules.portal_url.clone().map(Value::from)),
        ("session", Some(rules.session.to_string().into())),
        ("proxies", (!proxies.is_empty()).then(|| proxies.into())),
    ];
    let providers = [("sign_in.oidc", &rules.oidc), ("sign_in.ldap", &rules.ldap)];
    let providers = providers.into_iter().filter_map(|(head, provider)| {
        let Provider { settings, user_groups, operator_groups } = provider.clone()?;
        let groups = [(USERS, user_groups), (OPERATORS, operator_groups)];
        let groups = groups.map(|(key, list)| (key.into(), list.into()));
        let settings = settings.into_iter().map(|(key, text)| (key, text.into()));
        Some((head.into(), settings.chain(groups).collect()))
    });
    [("sign_in".into(), super::write::entries(own))].into_iter().chain(providers).collect()
}
