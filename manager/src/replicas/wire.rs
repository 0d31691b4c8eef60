//! What replicas say to one another. Any letter may be lost, repeated or late.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use eridis_engine::{Seconds, Time};
use futures::future::BoxFuture;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::sync::watch;
use tokio::time::timeout;

use super::machine::{self, Meta, Snapshot};
use super::{Member, Replica, ReplicaId, Types, Vote};
use crate::Clock;
use crate::directory::ROOM_FOR_TICKS;
use crate::federation::wire::{decode, encode};
use crate::platform::{BEAT, PARCEL};
use crate::store::{Export, Record};
use crate::writer::Clerk;

/// Rises whenever replicas of two versions could misunderstand each other.
const PROTOCOL: u32 = 1;
// In beats.
/// The next heartbeat goes out by then, so that a follower with a slow disk still hears its leader.
const HEARTBEAT_PATIENCE: u32 = 3;
/// For each parcel.
const PATIENCE: u32 = 40;
/// sled takes a few times the size of what it is given.
const ROOM_PER_BYTE: usize = 3;

/// Carries letters between replicas.
pub trait Post: Send + Sync {
    /// Gives the answer, or within `patience` why there is none.
    fn send(
        &self,
        to: &Member,
        letter: Vec<u8>,
        patience: Duration,
    ) -> BoxFuture<'static, Result<Vec<u8>, String>>;
}

#[derive(Serialize, Deserialize)]
struct Letter {
    protocol: u32,
    from: ReplicaId,
    /// Another replica may have come to live at the address.
    to: ReplicaId,
    time: Option<Time>,
    request: Request,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    HandOver(TransferLeaderRequest<Types>),
    Part {
        place: Place,
        records: Vec<(ByteBuf, ByteBuf)>,
    },
    Install {
        place: Place,
        vote: Vote,
        meta: Meta,
    },
    /// Asks for a vote, and to be sought at these addresses.
    Enlist(Member),
}

/// The number of a snapshot's transfer, and of the parts that came before.
type Place = (u64, u32);

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Appended(StreamAppendResult<Types>),
    Voted(VoteResponse<Types>),
    HandedOver(TransferLeaderResponse<Types>),
    Installed(SnapshotResponse<Types>),
    Noted,
    /// The sender is no longer one of the site's replicas.
    Removed,
}

type Reply = Result<(Answer, Option<Time>), String>;

#[derive(Default)]
pub struct Incoming {
    place: Place,
    records: Vec<Record>,
}

#[derive(Clone)]
pub struct Courier(Arc<Satchel>);

struct Satchel {
    id: ReplicaId,
    post: Arc<dyn Post>,
    clerk: Clerk,
    clock: Arc<dyn Clock>,
    /// A leader's time, and the monotonic clock when it was heard.
    heard: Mutex<Option<(Time, Duration)>>,
    removed: watch::Sender<bool>,
}

impl Courier {
    pub fn new(id: ReplicaId, post: Arc<dyn Post>, clerk: Clerk, clock: Arc<dyn Clock>) -> Self {
        let (heard, removed) = <_>::default();
        Self(Arc::new(Satchel { id, post, clerk, clock, heard, removed }))
    }

    pub fn id(&self) -> ReplicaId {
        self.0.id
    }

    pub fn clerk(&self) -> &Clerk {
        &self.0.clerk
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.0.clock
    }

    pub fn time(&self) -> Option<Time> {
        let (time, at) = (*lock(&self.0.heard))?;
        Some(time + Seconds(self.0.clock.read().1.saturating_sub(at).as_secs() as i64))
    }

    pub fn note_time(&self, time: Time) {
        *lock(&self.0.heard) = Some((time, self.0.clock.read().1));
    }

    pub fn is_removed(&self) -> bool {
        *self.0.removed.borrow()
    }

    pub async fn removal(&self) {
        // It cannot fail while the sender lives.
        let _ = self.0.removed.subscribe().wait_for(|&removed| removed).await;
    }

