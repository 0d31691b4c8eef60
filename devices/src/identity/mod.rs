//! Asking an identity provider who someone is.

mod ldap;
mod oidc;

pub use ldap::Ldap;
pub use oidc::{Oidc, OidcSecrets};

use crate::settings::{Settings, Setup};
use crate::{Result, error};

/// Someone whom a provider vouches for.
#[derive(Debug)]
pub struct Person {
    pub provider: String,
    /// It outlasts a change of name, and is never given to someone else.
    pub subject: String,
    /// What they could be called, the best first.
    pub names: Vec<String>,
    pub groups: Vec<String>,
}

/// Refuses a key that is not `known`, and does not repeat its value, which may be a secret.
pub(crate) fn setup<'a>(settings: &'a Settings, known: &[&str]) -> Result<Setup<'a>> {
    match settings.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) if known.contains(&format!("{key}_file").as_str()) => Err(error!(
            "{key}: secrets are not taken from settings; name a file that holds it with \
             {key}_file, or an environment variable with {key}_env"
        )),
        Some(key) => Err(error!("{key}: there is no such setting; there are {}", known.join(", "))),
        None => Ok(Setup::new(settings, "")),
    }
}

fn filled(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}
