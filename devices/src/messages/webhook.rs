//! Posts that are signed as the Standard Webhooks specification says.

use std::error::Error;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use ring::hmac;
use ring::rand::{SystemRandom, generate};

use super::{PATIENCE, Undelivered};
use crate::protocols::http::is_loopback;
use crate::protocols::tls::Trust;
use crate::{Result, error, excerpt};

const SECRET_PREFIX: &str = "whsec_";
const LONGEST_URL: usize = 2_000;

pub fn new_signing_secret() -> String {
    let key: [u8; 32] = generate(&SystemRandom::new()).expect("the system's randomness").expose();
    format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(key))
}

pub struct Endpoint(Url);

impl Endpoint {
    /// The error does not repeat `url`, which may be a secret.
    pub fn new(url: &str) -> Result<Self> {
        let parsed = Url::parse(url).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
        let wanted = || error!("give a URL that starts with https:// or http://");
        parsed.filter(|_| url.len() <= LONGEST_URL).map(Self).ok_or_else(wanted)
    }

    /// The part of the URL that may be shown.
    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    /// `time` is in seconds since 1970. Redirects are not followed.
    pub async fn post(
        &self,
        secret: &str,
        id: &str,
        time: i64,
        body: String,
    ) -> Result<(), Undelivered> {
        let key = BASE64_STANDARD.decode(secret.trim_start_matches(SECRET_PREFIX));
        let key = key.map_err(|_| error!("its secret is damaged; add the webhook again"))?;
        let signed = format!("{id}.{time}.{body}");
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes());
        let client =
            if is_loopback(&self.0) { Client::builder().no_proxy() } else { Client::builder() }
                .tls_backend_preconfigured(Trust::System.config()?)
                .redirect(Policy::none())
                .timeout(PATIENCE)
                .build()
                .map_err(|cause| error!("cannot set up HTTP: {cause}"))?;
        let request = client
            .post(self.0.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time.to_string())
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        let status = request.body(body).send().await.map_err(|it| self.failed(it))?.status();
        match status.is_success() {
            true => Ok(()),
            false => Err(Undelivered {
                cause: format!("{} answers {status}", self.origin()),
                is_final: matches!(status.as_u16(), 400 | 413 | 422),
            }),
        }
    }

    fn failed(&self, failure: reqwest::Error) -> crate::DeviceError {
        let failure = failure.without_url();
        let causes = std::iter::successors(Some(&failure as &dyn Error), |&cause| cause.source());
        let cause = causes.last().unwrap_or(&failure).to_string();
        // The advice that follows is for devices, which can be pinned.
        let cause = cause.split("; once you know").next().unwrap_or_default();
        error!("cannot talk to {}: {}", self.origin(), excerpt(cause))
    }
}