    /// `work` is how many parcels the other side has to go through, besides the letter.
    pub async fn send(
        &self,
        (to, member): (ReplicaId, &Member),
        request: Request,
        work: u32,
    ) -> Result<Answer, String> {
        let letter = Letter { protocol: PROTOCOL, from: self.0.id, to, time: self.time(), request };
        let letter = encode(&letter);
        let patience = BEAT * PATIENCE * (1 + work + (letter.len() / PARCEL) as u32);
        let (answer, time) = decode::<Reply>(&self.0.post.send(member, letter, patience).await?)??;
        // So that one who is elected right after its start has a time to check its clock by.
        if let (Some(time), None) = (time, self.time()) {
            self.note_time(time);
        }
        if matches!(answer, Answer::Removed) {
            self.0.removed.send_replace(true);
        }
        Ok(answer)
    }
}

impl Replica {
    /// Answers a letter from one of this site's replicas.
    pub async fn receive(&self, letter: &[u8]) -> Vec<u8> {
        let reply: Reply = self.answer(letter).await.map(|answer| (answer, self.time()));
        encode(&reply)
    }

    async fn answer(&self, bytes: &[u8]) -> Result<Answer, String> {
        let Letter { protocol, from, to, time, request } = decode(bytes)?;
        if protocol != PROTOCOL {
            return Err(format!("it speaks protocol {PROTOCOL}, not {protocol}"));
        }
        if to != self.id() {
            return Err(format!("{} answers there, not {to}", self.id()));
        }
        let check_room = |size: usize| {
            let has_room = self.room() >= ROOM_FOR_TICKS + (size * ROOM_PER_BYTE) as u64;
            has_room.then_some(()).ok_or("its disk is full")
        };
        if matches!(request, Request::PreVote(_) | Request::Enlist(_))
            && self.group().await.map_err(text)?.removed.contains(&from)
        {
            return Ok(Answer::Removed);
        }
        let raft = &self.0.raft;
        Ok(match request {
            Request::Append(append) => {
                if !append.entries.is_empty() {
                    check_room(bytes.len())?;
                    lock(&self.0.incoming).clear();
                }
                let appended = raft.append_entries(append).await.map_err(text)?;
                time.filter(|_| appended.is_ok()).into_iter().for_each(|it| self.note_time(it));
                Answer::Appended(appended.map_err(Into::into))
            }
            Request::Vote(vote) => {
                check_room(0)?;
                Answer::Voted(raft.vote(vote).await.map_err(text)?)
            }
            Request::PreVote(vote) => Answer::Voted(raft.pre_vote(vote).await.map_err(text)?),
            Request::HandOver(request) => {
                Answer::HandedOver(raft.handle_transfer_leader(request).await.map_err(text)?)
            }
            Request::Part { place, records } => {
                let mut all = self.parts_so_far(from, place)?;
                all.extend(records.into_iter().map(|(key, it)| (key.into_vec(), it.into_vec())));
                let incoming = Incoming { place: (place.0, place.1 + 1), records: all };
                lock(&self.0.incoming).insert(from, incoming);
                Answer::Noted
            }
            Request::Install { place, vote, meta } => {
                let records = self.parts_so_far(from, place)?;
                check_room(records.iter().map(|(key, value)| key.len() + value.len()).sum())?;
                let installed =
                    raft.install_full_snapshot(vote, Snapshot { meta, snapshot: records });
                Answer::Installed(installed.await.map_err(text)?)
            }
            Request::Enlist(member) => self.enlist(from, member).await.map(|()| Answer::Noted)?,
        })
    }

    fn parts_so_far(&self, from: ReplicaId, place: Place) -> Result<Vec<Record>, &'static str> {
        let mut incoming = lock(&self.0.incoming);
        if place.1 > 0 && incoming.get(&from).is_none_or(|so_far| so_far.place != place) {
            return Err("a part of the snapshot is out of order");
        }
        Ok(incoming.remove(&from).filter(|_| place.1 > 0).unwrap_or_default().records)
    }
}

