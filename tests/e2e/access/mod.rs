//! Access to a node, through a real sshd and real PAM.

mod journey;
mod logins;
mod node;
mod pieces;
mod runs;
mod runs_in_vms;
mod sandbox;
mod work;
