//! Tokens: `eridis_SECRET_FINGERPRINT`, where the fingerprint is that of the site's authority.

use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

pub type Sha256 = [u8; 32];

pub fn sha256(bytes: &[u8]) -> Sha256 {
    digest(&SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// A new token for the site whose authority's certificate has this fingerprint.
pub fn issue(authority: &Sha256) -> String {
    let secret: [u8; 20] =
        generate(&SystemRandom::new()).expect("the system's randomness").expose();
    format!("eridis_{}_{}", hex::encode(secret), hex::encode(authority))
}

/// The fingerprint of the site that issued `token`.
pub fn authority(token: &str) -> Option<Sha256> {
    let (_, fingerprint) = token.rsplit_once('_')?;
    hex::FromHex::from_hex(fingerprint).ok()
}