/// openraft's way to one replica.
pub struct Line {
    courier: Courier,
    to: (ReplicaId, Member),
}

impl RaftNetworkFactory<Types> for Courier {
    type Network = Line;

    async fn new_client(&mut self, id: ReplicaId, member: &Member) -> Line {
        Line { courier: self.clone(), to: (id, member.clone()) }
    }
}

type Called<T> = Result<T, RPCError<Types>>;

impl Line {
    async fn call(&self, request: Request, work: u32) -> Called<Answer> {
        let answer = self.courier.send((self.to.0, &self.to.1), request, work).await;
        answer.inspect_err(|why| tracing::debug!("replica {}: {why}", self.to.0)).map_err(lost)
    }

    async fn ask_for_vote(&self, request: Request) -> Called<VoteResponse<Types>> {
        match self.call(request, 0).await? {
            Answer::Voted(response) => Ok(response),
            _ => Err(lost(UNFIT)),
        }
    }

    /// Sends the store as it is now, which is no older than what Raft asked for.
    async fn send_store(&self, vote: Vote) -> Called<SnapshotResponse<Types>> {
        let clerk = self.courier.clerk();
        let begun = clerk.ask(|desk| Ok((machine::meta(desk.store())?, desk.store().export()?)));
        let (meta, mut export) = begun.await.map_err(lost)?;
        if meta.last_log_id.is_some_and(|last| last.leader_id > vote.leader_id) {
            return Err(lost("another replica has led since"));
        }
        let mut place = (fastrand::u64(..), 0);
        loop {
            let records;
            let part = clerk.ask(move |_| Ok((next_part(&mut export)?, export)));
            (records, export) = part.await.map_err(lost)?;
            if records.is_empty() {
                break;
            }
            self.call(Request::Part { place, records }, 0).await?;
            place.1 += 1;
        }
        match self.call(Request::Install { place, vote, meta }, place.1).await? {
            Answer::Installed(response) => Ok(response),
            _ => Err(lost(UNFIT)),
        }
    }
}

impl RaftNetworkV2<Types> for Line {
    type SnapshotData = Vec<Record>;

    async fn append_entries(
        &mut self,
        append: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Called<AppendResult<Types>> {
        let is_heartbeat = append.entries.is_empty();
        let call = self.call(Request::Append(append), 0);
        let answer = match is_heartbeat {
            true => timeout(BEAT * HEARTBEAT_PATIENCE, call).await.map_err(lost)?,
            false => call.await,
        };
        match answer? {
            Answer::Appended(appended) => Ok(appended.map_err(Into::into)),
            _ => Err(lost(UNFIT)),
        }
    }

    async fn vote(
        &mut self,
        vote: VoteRequest<Types>,
        _: RPCOption,
    ) -> Called<VoteResponse<Types>> {
        self.ask_for_vote(Request::Vote(vote)).await
    }

    async fn pre_vote(
        &mut self,
        vote: VoteRequest<Types>,
        _: RPCOption,
    ) -> Called<VoteResponse<Types>> {
        self.ask_for_vote(Request::PreVote(vote)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Called<TransferLeaderResponse<Types>> {
        match self.call(Request::HandOver(request), 0).await? {
            Answer::HandedOver(response) => Ok(response),
            _ => Err(lost(UNFIT)),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        _: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = self.send_store(vote) => Ok(sent?),
        }
    }
}

const UNFIT: &str = "its answer does not fit the request";

fn next_part(export: &mut Export) -> Result<Vec<(ByteBuf, ByteBuf)>, crate::Error> {
    let (mut records, mut size) = (Vec::new(), 0);
    while size < PARCEL
        && let Some((key, value)) = export.next().transpose()?
    {
        size += key.len() + value.len();
        records.push((key.into(), value.into()));
    }
    Ok(records)
}

fn lost(why: impl ToString) -> RPCError<Types> {
    RPCError::Unreachable(Unreachable::from_string(why))
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
