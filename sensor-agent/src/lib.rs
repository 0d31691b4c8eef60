//! Runs on or beside a node: streams watts, keeps its agenda, grants and ends access.

pub mod access;
