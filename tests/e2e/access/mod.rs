//! Access to a node, through a real sshd and real PAM.

mod logins;
mod node;
mod sandbox;
mod work;
