//! A user's mail and, for operators, the site's webhooks.

use askama::Template;
use axum::routing::{get, post};
use eridis_proto::v1::{
    AddWebhookRequest, GetMailRequest, ListWebhooksRequest, Mail, NoticeKind, RemoveWebhookRequest,
    SetMailRequest, TestMailRequest, TestWebhookRequest, Webhook, WebhookShape,
};

use crate::Routes;
use crate::profile::secrets::Secret;
use crate::shell::{Answer, Form, Operator, Page, Visitor, done, text};

const PAGE: &str = "/profile/notices";
const SHAPES: [(&str, &str); 3] =
    [("json", "Signed JSON"), ("slack", "Slack"), ("mattermost", "Mattermost")];

pub fn routes() -> Routes {
    let blank = Form::default;
    Routes::new()
        .route(PAGE, get(async move |visitor| show(visitor, blank(), blank(), None).await))
        .route("/profile/notices/mail", post(set_mail))
        .route("/profile/notices/mail/test", post(test_mail))
        .route("/profile/notices/webhooks", post(add_webhook))
        .route("/profile/notices/webhooks/test", post(test_webhook))
        .route("/profile/notices/webhooks/remove", post(remove_webhook))
}

#[derive(Template)]
#[template(path = "notices/page.html")]
struct Notices<'a> {
    visitor: &'a Visitor,
    mail: Mail,
    mailing: &'a Form,
    webhooks: Vec<Webhook>,
    adding: &'a Form,
    secret: Option<Secret>,
}

fn shape_of(webhook: &Webhook) -> String {
    text::word(webhook.shape().as_str_name(), "WEBHOOK_SHAPE_")
}

async fn show(visitor: Visitor, mut mailing: Form, adding: Form, secret: Option<Secret>) -> Answer {
    let mut api = visitor.manager.notices();
    let mail = api.get_mail(GetMailRequest::default()).await?.into_inner().mail.unwrap_or_default();
    let webhooks = match visitor.is_operator {
        true => api.list_webhooks(ListWebhooksRequest {}).await?.into_inner().webhooks,
        false => Vec::new(),
    };
    if mailing.pairs().next().is_none() {
        mailing.set("address", &mail.address);
        let wanted =
            NoticeKind::OPTIONAL.into_iter().filter(|&it| !mail.muted.contains(&it.into()));
        wanted.for_each(|kind| mailing.set(&kind.word(), "on"));
    }
    let sent = if adding.is_sound() { &mailing } else { &adding };
    let page =
        Notices { visitor: &visitor, mail, mailing: &mailing, webhooks, adding: &adding, secret };
    Page::with_form("Notices", sent, &page)
}

async fn set_mail(visitor: Visitor, mut form: Form) -> Answer {
    let muted = NoticeKind::OPTIONAL.into_iter().filter(|kind| !form.has(&kind.word()));
    let (address, muted) = (form.text("address").into(), muted.map(i32::from).collect());
    let request = SetMailRequest { user: String::new(), address, muted };
    match visitor.manager.notices().set_mail(request).await {
        Ok(_) => return done(PAGE, "Your choices are saved."),
        Err(status) => form.refuse(status, &["address"], &visitor.clock)?,
    }
    show(visitor, form, Form::default(), None).await
}

async fn test_mail(Operator(visitor): Operator) -> Answer {
    let sent = visitor.manager.notices().test_mail(TestMailRequest::default()).await?;
    done(PAGE, format!("The server took a mail for {}.", sent.into_inner().sent_to))
}

async fn add_webhook(Operator(visitor): Operator, mut form: Form) -> Answer {
    let shape = format!("WEBHOOK_SHAPE_{}", form.text("shape").to_uppercase());
    let request = AddWebhookRequest {
        name: form.text("name").into(),
        url: form.text("url").into(),
        shape: WebhookShape::from_str_name(&shape).unwrap_or_default().into(),
        muted: Vec::new(),
    };
    match visitor.manager.notices().add_webhook(request).await {
        Ok(added) => {
            let added = added.into_inner();
            let advice = "A receiver checks each post's signature with it. Chat servers need none.";
            let title = format!("The secret of “{}”", added.name);
            let secret = Secret { title, advice, text: added.secret };
            return show(visitor, Form::default(), Form::default(), Some(secret)).await;
        }
        Err(status) => form.refuse(status, &["name", "url"], &visitor.clock)?,
    }
    show(visitor, Form::default(), form, None).await
}

async fn test_webhook(Operator(visitor): Operator, form: Form) -> Answer {
    let request = TestWebhookRequest { name: form.text("name").into() };
    visitor.manager.notices().test_webhook(request).await?;
    done(PAGE, "The receiver took the test.")
}

async fn remove_webhook(Operator(visitor): Operator, form: Form) -> Answer {
    let request = RemoveWebhookRequest { name: form.text("name").into() };
    visitor.manager.notices().remove_webhook(request).await?;
    done(PAGE, "The webhook is removed.")
}
