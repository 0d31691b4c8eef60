//! From a data directory to a running writer, with a site, an authority and an operator.

use std::sync::{Arc, Weak};

use eridis_engine::{
    Actor, BackupStep, Command, Role, Site, Token, TokenDigest, TokenKind, UserChange, UserName,
};
use eridis_proto::token;

use crate::directory::{Directory, RESTORED_FILE, ROOM_FOR_TICKS};
use crate::store::Store;
use crate::tls::Authority;
use crate::writer::{self, Ledger, Threads, Writer};
use crate::{Clock, Error, Retention};

/// The file in the data directory that holds the token of the operator `admin`.
pub const ADMIN_TOKEN_FILE: &str = "admin.token";
pub const METRICS_TOKEN_FILE: &str = "metrics.token";
const AUTHORITY_FILE: &str = "authority.pem";
/// The first operator.
pub const ADMIN: &str = "admin";

/// Blocks. Nothing is committed unless all of it works.
pub fn open(
    directory: Arc<Directory>,
    site: Option<Site>,
    clock: Arc<dyn Clock>,
    retention: Retention,
) -> Result<(Writer, Threads, Issuer), Error> {
    if directory.room() < ROOM_FOR_TICKS {
        return Err(Error::DiskFull(directory.path().into()));
    }
    let mut store = Store::open(directory.clone(), retention)?;
    let mut ledger = Ledger::load(&mut store, directory.clone(), clock)?;
    if ledger.state().clock_in_doubt() {
        ledger.warn_of_doubt();
    }
    ledger.check_room();
    let is_restored = directory.join(RESTORED_FILE).exists();
    if is_restored {
        let restore = Command::Backup(BackupStep::RestoreBackup);
        ledger
            .execute(&Actor::System, restore)
            .map_err(|_| Error::DiskFull(directory.path().into()))?;
    }
    if ledger.state().is_restored() {
        tracing::warn!(
            "the site was restored from a backup, which lacks newer bookings. No running booking \
             ends and no node sleeps until an operator runs `eridis restore --confirm`"
        );
    }
    ledger.advance();
    let running = ledger.state().inventory();
    let warnings = eridis_formats::site::warnings(running, site.as_ref().unwrap_or(running.site()));
    if let Some(site) = site {
        let stored = ledger.state().site();
        let replaces = *stored != Site::default() && *stored != site;
        ledger
            .execute(&Actor::System, Command::ApplySite(site.into()))
            .map_err(Error::SiteRefused)?;
        if replaces {
            tracing::warn!(
                "the file of --config differs from the stored site, and replaces it. Any change \
                 that only `eridis site apply` made is undone"
            );
        }
    }
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let site = ledger.state().site();
    match ledger.state().inventory().nodes().len() {
        0 if site.network.links.is_empty() => {
            tracing::warn!("the site has no nodes; start with --config SITE, or try `eridis demo`")
        }
        nodes => tracing::info!(site = site.name, nodes, policy = %site.policy, "site loaded"),
    }

    let authority = store.authority(Authority::generate)?;
    directory.write(AUTHORITY_FILE, authority.pem())?;
    let metrics_token = metrics_token(&directory, &authority)?;
    let issuer = Issuer { authority, metrics_token, directory: Arc::downgrade(&directory) };
    let admin_token = issuer.issue_missing_admin_token(&mut ledger, &directory)?;
    let (writer, threads) = writer::start(ledger, store)?;
    // After the commit: a crash in between leaves no file, and the next start issues another.
    if let Some(token) = admin_token {
        issuer.keep(ADMIN, &token)?;
    }
    if is_restored {
        directory.remove(RESTORED_FILE)?;
    }
    Ok((writer, threads, issuer))
}

/// Makes tokens.
pub struct Issuer {
    authority: Authority,
    pub metrics_token: TokenDigest,
    /// Weak, so that a connection that lingers after a stop does not keep the directory locked.
    directory: Weak<Directory>,
}

impl Issuer {
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    pub fn issue(&self) -> (String, TokenDigest) {
        let token = token::issue(&self.authority.fingerprint());
        let digest = digest(token.as_bytes());
        (token, digest)
    }

    /// Writes an operator's token to [`ADMIN_TOKEN_FILE`], if that is whose it is.
    pub fn keep(&self, operator: &str, token: &str) -> Result<(), Error> {
        if operator == ADMIN
            && let Some(directory) = self.directory.upgrade()
        {
            directory.write(ADMIN_TOKEN_FILE, &format!("{token}\n"))?;
            let path = directory.join(ADMIN_TOKEN_FILE);
            tracing::info!("the token of the operator {ADMIN} is in {}", path.display());
        }
        Ok(())
    }

    pub fn kept_metrics_token(&self) -> Option<String> {
        std::fs::read_to_string(self.directory.upgrade()?.join(METRICS_TOKEN_FILE)).ok()
    }

    fn issue_missing_admin_token(
        &self,
        ledger: &mut Ledger,
        directory: &Directory,
    ) -> Result<Option<String>, Error> {
        let state = ledger.state();
        if directory.join(ADMIN_TOKEN_FILE).exists() && state.users().next().is_some() {
            return Ok(None);
        }
        let (name, (token, digest)) = (UserName::from(ADMIN), self.issue());
        // A backup holds no user's token, and a restore revokes none.
        let (kind, label) = (TokenKind::Api, "after a restore".into());
        let replace = match directory.join(RESTORED_FILE).exists()
            && state.tokens_of(ADMIN).len() < kind.most()
        {
            true => {
                let token =
                    Token { digest, kind, label, created_at: ledger.now(), expires_at: None };
                Command::User { name: name.clone(), change: UserChange::IssueToken(token) }
            }
            false => Command::ReplaceToken { name: name.clone(), token: digest },
        };
        let commands = if state.user(ADMIN).is_none() {
            vec![Command::AddUser { name, role: Role::Operator, token: digest }]
        } else if state.operators().any(|operator| *operator == name) {
            vec![replace]
        } else if state.operators().next().is_none() {
            // An identity provider has demoted the last operator.
            let change = |change| Command::User { name: name.clone(), change };
            vec![change(UserChange::Enable), change(UserChange::SetRole(Role::Operator)), replace]
        } else {
            tracing::warn!("{ADMIN} is not an operator, so {ADMIN_TOKEN_FILE} is not written");
            return Ok(None);
        };
        for command in commands {
            ledger.execute(&Actor::System, command).map_err(Error::NoToken)?;
        }
        Ok(Some(token))
    }
}

/// The file is its only record, so deleting that has the next start replace it.
fn metrics_token(directory: &Directory, authority: &Authority) -> Result<TokenDigest, Error> {
    let kept = std::fs::read_to_string(directory.join(METRICS_TOKEN_FILE)).unwrap_or_default();
    if token::authority(kept.trim()) == Some(authority.fingerprint()) {
        return Ok(digest(kept.trim().as_bytes()));
    }
    let token = token::issue(&authority.fingerprint());
    directory.write(METRICS_TOKEN_FILE, &format!("{token}\n"))?;
    Ok(digest(token.as_bytes()))
}

/// A token is random and long, so a fast hash is enough.
pub fn digest(token: &[u8]) -> TokenDigest {
    TokenDigest(token::sha256(token))
}
