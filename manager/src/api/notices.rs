//! `NoticeService`.

use std::collections::BTreeSet;

use eridis_devices::{Endpoint, check_mail_address, new_signing_secret};
use eridis_engine::notices::{self, Kind, MailChoice, NoticeCommand, Receiver, Shape};
use eridis_engine::{Actor, Command, Refusal, State, UserChange, UserName, is_valid_name};
use eridis_proto::v1::notice_service_server::NoticeService;
use eridis_proto::v1::*;
use tonic::{Request, Response, Status};

use super::{Api, Reply, open, status, views};
use crate::error::Failure;
use crate::notices::Notices;

const KINDS: [(Kind, NoticeKind); 6] = [
    (Kind::Ready, NoticeKind::Ready),
    (Kind::Moved, NoticeKind::Moved),
    (Kind::Degraded, NoticeKind::Degraded),
    (Kind::EndingSoon, NoticeKind::EndingSoon),
    (Kind::Ended, NoticeKind::Ended),
    (Kind::Notice, NoticeKind::Notice),
];

#[tonic::async_trait]
impl NoticeService for Api {
    async fn get_mail(&self, request: Request<GetMailRequest>) -> Reply<GetMailResponse> {
        let (caller, request) = open(request);
        let user = self.own_or_operated(&caller.actor, &request.user, "mail")?;
        Ok(Response::new(GetMailResponse { mail: Some(self.mail(user).await?) }))
    }

    async fn set_mail(&self, request: Request<SetMailRequest>) -> Reply<SetMailResponse> {
        let (caller, request) = open(request);
        let user = self.own_or_operated(&caller.actor, &request.user, "mail")?;
        let address = Some(request.address.trim().to_owned()).filter(|it| !it.is_empty());
        let checked = address.as_deref().map(check_mail_address).transpose();
        checked.map_err(|problem| status::invalid("address", problem))?;
        let muted = kinds(&request.muted)?;
        if muted.contains(&Kind::Degraded) || muted.contains(&Kind::Notice) {
            let problem =
                "that kind may need an answer; mute only ready, moved, ending-soon or ended";
            return Err(status::invalid("muted", problem));
        }
        let change = UserChange::SetMail(MailChoice { address, muted });
        let set = Command::User { name: user.clone(), change };
        self.writer.run(move |ledger| ledger.execute(&caller.actor, set)).await?;
        self.notices.try_again(&Receiver::Mail(user.clone()));
        Ok(Response::new(SetMailResponse { mail: Some(self.mail(user).await?) }))
    }

    async fn test_mail(&self, request: Request<TestMailRequest>) -> Reply<TestMailResponse> {
        let (caller, request) = open(request);
        // Anyone may give any address, so only operators can make mail go out at will.
        self.for_operators(&caller.actor, "a test mail")?;
        let user = self.own_or_operated(&caller.actor, &request.user, "mail")?;
        let sent_to = self.mail(user.clone()).await?.goes_to;
        self.notices.test(Receiver::Mail(user)).await?.map_err(status::undelivered)?;
        Ok(Response::new(TestMailResponse { sent_to }))
    }

    async fn list_webhooks(
        &self,
        request: Request<ListWebhooksRequest>,
    ) -> Reply<ListWebhooksResponse> {
        self.for_operators(&open(request).0.actor, "the list of webhooks")?;
        let notices = self.notices.clone();
        let listed = self.writer.run(move |ledger| {
            let state = ledger.state();
            let view = |(name, webhook): (&String, &notices::Webhook)| Webhook {
                name: name.clone(),
                origin: Endpoint::new(&webhook.url).map(|it| it.origin()).unwrap_or_default(),
                shape: match webhook.shape {
                    Shape::Json => WebhookShape::Json,
                    Shape::Slack => WebhookShape::Slack,
                    Shape::Mattermost => WebhookShape::Mattermost,
                }
                .into(),
                muted: view_kinds(&webhook.muted),
                deliveries: Some(deliveries(&Receiver::Webhook(name.clone()), state, &notices)),
            };
            Ok(state.webhooks().iter().map(view).collect())
        });
        Ok(Response::new(ListWebhooksResponse { webhooks: listed.await? }))
    }

