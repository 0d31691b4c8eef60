//! Who may do what.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{NodeSet, Origin, Token};

pub type UserName = Arc<str>;

pub(crate) const MOST_KEYS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    User,
    Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub role: Role,
    /// SSH public keys.
    pub keys: Vec<String>,
    /// The account on the nodes that an operator mapped them to.
    pub account: Option<String>,
    pub origin: Origin,
    /// A local user's, as a salted hash.
    pub password: Option<String>,
    /// An IANA name. `None` for the site's.
    pub timezone: Option<String>,
    pub mail: crate::notices::MailChoice,
    pub disabled: bool,
}

impl User {
    pub(crate) fn new(role: Role) -> Self {
        let (keys, account, origin, password, timezone, mail) = Default::default();
        Self { role, keys, account, origin, password, timezone, mail, disabled: false }
    }
}

/// The first five are for the user too, and the rest only for operators.
#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum UserChange {
    SetTimezone(Option<String>),
    SetMail(crate::notices::MailChoice),
    /// Ends every session but `keep`.
    SetPassword {
        hash: String,
        keep: TokenDigest,
    },
    /// Only an operator issues a link.
    IssueToken(Token),
    RevokeToken(TokenDigest),
    SetRole(Role),
    /// Revokes every token, key and password. Bookings stay.
    Disable,
    Enable,
    /// Gives the user to the next outside identity that has their name.
    Connect,
}

/// A sensor agent's credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    /// The nodes that it may speak for.
    pub nodes: NodeSet,
    /// Whether it runs on its node, rather than polling meters from elsewhere.
    pub resident: bool,
    pub token: TokenDigest,
    /// Whether it enforces access to its node, as it last said. `None` until it has.
    pub enforces: Option<bool>,
}

impl Agent {
    pub(crate) fn may_enforce(&self) -> bool {
        self.resident && self.enforces != Some(false)
    }
}

/// The hash of a token. The engine never sees the token itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TokenDigest(pub [u8; 32]);

/// Who gives a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Actor {
    /// The process that runs the engine. It has an operator's rights.
    System,
    User(UserName),
    /// Another site's manager, which counts as one user.
    Peer(crate::PeerName),
}

impl Actor {
    /// Also the owner of what the actor books. No user can take the name of [`Actor::System`].
    pub fn name(&self) -> UserName {
        match self {
            Self::System => "(system)".into(),
            Self::User(name) => name.clone(),
            Self::Peer(name) => crate::peer::owner_for(name),
        }
    }
}

/// Of a user, or of an agent that has no node's name.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-@".contains(letter))
}
