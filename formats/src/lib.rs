//! Files in, engine values out.
