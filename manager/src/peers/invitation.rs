//! An invitation as the one word that operators pass on.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use eridis_engine::SiteId;
use eridis_formats::site::manager_address;

use super::addresses;

/// How it begins, and what to say of a word that does not.
#[derive(Clone, Copy)]
pub struct Kind(&'static str, &'static str);

pub const PEER_INVITATION: Kind = Kind(
    "eridis-peer-",
    "this is not an invitation; `eridis peer invite` prints one, at the other site",
);
pub const REPLICA_INVITATION: Kind = Kind(
    "eridis-replica-",
    "this is not an invitation for a replica; `eridis replica invite` prints one",
);

pub struct Invitation {
    pub site: SiteId,
    pub secret: String,
    pub addresses: Vec<String>,
}

impl Invitation {
    pub fn to_text(&self, Kind(prefix, _): Kind) -> String {
        let words = format!("{},{}", self.secret, self.addresses.join(","));
        let body = [&self.site.0, words.as_bytes()].concat();
        let checked = [&crc32fast::hash(&body).to_be_bytes()[..], &body].concat();
        format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(checked))
    }

    /// Takes it as it is pasted: in quotes, after its command, or wrapped by a mail program.
    pub fn parse(pasted: &str, Kind(prefix, other): Kind) -> Result<Self, &'static str> {
        let (_, rest) = pasted.split_once(prefix).ok_or(other)?;
        let word: String =
            rest.trim_end().trim_end_matches(['"', '\'']).split_whitespace().collect();
        Self::decode(&word).ok_or("the invitation is cut short or mistyped; copy it again, whole")
    }

    fn decode(word: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(word).ok()?;
        let (sum, body) = bytes.split_first_chunk()?;
        let (site, rest) = body.split_first_chunk()?;
        let (secret, listed) = str::from_utf8(rest).ok()?.split_once(',')?;
        let listed = listed.split(',').take(addresses::MOST);
        let addresses =
            listed.map(|address| manager_address(address).ok()).collect::<Option<_>>()?;
        let is_whole = u32::from_be_bytes(*sum) == crc32fast::hash(body);
        is_whole.then_some(Self { site: SiteId(*site), secret: secret.into(), addresses })
    }
}
