//! The mail and webhooks that wait to be sent.
//!
//! The queues are part of the state and follow from events. So a message is on disk with the change
//! that it tells of, and goes wherever the journal goes.

mod queueing;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{
    Event, Interval, Millijoules, NodeSet, Refusal, Reservation, ReservationId, Seconds, State,
    Status, Time, UserName,
};

const MOST_WEBHOOKS: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NoticeRules {
    /// How long before its end a booking is told of it.
    pub ending_soon: Seconds,
    /// The settings of the mail server. They say where a password is kept, and never hold one.
    pub mail: Option<BTreeMap<String, String>>,
    /// A user who gave no address has their name at this domain.
    pub domain: Option<String>,
}

impl Default for NoticeRules {
    fn default() -> Self {
        Self { ending_soon: Seconds::MINUTE * 15, mail: None, domain: None }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Ready,
    Moved,
    Degraded,
    EndingSoon,
    Ended,
    /// Any other notice on the booking.
    Notice,
}

/// What a user has said of their mail.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MailChoice {
    pub address: Option<String>,
    pub muted: BTreeSet<Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Shape {
    Json,
    Slack,
    Mattermost,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    /// Its path is as good as a password.
    pub url: String,
    pub shape: Shape,
    pub secret: String,
    pub muted: BTreeSet<Kind>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Receiver {
    Mail(UserName),
    Webhook(String),
}

/// The booking is described as it was then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// Rises with each message of the site.
    pub number: u64,
    pub at: Time,
    pub kind: Kind,
    pub id: ReservationId,
    pub owner: UserName,
    pub status: Status,
    pub booked: Interval,
    pub nodes: NodeSet,
    /// Of a booking that re-planning moved.
    pub old_start: Option<Time>,
    /// The text of a notice. It may be empty.
    pub detail: String,
    /// Of a booking that ran and is over.
    pub energy: Option<Millijoules>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoticeCommand {
    /// `None` removes it, with its queue. Setting it again keeps the queue.
    SetWebhook { name: String, webhook: Option<Webhook> },
    /// Tells of these bookings that they are ready, and of any others that they end soon.
    Announce(Vec<ReservationId>),
    /// The message with this number was sent, or is given up.
    Settle { receiver: Receiver, number: u64, sent: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoticeEvent {
    WebhookSet { name: String, webhook: Option<Webhook> },
    Ready(ReservationId),
    EndingSoon { end: Time, id: ReservationId },
    Settled { receiver: Receiver, number: u64, sent: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Outbox {
    webhooks: BTreeMap<String, Webhook>,
    last_number: u64,
    /// Oldest first, and never empty.
    queues: BTreeMap<Receiver, VecDeque<Message>>,
    given_up: BTreeMap<Receiver, u64>,
    /// Started, and not yet said to be ready.
    starting: BTreeSet<ReservationId>,
    /// By their ends. One whose end has changed since is passed over.
    ending: BTreeSet<(Time, ReservationId)>,
}

impl State {
    pub fn webhooks(&self) -> &BTreeMap<String, Webhook> {
        &self.core.outbox.webhooks
    }

    /// Where the mail of a user goes. `None` if they get none.
    pub fn mail_address(&self, name: &str) -> Option<String> {
        let (user, rules) = (self.user(name).filter(|user| !user.disabled)?, &self.site().notices);
        let usual = || match name.contains('@') {
            true => Some(name.into()),
            false => rules.domain.as_ref().map(|domain| format!("{name}@{domain}")),
        };
        user.mail.address.clone().or_else(usual)
    }

    /// Those for whom a message waits.
    pub fn receivers(&self) -> impl Iterator<Item = &Receiver> {
        self.core.outbox.queues.keys()
    }

    pub fn next_message(&self, receiver: &Receiver) -> Option<&Message> {
        self.core.outbox.queues.get(receiver)?.front()
    }

    /// How many wait, and how many were given up.
    pub fn message_counts(&self, receiver: &Receiver) -> (usize, u64) {
        let Outbox { queues, given_up, .. } = &self.core.outbox;
        (queues.get(receiver).map_or(0, VecDeque::len), given_up.get(receiver).map_or(0, |it| *it))
    }

    /// The active bookings that have yet to be announced as ready.
    pub fn unannounced(&self) -> impl Iterator<Item = &Reservation> {
        let started = self.core.outbox.starting.iter().filter_map(|&id| self.book.get(id));
        started.filter(|reservation| reservation.status == Status::Active)
    }

    pub(crate) fn decide_notices(
        &self,
        now: Time,
        command: NoticeCommand,
    ) -> Result<Vec<Event>, Refusal> {
        let outbox = &self.core.outbox;
        let events = match command {
            NoticeCommand::SetWebhook { name, webhook } => {
                match (outbox.webhooks.contains_key(&name), &webhook) {
                    (false, None) => return Err(Refusal::UnknownWebhook(name)),
                    (false, Some(_)) if outbox.webhooks.len() >= MOST_WEBHOOKS => {
                        return Err(Refusal::TooMany { what: "webhooks", limit: MOST_WEBHOOKS });
                    }
                    _ => vec![NoticeEvent::WebhookSet { name, webhook }],
                }
            }
            NoticeCommand::Announce(ready) => {
                let ready = ready.into_iter().filter(|id| outbox.starting.contains(id));
                let soon = now + self.site().notices.ending_soon;
                let ending = outbox.ending.iter().take_while(|(end, _)| *end <= soon);
                let ending = ending.map(|&(end, id)| NoticeEvent::EndingSoon { end, id });
                ready.map(NoticeEvent::Ready).chain(ending).collect()
            }
            NoticeCommand::Settle { receiver, number, sent } => {
                let is_next = self.next_message(&receiver).is_some_and(|it| it.number == number);
                Vec::from_iter(is_next.then_some(NoticeEvent::Settled { receiver, number, sent }))
            }
        };
        Ok(events.into_iter().map(Event::Notices).collect())
    }
}
