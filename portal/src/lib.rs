//! The web front end, a client of the manager.
