//! The service: API, authentication, store and reconciler.
