//! Users, their tokens and their keys.

use super::changes::without_teammate;
use crate::user::is_valid_name;
use crate::{Actor, Event, Refusal, ReservationId, Role, State, TokenDigest, User, UserName};

const MOST_KEYS: usize = 32;

type Outcome = Result<Vec<Event>, Refusal>;

impl State {
    pub(super) fn add_user(&self, name: UserName, role: Role, token: TokenDigest) -> Outcome {
        if !is_valid_name(&name) {
            return Err(Refusal::BadUserName);
        } else if self.user(&name).is_some() {
            return Err(Refusal::UserExists(name));
        }
        let user = User { role, keys: Vec::new(), account: None };
        Ok(vec![Event::UserSet { name: name.clone(), user }, Event::TokenIssued { name, token }])
    }

    pub(super) fn remove_user(&self, name: UserName) -> Outcome {
        self.known_user(&name)?;
        let reservations: Vec<_> =
            self.book.of(&name, ReservationId(0)).map(|live| live.id).collect();
        if !reservations.is_empty() {
            return Err(Refusal::UserHasBookings { name, reservations });
        } else if self.users().all(|(other, role)| (role == Role::Operator) == (*other == name)) {
            return Err(Refusal::LastOperator(name));
        }
        let mut events: Vec<_> =
            self.book.all().filter_map(|live| without_teammate(live, &name)).collect();
        events.extend([Event::TokensRevoked { name: name.clone() }, Event::UserRemoved { name }]);
        Ok(events)
    }

    pub(super) fn replace_token(
        &self,
        actor: &Actor,
        name: UserName,
        token: TokenDigest,
    ) -> Outcome {
        self.own_user(actor, &name)?;
        Ok(vec![Event::TokensRevoked { name: name.clone() }, Event::TokenIssued { name, token }])
    }

    pub(super) fn set_key(
        &self,
        actor: &Actor,
        name: UserName,
        key: String,
        present: bool,
    ) -> Outcome {
        let keys = &self.own_user(actor, &name)?.keys;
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
        let mut user = before.clone();
        edit(&mut user);
        Ok(Vec::from_iter((user != *before).then_some(Event::UserSet { name, user })))
    }

    pub(super) fn known_user(&self, name: &UserName) -> Result<&User, Refusal> {
        self.user(name).ok_or_else(|| Refusal::UnknownUser(name.clone()))
    }

    /// A user that the actor may change: themselves, or anyone for an operator.
    fn own_user(&self, actor: &Actor, name: &UserName) -> Result<&User, Refusal> {
        match actor.name() == *name || self.is_operator(actor) {
            true => self.known_user(name),
            false => Err(Refusal::NotOperator),
        }
    }
}
