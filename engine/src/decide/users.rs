//! Users, their roles and their keys.

use super::changes::without_teammate;
use crate::user::{MOST_KEYS, is_valid_name};
use crate::{
    Actor, Event, Identity, Origin, Refusal, ReservationId, Role, State, Time, TokenDigest,
    TokenKind, User, UserChange, UserName,
};

pub(super) type Outcome = Result<Vec<Event>, Refusal>;

impl State {
    pub(super) fn add_user(
        &self,
        now: Time,
        name: UserName,
        role: Role,
        token: TokenDigest,
    ) -> Outcome {
        if !is_valid_name(&name) {
            return Err(Refusal::BadUserName);
        } else if self.user(&name).is_some() {
            return Err(Refusal::UserExists(name));
        }
        let added = Event::UserSet { name: name.clone(), user: User::new(role).into() };
        Ok(vec![added, super::tokens::first(now, name, token)])
    }

    pub(super) fn remove_user(&self, name: UserName) -> Outcome {
        self.known_user(&name)?;
        let reservations: Vec<_> =
            self.book.of(&name, ReservationId(0)).map(|live| live.id).collect();
        if !reservations.is_empty() {
            return Err(Refusal::UserHasBookings { name, reservations });
        }
        self.check_not_last_operator(&name)?;
        let mut events: Vec<_> =
            self.book.all().filter_map(|live| without_teammate(live, &name)).collect();
        events.extend(self.revoking(&name, |_| true));
        events.push(Event::UserRemoved { name });
        Ok(events)
    }

    pub(super) fn change_user(
        &self,
        now: Time,
        actor: &Actor,
        name: UserName,
        change: UserChange,
    ) -> Outcome {
        let user = self.own_user(actor, &name)?;
        match change {
            UserChange::SetTimezone(zone) => self.edit_user(name, |user| user.timezone = zone),
            UserChange::SetMail(mail) => self.edit_user(name, |user| user.mail = mail),
            UserChange::SetPassword { .. } if user.origin != Origin::Local => {
                Err(Refusal::NotLocal(name))
            }
            UserChange::SetPassword { hash, keep } => {
                let ended = self.revoking(&name, |token| {
                    matches!(token.kind, TokenKind::Session | TokenKind::Link)
                        && token.digest != keep
                });
                let set = self.edit_user(name, |user| user.password = Some(hash))?;
                Ok(set.into_iter().chain(ended).collect())
            }
            UserChange::RevokeToken(digest) => {
                let revoked = self.revoking(&name, |token| token.digest == digest);
                Ok(vec![revoked.ok_or(Refusal::UnknownToken)?])
            }
            UserChange::IssueToken(token)
                if token.kind != TokenKind::Link || self.is_operator(actor) =>
            {
                self.issue_token(now, name, token)
            }
            UserChange::IssueToken(_) => Err(Refusal::NotOperator),
            _ if !self.is_operator(actor) => Err(Refusal::NotOperator),
            UserChange::SetRole(role) => {
                if role != Role::Operator {
                    self.check_not_last_operator(&name)?;
                }
                self.edit_user(name, |user| user.role = role)
            }
            UserChange::Disable => {
                self.check_not_last_operator(&name)?;
                let revoked = self.revoking(&name, |_| true);
                let disabled = self.edit_user(name, |user| {
                    (user.disabled, user.password, user.keys) = (true, None, Vec::new());
                })?;
                Ok(revoked.into_iter().chain(disabled).collect())
            }
            UserChange::Enable => self.edit_user(name, |user| user.disabled = false),
            UserChange::Connect => {
                self.edit_user(name, |user| (user.origin, user.password) = (Origin::Awaited, None))
            }
        }
    }

    /// The user that a provider's `identity` is.
    pub fn user_with(&self, identity: &Identity) -> Option<&UserName> {
        let mut users = self.core.users.iter();
        users.find(|(_, user)| user.origin.is(identity)).map(|(name, _)| name)
    }

    /// A name that is or was someone else's is never taken over, unless an operator said so.
    pub(super) fn recognise(
        &self,
        identity: Identity,
        name: UserName,
        role: Option<Role>,
    ) -> Outcome {
        let awaited = || {
            let mut users = self.core.users.iter();
            let found = users.find(|(other, user)| {
                user.origin == Origin::Awaited && other.eq_ignore_ascii_case(&name)
            });
            found.map(|(name, _)| name)
        };
        if let Some(known) = self.user_with(&identity).or_else(awaited) {
            self.enabled_user(known)?;
            // The provider's word goes, even for the last operator.
            return self.edit_user(known.clone(), |user| {
                (user.origin, user.role) = (Origin::Outside(identity), role.unwrap_or(user.role));
            });
        }
        let others = self.core.removed_users.iter().filter(|(_, origin)| !origin.is(&identity));
        let mut taken = self.core.users.keys().chain(others.map(|(name, _)| name));
        if !is_valid_name(&name) {
            return Err(Refusal::BadUserName);
        } else if let Some(taken) = taken.find(|other| other.eq_ignore_ascii_case(&name)) {
            return Err(Refusal::NameTaken(taken.clone()));
        }
        let user =
            User { origin: Origin::Outside(identity), ..User::new(role.unwrap_or(Role::User)) };
        Ok(vec![Event::UserSet { name, user: user.into() }])
    }

    pub(super) fn set_key(
        &self,
        actor: &Actor,
        name: UserName,
        key: String,
        present: bool,
    ) -> Outcome {
        self.own_user(actor, &name)?;
        let keys = &self.enabled_user(&name)?.keys;
        match (present, keys.contains(&key)) {
            (true, true) => Ok(Vec::new()),
            (true, _) if keys.len() >= MOST_KEYS => {
                Err(Refusal::TooMany { what: "keys for a user", limit: MOST_KEYS })
            }
            (true, _) => self.edit_user(name, |user| user.keys.push(key)),
            (false, _) => self.edit_user(name, |user| user.keys.retain(|other| *other != key)),
        }
    }

    pub(super) fn edit_user(&self, name: UserName, edit: impl FnOnce(&mut User)) -> Outcome {
        let before = self.known_user(&name)?;
        let mut user = Box::new(before.clone());
        edit(&mut user);
        Ok(Vec::from_iter((*user != *before).then_some(Event::UserSet { name, user })))
    }

    pub(super) fn known_user(&self, name: &UserName) -> Result<&User, Refusal> {
        self.user(name).ok_or_else(|| Refusal::UnknownUser(name.clone()))
    }

    pub(crate) fn enabled_user(&self, name: &UserName) -> Result<&User, Refusal> {
        let user = self.known_user(name)?;
        if user.disabled { Err(Refusal::UserDisabled(name.clone())) } else { Ok(user) }
    }

    /// A user that the actor may change: themselves, or anyone for an operator.
    pub(super) fn own_user(&self, actor: &Actor, name: &UserName) -> Result<&User, Refusal> {
        match actor.name() == *name || self.is_operator(actor) {
            true => self.known_user(name),
            false => Err(Refusal::NotOperator),
        }
    }

    /// Those who are not disabled.
    pub fn operators(&self) -> impl Iterator<Item = &UserName> {
        let users = self.core.users.iter();
        users
            .filter(|(_, user)| user.role == Role::Operator && !user.disabled)
            .map(|(name, _)| name)
    }

    fn check_not_last_operator(&self, name: &UserName) -> Result<(), Refusal> {
        match self.operators().eq([name]) {
            true => Err(Refusal::LastOperator(name.clone())),
            false => Ok(()),
        }
    }
}
