//! The account that a node makes for a user who has no mapped one. It is the same on every node.

use crate::token::sha256;

/// No account is longer, on Linux.
const LONGEST: usize = 32;
const PLAIN: &str = "eridis-";
/// For the names that had to be changed, so that they never meet one that was not.
const HASHED: &str = "eridis_";

pub fn made_for(user: &str) -> String {
    let fits = |letter: &char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    if PLAIN.len() + user.len() <= LONGEST && user.chars().all(|letter| fits(&letter)) {
        return format!("{PLAIN}{user}");
    }
    let hint: String = user.to_ascii_lowercase().chars().filter(fits).take(12).collect();
    format!("{HASHED}{hint}-{}", hex::encode(&sha256(user.as_bytes())[..6]))
}

/// Whether `account` has the form of one that [`made_for`] gives.
pub fn is_reserved(account: &str) -> bool {
    account.starts_with(PLAIN) || account.starts_with(HASHED)
}
