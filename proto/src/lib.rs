//! The gRPC API, package eridis.v1.
