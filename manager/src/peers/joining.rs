//! Linking two sites by an invitation, on the side of each.

use std::time::Duration;

use eridis_engine::{Actor, Card, Command, PeerCommand, PeerName, Seconds, SiteId, Time};
use eridis_proto::v1::membership_service_client::MembershipServiceClient;
use eridis_proto::v1::{RedeemRequest, RedeemResponse, Regard};
use eridis_proto::{errors, token};
use tonic::{Code, Status};

use super::fault::quote;
use super::greeting::{introduce, regard};
use super::invitation::{Invitation, PEER_INVITATION};
use super::link::Link;
use super::{PeerFault, Peers, addresses, record, revoked};
use crate::api::status;
use crate::error::Failure;
use crate::startup::digest;
use crate::writer::Ledger;

/// It covers the other site's attempt to call back.
const JOIN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Invited {
    pub invitation: String,
    pub addresses: Vec<String>,
    pub expires: Time,
}

pub struct Joined {
    pub name: PeerName,
    pub already_linked: bool,
    pub introduced: Vec<PeerName>,
}

impl Peers {
    pub async fn invite(
        &self,
        actor: Actor,
        name: Option<PeerName>,
        valid_for: Seconds,
    ) -> Result<Invited, Failure> {
        let Card { id: site, addresses, .. } = self.own_card();
        let invitation = Invitation { site, secret: token::secret(), addresses };
        let invite =
            PeerCommand::Invite { secret: digest(invitation.secret.as_bytes()), valid_for, name };
        let made = self.0.writer.run(move |ledger| {
            ledger.execute(&actor, Command::Peers(invite))?;
            Ok(ledger.now() + valid_for)
        });
        let expires = made.await?;
        Ok(Invited {
            invitation: invitation.to_text(PEER_INVITATION),
            addresses: invitation.addresses,
            expires,
        })
    }

    /// The inviter commits first. If its reply is lost, the same call completes the link.
    pub async fn join(
        &self,
        actor: Actor,
        pasted: &str,
        name: Option<PeerName>,
    ) -> Result<Joined, Status> {
        let Invitation { site: id, secret, addresses } = Invitation::parse(pasted, PEER_INVITATION)
            .map_err(|problem| status::invalid("invitation", problem))?;
        let card = Card { id, site_name: String::new(), addresses };
        let (asker, link) =
            (actor.clone(), PeerCommand::Link { card: card.clone(), name: name.clone() });
        self.0.writer.run(move |ledger| rehearse(ledger, &asker, link)).await?;
        if id == self.0.id {
            let message = "this site made the invitation, and cannot join itself; run `eridis peer \
                join` at the other site. A manager started from a copy of this data directory is \
                the same site, so give it an empty one";
            return Err(refusal("OWN_INVITATION", message.into()));
        }

        let _joining = self.0.joining.lock().await;
        let roll = self.roll();
        let linked = roll.by_id(id).filter(|(_, peer)| peer.approved && !peer.revoked);
        let greeting = Some(self.greeting(id).await?);
        let reply = self.present(&card, RedeemRequest { secret: secret.into(), greeting }).await?;
        if let Some((known, _)) = linked.filter(|_| reply.repeated) {
            let message = format!(
                "this site has used the invitation already, and {known} is its peer; there is \
                 nothing more to do"
            );
            return Err(refusal("INVITATION_USED", message));
        }
        let former_regard = reply.former_regard();
        let heard = self.check(id, reply.greeting).map_err(|it| failed(PeerFault::Nonsense(it)))?;
        let already_linked = linked.is_some() && former_regard == Regard::Trusted;
        let joined = self.0.writer.run(move |ledger| {
            if former_regard == Regard::Removed {
                revoked(ledger, id)?;
            }
            ledger.execute(&actor, Command::Peers(PeerCommand::Link { card: heard.card, name }))?;
            let introduced = introduce(ledger, id, heard.introductions, true)?;
            let name = name_of(ledger, id)?;
            tracing::info!(peer = %name, by = %actor.name(), "joined a peer");
            Ok(Joined { name, already_linked, introduced })
        });
        Ok(joined.await?)
    }

    /// Answers a site that presents an invitation. It is used up only if that site can be reached.
    pub async fn welcome(
        &self,
        id: SiteId,
        request: RedeemRequest,
    ) -> Result<RedeemResponse, Status> {
        let heard =
            self.check(id, request.greeting).map_err(|it| status::invalid("greeting", it))?;
        let secret = digest(&request.secret);
        let redeem = PeerCommand::Redeem { secret, card: heard.card.clone() };
        // First, so that only someone who was invited can have this manager connect anywhere.
        let rehearsed = redeem.clone();
        self.0.writer.run(move |ledger| rehearse(ledger, &Actor::System, rehearsed)).await?;
        if let Err(fault) = Link::default().connect(self, &heard.card).await {
            let message = format!(
                "the inviting site answered, but from there this manager {fault}, and a link must \
                 work both ways; {}. Then use the same invitation again",
                addresses::remedy(&heard.card.addresses)
            );
            return Err(refusal("NO_WAY_BACK", message));
        }
        let redeemed = self.0.writer.run(move |ledger| {
            let before = (ledger.state().has_redeemed(id, &secret), regard(ledger.state(), id));
            if heard.regard == Regard::Removed && !before.0 {
                revoked(ledger, id)?;
            }
            record(ledger, redeem)?;
            tracing::info!(peer = %name_of(ledger, id)?, "a peer used an invitation");
            Ok(before)
        });
        let (repeated, former_regard) = redeemed.await?;
        let greeting = Some(self.greeting(id).await?);
        Ok(RedeemResponse { greeting, former_regard: former_regard.into(), repeated })
    }

    async fn present(&self, to: &Card, request: RedeemRequest) -> Result<RedeemResponse, Status> {
        let link = Link::default();
        if let Err(fault) = link.connect(self, to).await {
            let remedy = addresses::remedy(&to.addresses);
            let message = format!(
                "the inviting manager {fault}; {remedy}. If its address changes, ask for a new \
                 invitation"
            );
            return Err(refusal("PEER_UNREACHABLE", message));
        }
        let redeem =
            |transport| async { MembershipServiceClient::new(transport).redeem(request).await };
        link.call(self, to, JOIN_TIMEOUT, redeem).await.map_err(failed)
    }
}

/// Says whether `command` would be refused, and changes nothing.
fn rehearse(ledger: &Ledger, actor: &Actor, command: PeerCommand) -> Result<(), Failure> {
    ledger.state().decide(ledger.now(), actor, Command::Peers(command))?;
    Ok(())
}

fn name_of(ledger: &Ledger, id: SiteId) -> Result<PeerName, Failure> {
    Ok(ledger.state().peer_by_id(id).ok_or(Failure::Internal)?.0.clone())
}

/// The code is never the inviter's, which a client would take to be about its own token or manager.
fn failed(fault: PeerFault) -> Status {
    match fault {
        PeerFault::Refused(status) => {
            refusal(&quote(&errors::reason(&status).unwrap_or_default()), quote(status.message()))
        }
        PeerFault::Down(_) | PeerFault::Slow => {
            let message = "the inviting manager's answer did not arrive; run the same `eridis peer \
                join` again, which is safe and completes the link";
            refusal("JOIN_INTERRUPTED", message.into())
        }
        other => refusal("JOIN_FAILED", format!("the inviting manager {other}")),
    }
}

fn refusal(reason: &str, message: String) -> Status {
    errors::status(Code::FailedPrecondition, reason, message, None)
}
