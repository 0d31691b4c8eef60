//! Talking to hardware.

mod simulated;

use futures::future::BoxFuture;
pub use simulated::SimulatedSwitch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    On,
    Off,
}

/// Why a device did not do as it was asked. It is logged, so it never holds a password.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DeviceError(pub String);

/// The power switch of one node. A call may be slow, may fail, and may be dropped half way.
pub trait PowerSwitch: Send + Sync {
    /// A node that is booting or shutting down counts as where it is heading.
    fn read(&self) -> BoxFuture<'_, Result<Power, DeviceError>>;

    /// Begins a boot or a shutdown. Repeating it does no harm.
    fn set(&self, power: Power) -> BoxFuture<'_, Result<(), DeviceError>>;
}
