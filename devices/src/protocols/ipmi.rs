//! IPMI over the network, through ipmitool.

use super::{ADDRESS, Address};
use crate::program::{isolated, output};
use crate::secret::Secret;
use crate::settings::Setup;
use crate::{Result, error};

pub const KEYS: &[&str] =
    &["address", "user", "password_file", "password_env", "cipher", "privilege", "program"];

pub struct Bmc {
    program: String,
    address: Address,
    user: String,
    password: Secret,
    /// Left to choose a suite by itself, ipmitool can take ten seconds a call.
    cipher: u8,
    privilege: String,
}

impl Bmc {
    pub fn new(setup: &Setup) -> Result<Self> {
        // Suite 0 would let anyone in, whatever the password.
        let cipher = setup.read("cipher", "a cipher suite from 1 to 17", |text| {
            text.parse().ok().filter(|suite| (1..=17).contains(suite))
        })?;
        let privilege = setup.read("privilege", "user, operator or administrator", |text| {
            Some(text.to_uppercase())
                .filter(|level| ["USER", "OPERATOR", "ADMINISTRATOR"].contains(&level.as_str()))
        })?;
        Ok(Self {
            program: setup.text("program")?.unwrap_or_else(|| "ipmitool".into()),
            address: setup.need("address", ADDRESS, |text| Address::parse(text, 623))?,
            user: setup.need("user", "the BMC's user", |user| Some(user.into()))?,
            password: Secret::required(setup)?,
            cipher: cipher.unwrap_or(3),
            privilege: privilege.unwrap_or_else(|| "ADMINISTRATOR".into()),
        })
    }

    pub fn target(&self) -> String {
        self.address.to_string()
    }

    pub async fn ask(&self, request: &[&str]) -> Result<String> {
        let password = self.password.reveal()?;
        let mut command = isolated(&self.program);
        // Without -v, a wrong password and a silent BMC give the same words.
        command
            .args(["-v", "-I", "lanplus", "-N", "2", "-R", "2", "-C", &self.cipher.to_string()])
            .args(["-H", &self.address.host, "-p", &self.address.port.to_string()])
            .args(["-U", &self.user, "-L", &self.privilege, "-E"])
            .args(request)
            .env("IPMITOOL_PASSWORD", password.expose());
        let printed = output(command, Some(&password), after_progress).await;
        printed.map_err(|failure| error!("{}: {}", self.address, explain(&failure.0)))
    }
}

/// What follows the notes of progress that -v adds.
fn after_progress(complaints: &str) -> &str {
    let notes = ["Discovered IPMB address", "Loading IANA PEN Registry"];
    let rest = notes.iter().find_map(|note| complaints.split_once(note)?.1.split_once('\n'));
    rest.map_or(complaints, |(_, rest)| rest)
}

fn explain(failure: &str) -> String {
    let says = |words| failure.contains(words);
    if says("RAKP 2 HMAC is invalid") {
        "the BMC rejects the password".into()
    } else if says("Get Auth Capabilities error") {
        "the BMC does not answer; check its address, and that IPMI over LAN is on".into()
    } else if says("RAKP") || says("Unable to establish") {
        format!("{failure}; check the user, password, privilege and cipher")
    } else {
        failure.into()
    }
}
