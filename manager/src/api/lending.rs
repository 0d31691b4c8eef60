//! `LendingService`.

use eridis_engine::federation::{Answer, LoanKey, Message, Report};
use eridis_engine::{Actor, PeerName};
use eridis_proto::v1::lending_service_server::LendingService;
use eridis_proto::v1::{ExchangeRequest, ExchangeResponse};
use tonic::{Request, Response};

use super::guards::open_as;
use super::{Api, Reply, status};
use crate::error::Failure;
use crate::federation::wire;
use crate::peers::PeerCaller;

#[tonic::async_trait]
impl LendingService for Api {
    async fn exchange(&self, request: Request<ExchangeRequest>) -> Reply<ExchangeResponse> {
        let (caller, request): (PeerCaller, _) = open_as(request);
        let message = wire::decode(&request.message);
        let mut message = message.map_err(|problem| status::invalid("message", problem))?;
        wire::keep_only_keys(&mut message);
        let mut inspected = None;
        match message {
            Message::Enquiry { .. } | Message::Survey { .. } | Message::Hold { .. } => {
                caller.check_clock()?
            }
            Message::Inspect(key) => inspected = Some(key),
            Message::Preview { .. } | Message::Order(_) | Message::Report(_) => {}
        }
        let mut answer = self.federation.receive(caller.name.clone(), message).await?;
        if let Answer::Report(report) = &mut answer {
            self.federation.add_entrance(&caller.name, report);
            if let Some(key) = inspected {
                self.add_progress(caller.name, key, report).await?;
            }
        }
        Ok(Response::new(ExchangeResponse { answer: wire::encode(&answer) }))
    }
}

impl Api {
    async fn add_progress(
        &self,
        home: PeerName,
        key: LoanKey,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let lent = self.writer.run(move |ledger| Ok(ledger.state().lent(&home, key).cloned()));
        if let Some(lent) = lent.await? {
            report.holding.receipt = self.energy.so_far(&lent).await;
            let unready = self.viewer(&Actor::System).view(&lent).unready.into_iter();
            report.unready = unready.map(|some| (some.hostlist, some.reason)).collect();
        }
        Ok(())
    }
}
