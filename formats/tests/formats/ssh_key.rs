use eridis_formats::ssh_key::{SshKey, read};

use crate::{assert_refused, file_with};

// Made by ssh-keygen. Their private halves were not kept.
const ED25519: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDbFwz2VEwhKrB+NDYA5HxlV4g3yaMu9yQe3plINHxce";
const FINGERPRINT: &str = "SHA256:3J95T6kj/3KseySxbDyiAitdXl7OBQZG2rx1b9iO+VQ";
const ECDSA: &str = "ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBNfgVV+oQVGlog8TnAI4N3bCjwKnSO4yX5PNdL/b+/8AcrHjD5VYXcxx7W64NDlMDb4I+WBISRGTvglomYamJkE=";
const RSA_2048: &str = "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABAQCqgYyAx9uiYNjDZDU6sro2RNA/KFj47TO7lYrG1IpZHD2XP9ILqcaRBTfwmwPY7YMOegPcEyTb6ZUwqwKA9HXe7mQwnRymJaAsZCU/qanxR9y/n3SrGgckzHC8ue0YgrmvSRh5Nfdmbc7l4615hBd5oS3qApSN7Y36L4iyqMOw4uO52DnsP54cxtg3DcvWZYA6BKdNGvznBWdCIapLLGib4SqaNmhmslgydaJGgkAmRcbZ+lra/UVCOMRl4jGkzUNyB2cFs+edf5FlIG/cOI6d2spAsZt4nZBB+fs/aMYfKmM5A7v7S+sp75zqiDZgfmE3Fn7Kxf/xY9TDbH+8zIDt";
const RSA_1024: &str = "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAAAgQC+YpcMvv4W6QerSTj0/JWbIenl9X+aE+yM/SJXeiN7aY9egHjEdBHeIpAsbUYmkYsayBnNiF1Re/V22ouX5YrhOQ747ssv7MFtCKoBSElQiD6ud7TcWE9Y4PY+JAci8D47/Ou15eZCZMJCHi1TxuoDg2+nM0EL92ADaJkbzUE90w==";

#[test]
fn a_file_gives_each_of_its_keys_as_one_clean_line() {
    let text = format!("\u{feff}# mine\r\n  {ED25519}\t my\x1b laptop\r\n\r\n{ECDSA}\n{RSA_2048}");
    let keys = read(file_with(text).path()).unwrap();
    let lines: Vec<_> = keys.iter().map(SshKey::line).collect();
    assert_eq!(lines, [&format!("{ED25519} my laptop"), ECDSA, RSA_2048]);
    assert_eq!(keys[0].fingerprint(), FINGERPRINT);
}

#[test]
fn nothing_but_a_sound_public_key_passes() {
    for (line, cause) in [
        (format!("command=\"id\" {ED25519}"), "no options"),
        (format!("cert-authority {ED25519}"), "no options"),
        (format!("{ED25519} a\n{ECDSA}"), "one line"),
        (format!("{ED25519} a\r{ECDSA}"), "one line"),
        (ED25519[..50].into(), "not an OpenSSH public key"),
        (ED25519.replace("ssh-ed25519", "ssh-rsa"), "not an OpenSSH public key"),
        (RSA_1024.into(), "2048 bits"),
        ("-----BEGIN RSA PRIVATE KEY-----".into(), "private key"),
        (String::new(), "not an OpenSSH public key"),
    ] {
        assert_refused(SshKey::parse(&line).map(drop), &[cause]);
    }
}
