//! Drives the engine through a trace on a virtual clock.
