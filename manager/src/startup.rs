//! From a data directory to a replica, with a site, an authority and an operator.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use eridis_engine::{
    Actor, BackupStep, Command, Role, Site, Token, TokenDigest, TokenKind, UserChange, UserName,
};
use eridis_proto::token;
use eridis_proto::v1::JoinSiteResponse;
use tokio::task::spawn_blocking;

use crate::directory::{Directory, RESTORED_FILE, ROOM_FOR_TICKS};
use crate::energy::Vault;
use crate::federation::wire;
use crate::peers::{Invitation, REPLICA_INVITATION};
use crate::replicas::{self, Member, ReplicaId};
use crate::store::Store;
use crate::tls::Authority;
use crate::writer::{Desk, Ledger};
use crate::{Clock, Error, Retention};

/// The file in the data directory that holds the token of the operator `admin`.
pub const ADMIN_TOKEN_FILE: &str = "admin.token";
pub const METRICS_TOKEN_FILE: &str = "metrics.token";
const AUTHORITY_FILE: &str = "authority.pem";
/// The first operator.
pub const ADMIN: &str = "admin";

pub struct Opened {
    pub id: ReplicaId,
    pub desk: Desk,
    pub vault: Vault,
    pub issuer: Arc<Issuer>,
    /// This start made the site.
    pub is_new: bool,
    pub is_alone: bool,
    /// It has yet to get anything of the journal.
    pub is_joining: bool,
}

pub async fn open(
    directory: &Arc<Directory>,
    retention: Retention,
    member: &Member,
    invitation: Option<&str>,
    clock: Arc<dyn Clock>,
) -> Result<Opened, Error> {
    if directory.room() < ROOM_FOR_TICKS {
        return Err(Error::DiskFull(directory.path().into()));
    }
    let mut store = reading(directory, move |directory| Store::open(directory, retention)).await?;
    if let Some(invitation) = invitation {
        join(&mut store, invitation, member.clone()).await?;
    }
    let member = member.clone();
    let opened = reading(directory, move |directory| {
        let (authority, is_new) = match store.authority()? {
            Some(authority) => (authority, false),
            None => (Authority::generate()?, true),
        };
        let id = match store.id()?.filter(|_| !is_new) {
            Some(id) => id,
            None => store.stage_authority(&authority).and_then(|()| store.stand_alone(member))?,
        };
        directory.write(AUTHORITY_FILE, authority.pem())?;
        let metrics_token = metrics_token(&directory, &authority)?;
        let issuer = Issuer { authority, metrics_token, directory: Arc::downgrade(&directory) };
        let (is_alone, is_joining) = (store.is_only_voter(id)?, store.applied().is_none());
        let (desk, vault) = (Desk::load(store, clock)?, Vault::open(directory)?);
        Ok(Opened { id, desk, vault, issuer: issuer.into(), is_new, is_alone, is_joining })
    });
    opened.await
}

/// sled panics on some kinds of damage.
async fn reading<T: Send + 'static>(
    directory: &Arc<Directory>,
    read: impl FnOnce(Arc<Directory>) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (damaged, directory) = (directory.damaged("it cannot be read"), directory.clone());
    spawn_blocking(|| read(directory)).await.unwrap_or(Err(damaged))
}

/// The id is stored first, so that a start after a crash can use the same invitation again.
async fn join(store: &mut Store, pasted: &str, member: Member) -> Result<(), Error> {
    let invitation = Invitation::parse(pasted, REPLICA_INVITATION);
    if let Some(authority) = store.authority()? {
        if invitation.as_ref().is_ok_and(|it| it.site.0 != authority.fingerprint()) {
            let path = store.directory().path().display();
            return Err(Error::NotJoined(format!("{path} holds another site; give a new --data")));
        }
        if store.applied().is_some() {
            return Ok(());
        }
    }
    let invitation = invitation.map_err(|problem| Error::NotJoined(problem.into()))?;
    let id = store.id()?.unwrap_or_else(ReplicaId::random);
    store.take_id(id)?;
    let JoinSiteResponse { authority, admin_token, metrics_token } =
        replicas::join(invitation, id, member).await?;
    for (name, token) in [(ADMIN_TOKEN_FILE, admin_token), (METRICS_TOKEN_FILE, metrics_token)] {
        if !token.is_empty() {
            store.directory().write(name, &token)?;
        }
    }
    store.stage_authority(&wire::decode(&authority).map_err(Error::NotJoined)?)?;
    store.take_id(id)
}

/// Makes a stopped replica its site's only one, for when a majority is lost for good. It may lack
/// the latest bookings, so it starts as cautiously as after a restore. Blocks.
pub fn recover(data: PathBuf) -> Result<(), Error> {
    let no_site = Error::NoSite(data.clone());
    if !data.join(AUTHORITY_FILE).exists() {
        return Err(no_site);
    }
    let directory = Arc::new(Directory::claim(data)?);
    let mut store = Store::open(directory.clone(), Retention::default())?;
    store.applied().ok_or(no_site)?;
    directory.write(RESTORED_FILE, "")?;
    store.stand_alone(Member::default()).map(drop)
}

/// What a single manager does to its site when it starts. One of several replicas does none of it:
/// it might be elected months later, and undo what was done since.
#[derive(Clone)]
pub struct Opening {
    site: Option<Site>,
    issuer: Arc<Issuer>,
    directory: Arc<Directory>,
}

impl Opening {
    pub fn new(site: Option<Site>, issuer: Arc<Issuer>, directory: Arc<Directory>) -> Self {
        Self { site, issuer, directory }
    }

    /// Gives the operator's token, if one was missing.
    pub fn prepare(self, ledger: &mut Ledger) -> Result<Option<String>, Error> {
        let Self { site, issuer, directory } = self;
        if directory.join(RESTORED_FILE).exists() {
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
        let warnings =
            eridis_formats::site::warnings(running, site.as_ref().unwrap_or(running.site()));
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
                tracing::warn!(
                    "the site has no nodes; start with --config SITE, or try `eridis demo`"
                )
            }
            nodes => tracing::info!(site = site.name, nodes, policy = %site.policy, "site loaded"),
        }

        issuer.issue_missing_admin_token(ledger, &directory)
    }

    /// After the commit: a crash in between leaves no file, and the next start issues another token.
    pub fn finish(self, admin_token: Option<String>) -> Result<(), Error> {
        if let Some(token) = admin_token {
            self.issuer.keep(ADMIN, &token)?;
        }
        match self.directory.join(RESTORED_FILE).exists() {
            true => self.directory.remove(RESTORED_FILE),
            false => Ok(()),
        }
    }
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
        self.kept(METRICS_TOKEN_FILE)
    }

    /// All that a new replica needs besides the journal.
    pub fn welcome(&self) -> JoinSiteResponse {
        JoinSiteResponse {
            authority: wire::encode(&self.authority),
            admin_token: self.kept(ADMIN_TOKEN_FILE).unwrap_or_default(),
            metrics_token: self.kept_metrics_token().unwrap_or_default(),
        }
    }

    fn kept(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.directory.upgrade()?.join(file)).ok()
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
