//! Signing in: from a password, a provider's word or a link to a session.

mod limits;
mod logins;
mod passwords;
mod providers;

use std::sync::{Arc, OnceLock};

use eridis_engine::{Actor, Command, Seconds, Time, Token, TokenKind, UserChange, UserName};
use eridis_proto::v1::Session;

pub use self::limits::visitor;
use self::limits::{Attempts, Lanes};
use self::logins::Approvals;
use self::passwords::Hasher;
use crate::api::views;
use crate::error::Failure;
use crate::startup::{Issuer, digest};
use crate::writer::{Ledger, Writer};

const LINK_LASTS: Seconds = Seconds::DAY;
/// The label of a session that a link began.
const BY_LINK: &str = "link";

/// Why someone was not let in.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Denial {
    #[error("the name or the password is wrong")]
    WrongPassword,
    #[error("there have been too many failed attempts; try again in {0} minutes")]
    TooManyAttempts(i64),
    #[error("this link has been used or has expired; ask an operator for another")]
    BadLink,
    #[error("this is not a calendar feed's address, or the feed was replaced")]
    BadFeed,
    #[error("this sign-in did not begin in this browser, or has run out; start again")]
    BadState,
    #[error("this site does not sign in with OpenID Connect")]
    NoProvider,
    #[error(
        "the identity provider is down, or did not confirm the sign-in; try again. Bookings are \
         not affected, and an operator finds the cause in the manager's log"
    )]
    ProviderFailed,
    #[error("you are in none of the groups that may use this site; ask an operator")]
    NotInGroup,
    #[error(
        "the identity provider gives you no name of up to 64 letters, digits and . _ - @; ask an \
         operator to set name_claim"
    )]
    NoName,
}

#[derive(Clone)]
pub struct SignIn(Arc<Inner>);

struct Inner {
    writer: Writer,
    issuer: Arc<Issuer>,
    /// The portal that runs in this process, if any.
    own_portal: Arc<OnceLock<String>>,
    port: u16,
    hasher: Hasher,
    attempts: Attempts,
    password_lanes: Lanes,
    /// Apart, so that a provider that hangs keeps nobody from signing in with a password.
    oidc_lanes: Lanes,
    approvals: Approvals,
}

/// A token to make.
pub struct Wanted {
    pub kind: TokenKind,
    pub label: String,
    pub expires_at: Option<Time>,
}

/// A token that was made, with its secret.
pub struct Issued {
    pub user: UserName,
    pub secret: String,
    pub token: Token,
}

impl From<Issued> for Session {
    fn from(Issued { user, secret, token }: Issued) -> Self {
        let expires_at = token.expires_at.and_then(views::time);
        Self { user: user.to_string(), token: secret, expires_at }
    }
}

impl SignIn {
    /// `port` is the API's.
    pub fn new(
        writer: Writer,
        issuer: Arc<Issuer>,
        port: u16,
        own_portal: Arc<OnceLock<String>>,
    ) -> Self {
        let (hasher, attempts, password_lanes, oidc_lanes, approvals) = <_>::default();
        Self(Arc::new(Inner {
            writer,
            issuer,
            own_portal,
            port,
            hasher,
            attempts,
            password_lanes,
            oidc_lanes,
            approvals,
        }))
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// Empty if it is not known.
    pub fn portal_url(&self) -> String {
        let given = self.0.writer.roster().inventory.site().sign_in.portal_url.clone();
        given.or_else(|| self.0.own_portal.get().cloned()).unwrap_or_default()
    }

    /// Where a link or a feed is opened.
    pub fn url_of(&self, Issued { secret, token, .. }: &Issued) -> String {
        match token.kind {
            TokenKind::Link => format!("{}/sign-in/link/{secret}", self.portal_url()),
            TokenKind::Feed => format!("{}/feed/{secret}.ics", self.portal_url()),
            TokenKind::Api | TokenKind::Session => String::new(),
        }
    }

    pub async fn issue(
        &self,
        actor: Actor,
        user: UserName,
        wanted: Wanted,
    ) -> Result<Issued, Failure> {
        let issuer = self.0.issuer.clone();
        self.0.writer.run(move |ledger| issue(ledger, &issuer, &actor, user, wanted)).await
    }

    /// Whose a link or a feed is.
    pub fn holder(&self, secret: &str, kind: TokenKind) -> Option<UserName> {
        let bearer = self.0.writer.bearers().get(&digest(secret.as_bytes()))?;
        (bearer.kind == kind).then_some(bearer.name)
    }

    pub async fn with_link(&self, secret: &str) -> Result<Issued, Failure> {
        let name = self.holder(secret, TokenKind::Link).ok_or(Denial::BadLink)?;
        let link = digest(secret.as_bytes());
        self.begin_session(BY_LINK, move |ledger| {
            if ledger.state().tokens_of(&name).iter().all(|token| token.digest != link) {
                return Err(Denial::BadLink.into());
            }
            let use_up =
                Command::User { name: name.clone(), change: UserChange::RevokeToken(link) };
            ledger.execute(&Actor::User(name.clone()), use_up)?;
            Ok(name)
        })
        .await
    }

    /// `settle` says whose it is, in the same commit.
    async fn begin_session(
        &self,
        method: &'static str,
        settle: impl FnOnce(&mut Ledger) -> Result<UserName, Failure> + Send + 'static,
    ) -> Result<Issued, Failure> {
        let issuer = self.0.issuer.clone();
        let begun = self.0.writer.run(move |ledger| {
            let user = settle(ledger)?;
            let expires_at = Some(ledger.now() + ledger.state().site().sign_in.session);
            let wanted = Wanted { kind: TokenKind::Session, label: method.into(), expires_at };
            issue(ledger, &issuer, &Actor::User(user.clone()), user, wanted)
        });
        begun.await
    }
}

fn issue(
    ledger: &mut Ledger,
    issuer: &Issuer,
    actor: &Actor,
    user: UserName,
    Wanted { kind, label, mut expires_at }: Wanted,
) -> Result<Issued, Failure> {
    // Only a token that gRPC clients use needs the site's fingerprint.
    let secret = match kind {
        TokenKind::Api | TokenKind::Session => issuer.issue().0,
        TokenKind::Feed | TokenKind::Link => eridis_proto::token::secret(),
    };
    let created_at = ledger.now();
    if kind == TokenKind::Link {
        expires_at = Some(expires_at.unwrap_or(Time::NEVER).min(created_at + LINK_LASTS));
    }
    let token = Token { digest: digest(secret.as_bytes()), kind, label, created_at, expires_at };
    let change = UserChange::IssueToken(token.clone());
    ledger.execute(actor, Command::User { name: user.clone(), change })?;
    Ok(Issued { user, secret, token })
}
