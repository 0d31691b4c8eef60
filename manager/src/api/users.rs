//! `UserService`.

use eridis_engine::{Actor, Command, Role, TokenDigest, UserName};
use eridis_proto::v1::user_service_server::UserService;
use eridis_proto::v1::{self, *};
use tonic::{Request, Response};

use super::{Api, Reply, open, paging, status, views};
use crate::error::Failure;

const LIST: &str = "users";

#[tonic::async_trait]
impl UserService for Api {
    async fn add_user(&self, request: Request<AddUserRequest>) -> Reply<AddUserResponse> {
        let (caller, request) = open(request);
        let role = match request.role.try_into().map_err(|error| status::invalid("role", error))? {
            v1::Role::Unspecified | v1::Role::User => Role::User,
            v1::Role::Operator => Role::Operator,
        };
        let add = |name, token| Command::AddUser { name, role, token };
        let (user, token) = self.issue(caller.actor, request.name.into(), add).await?;
        Ok(Response::new(AddUserResponse { user: Some(user), token }))
    }

    async fn list_users(&self, request: Request<ListUsersRequest>) -> Reply<ListUsersResponse> {
        let from: String = paging::start(LIST, &request.get_ref().page_token)?;
        let size = paging::size(request.get_ref().page_size);
        let page = self.writer.run(move |ledger| {
            let mut rest = ledger.state().users().skip_while(|(name, _)| ***name < *from);
            let users =
                rest.by_ref().take(size).map(|(name, role)| views::user(name, role)).collect();
            let next_page_token = paging::token(LIST, rest.next().map(|(name, _)| name));
            Ok(ListUsersResponse { users, next_page_token })
        });
        Ok(Response::new(page.await?))
    }

    async fn replace_token(
        &self,
        request: Request<ReplaceTokenRequest>,
    ) -> Reply<ReplaceTokenResponse> {
        let (caller, request) = open(request);
        let replace = |name, token| Command::ReplaceToken { name, token };
        let (user, token) = self.issue(caller.actor, request.name.into(), replace).await?;
        Ok(Response::new(ReplaceTokenResponse { user: Some(user), token }))
    }

    async fn remove_user(&self, request: Request<RemoveUserRequest>) -> Reply<RemoveUserResponse> {
        let (caller, request) = open(request);
        let by = caller.actor.name();
        let remove = Command::RemoveUser { name: request.name.as_str().into() };
        self.writer.run(move |ledger| ledger.execute(&caller.actor, remove)).await?;
        tracing::info!(user = request.name, %by, "user removed");
        Ok(Response::new(RemoveUserResponse {}))
    }
}

impl Api {
    /// Gives `name` a new token, by way of `command`.
    async fn issue(
        &self,
        actor: Actor,
        name: UserName,
        command: impl FnOnce(UserName, TokenDigest) -> Command,
    ) -> Result<(User, String), Failure> {
        let (token, digest) = self.issuer.issue();
        let (command, issuer, by) =
            (command(name.clone(), digest), self.issuer.clone(), actor.name());
        let issued = self.writer.run_then(
            move |ledger| {
                ledger.execute(&actor, command)?;
                Ok((ledger.state().role(&name).ok_or(Failure::Internal)?, name))
            },
            move |(role, name), _| {
                tracing::info!(user = %name, %role, %by, "token issued");
                // The old token is void by now, so the caller must get the new one in any case.
                if role == Role::Operator
                    && let Err(error) = issuer.keep(&name, &token)
                {
                    tracing::error!("{error}");
                }
                Ok((views::user(&name, role), token))
            },
        );
        issued.await
    }
}
