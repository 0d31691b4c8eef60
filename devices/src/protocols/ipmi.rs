//! IPMI over the network, through ipmitool.

use tokio::process::Command;

use super::{ADDRESS, Address};
use crate::program::output;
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
        let mut command = Command::new(&self.program);
        command
            .args(["-I", "lanplus", "-N", "2", "-R", "2", "-C", &self.cipher.to_string()])
            .args(["-H", &self.address.host, "-p", &self.address.port.to_string()])
            .args(["-U", &self.user, "-L", &self.privilege, "-E"])
            .args(request)
            .env("IPMITOOL_PASSWORD", password.expose());
        output(command, Some(&password)).await.map_err(|failure| {
            let remedy = match failure.0.contains("Unable to establish") {
                true => "; check that it is up, then the user, password, privilege and cipher",
                false => "",
            };
            error!("{}: {failure}{remedy}", self.address)
        })
    }
}
