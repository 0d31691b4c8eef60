//! TLS for devices that mostly sign their own certificates. Verification is never skipped.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use ring::digest::{SHA256, digest};
use rustls::CertificateError::{Other, UnknownIssuer};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::settings::Setup;
use crate::{Result, error};

type Fingerprint = [u8; 32];

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but needs only a C compiler")]
static CRYPTO: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

/// Loaded once, however many devices there are.
static SYSTEM: LazyLock<Arc<Verifier>> = LazyLock::new(|| {
    let authorities = authorities(rustls_native_certs::load_native_certs().certs);
    Arc::new(Verifier { pins: Vec::new(), authorities })
});

pub enum Trust {
    Pinned(Fingerprint),
    /// A file of authorities, or of the devices' own certificates.
    File(String),
    System,
}

impl Trust {
    pub fn new(setup: &Setup) -> Result<Self> {
        let pin = setup.read("fingerprint", "the certificate's SHA-256, in hex", |text| {
            let digits = text.rsplit('=').next()?.to_lowercase();
            hex::decode(digits.trim_start_matches("sha256").replace(':', "")).ok()?.try_into().ok()
        })?;
        match (pin, setup.text("ca_file")?) {
            (Some(_), Some(_)) => Err(error!("ca_file: give this or fingerprint, not both")),
            (Some(pin), None) => Ok(Self::Pinned(pin)),
            (None, file) => Ok(file.map_or(Self::System, Self::File)),
        }
    }

    pub fn config(&self) -> Result<ClientConfig> {
        let verifier = match self {
            Self::Pinned(pin) => Arc::new(Verifier { pins: vec![*pin], authorities: None }),
            Self::System => SYSTEM.clone(),
            Self::File(path) => from_file(path)?,
        };
        Ok(ClientConfig::builder_with_provider(CRYPTO.clone())
            .with_safe_default_protocol_versions()
            .expect("ring supports them")
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth())
    }
}

/// Devices share what is made from one file, which may list hundreds of them.
fn from_file(path: &str) -> Result<Arc<Verifier>> {
    static MADE: Mutex<BTreeMap<String, Arc<Verifier>>> = Mutex::new(BTreeMap::new());
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| error!("ca_file: cannot read {path}: {cause}"))?;
    if certificates.is_empty() {
        return Err(error!("ca_file: {path} holds no certificate in PEM form"));
    }
    let pins: Vec<_> = certificates.iter().map(fingerprint).collect();
    let mut made = MADE.lock().expect("nothing panics under it");
    if made.get(path).is_none_or(|verifier| verifier.pins != pins) {
        let verifier = Verifier { pins, authorities: authorities(certificates) };
        made.insert(path.into(), Arc::new(verifier));
    }
    Ok(made[path].clone())
}

fn authorities(certificates: Vec<CertificateDer>) -> Option<Arc<WebPkiServerVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    WebPkiServerVerifier::builder_with_provider(roots.into(), CRYPTO.clone()).build().ok()
}

fn fingerprint(certificate: &CertificateDer) -> Fingerprint {
    digest(&SHA256, certificate).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

#[derive(Debug)]
struct Verifier {
    pins: Vec<Fingerprint>,
    authorities: Option<Arc<WebPkiServerVerifier>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let seen = fingerprint(certificate);
        if self.pins.contains(&seen) {
            return Ok(ServerCertVerified::assertion());
        }
        let verdict =
            match &self.authorities {
                Some(known) => known
                    .verify_server_cert(certificate, chain, name, ocsp, now)
                    .map_err(|cause| match cause {
                        Error::InvalidCertificate(UnknownIssuer | Other(_)) => {
                            "no known authority signed it".into()
                        }
                        cause => cause.to_string(),
                    }),
                None => Err("it is not pinned".into()),
            };
        verdict.map_err(|cause| {
            Error::General(format!(
                "its certificate is not trusted ({cause}); once you know that it is the device's \
                 own, set fingerprint = \"{}\", or give a ca_file",
                hex::encode(seen)
            ))
        })
    }

    fn verify_tls12_signature(
        &self,
        signed: &[u8],
        by: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(signed, by, signature, &CRYPTO.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        signed: &[u8],
        by: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(signed, by, signature, &CRYPTO.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        CRYPTO.signature_verification_algorithms.supported_schemes()
    }
}