    async fn add_webhook(&self, request: Request<AddWebhookRequest>) -> Reply<AddWebhookResponse> {
        let (caller, request) = open(request);
        self.for_operators(&caller.actor, "adding a webhook")?;
        let (name, url) = (request.name.trim().to_owned(), request.url.trim().to_owned());
        if !is_valid_name(&name) {
            return Err(status::invalid("name", "use up to 64 letters, digits and . _ - @"));
        }
        Endpoint::new(&url).map_err(|problem| status::invalid("url", problem))?;
        let shape = WebhookShape::try_from(request.shape);
        let shape = match shape.map_err(|error| status::invalid("shape", error))? {
            WebhookShape::Unspecified | WebhookShape::Json => Shape::Json,
            WebhookShape::Slack => Shape::Slack,
            WebhookShape::Mattermost => Shape::Mattermost,
        };
        let (secret, muted) = (new_signing_secret(), kinds(&request.muted)?);
        let webhook = notices::Webhook { url, shape, secret: secret.clone(), muted };
        self.set_webhook(caller.actor, &name, Some(webhook)).await?;
        Ok(Response::new(AddWebhookResponse { name, secret }))
    }

    async fn remove_webhook(
        &self,
        request: Request<RemoveWebhookRequest>,
    ) -> Reply<RemoveWebhookResponse> {
        let (caller, request) = open(request);
        self.set_webhook(caller.actor, &request.name, None).await?;
        Ok(Response::new(RemoveWebhookResponse {}))
    }

    async fn test_webhook(
        &self,
        request: Request<TestWebhookRequest>,
    ) -> Reply<TestWebhookResponse> {
        let (caller, request) = open(request);
        self.for_operators(&caller.actor, "testing a webhook")?;
        self.notices.test(Receiver::Webhook(request.name)).await?.map_err(status::undelivered)?;
        Ok(Response::new(TestWebhookResponse {}))
    }
}

impl Api {
    pub(super) fn for_operators(&self, actor: &Actor, what: &str) -> Result<(), Status> {
        match self.viewer(actor).is_operator {
            true => Ok(()),
            false => Err(status::private(what, "operators")),
        }
    }

    async fn mail(&self, name: UserName) -> Result<Mail, Failure> {
        let notices = self.notices.clone();
        let read = self.writer.run(move |ledger| {
            let state = ledger.state();
            let user = state.user(&name).ok_or_else(|| Refusal::UnknownUser(name.clone()))?;
            Ok(Mail {
                user: name.to_string(),
                enabled: state.site().notices.mail.is_some(),
                goes_to: state.mail_address(&name).unwrap_or_default(),
                address: user.mail.address.clone().unwrap_or_default(),
                muted: view_kinds(&user.mail.muted),
                deliveries: Some(deliveries(&Receiver::Mail(name.clone()), state, &notices)),
            })
        });
        read.await
    }

    async fn set_webhook(
        &self,
        actor: Actor,
        name: &str,
        webhook: Option<notices::Webhook>,
    ) -> Result<(), Failure> {
        let set = Command::Notices(NoticeCommand::SetWebhook { name: name.into(), webhook });
        self.writer.run(move |ledger| ledger.execute(&actor, set)).await?;
        self.notices.try_again(&Receiver::Webhook(name.into()));
        Ok(())
    }
}

fn deliveries(receiver: &Receiver, state: &State, notices: &Notices) -> Deliveries {
    let ((waiting, given_up), trouble) =
        (state.message_counts(receiver), notices.trouble(receiver));
    Deliveries {
        waiting: waiting as u32,
        given_up,
        next_try: trouble.as_ref().and_then(|trouble| views::time(trouble.next_try)),
        problem: trouble.map(|trouble| trouble.cause).unwrap_or_default(),
    }
}

fn kinds(asked: &[i32]) -> Result<BTreeSet<Kind>, Status> {
    let kind = |&number: &i32| {
        let found = KINDS.into_iter().find(|(_, shown)| i32::from(*shown) == number);
        found.map(|(kind, _)| kind).ok_or_else(|| status::invalid("muted", "there is no such kind"))
    };
    asked.iter().map(kind).collect()
}

fn view_kinds(kinds: &BTreeSet<Kind>) -> Vec<i32> {
    KINDS.into_iter().filter(|(kind, _)| kinds.contains(kind)).map(|(_, it)| it.into()).collect()
}
