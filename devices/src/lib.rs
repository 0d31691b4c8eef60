//! Talking to hardware.
