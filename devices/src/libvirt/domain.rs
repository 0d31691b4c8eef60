//! A VM as libvirt is told of it.

use std::fmt::Display;
use std::path::Path;

use super::files::{DISK, SEED};

/// What a VM's network card is plugged into.
#[derive(Clone, Debug)]
pub enum Nic {
    Network(String),
    Bridge(String),
    /// QEMU's own NAT, which needs no rights and lets nothing in.
    User,
}

pub struct Domain<'a> {
    pub uuid: &'a str,
    pub name: &'a str,
    pub vcpus: u32,
    /// In bytes.
    pub memory: u64,
    pub folder: &'a Path,
    pub nic: &'a Nic,
}

impl Domain<'_> {
    pub(super) fn xml(&self, has_kvm: bool) -> String {
        let Self { vcpus, memory, .. } = self;
        let (uuid, name, mac) = (escaped(self.uuid), escaped(self.name), escaped(mac(self.uuid)));
        let folder = escaped(self.folder.display());
        // The host's own model is fast and, unlike passing it through, safe to migrate.
        let (kind, cpu) = if has_kvm { ("kvm", "<cpu mode='host-model'/>") } else { ("qemu", "") };
        let nic = match self.nic {
            Nic::Network(name) => format!("'network'><source network='{}'/>", escaped(name)),
            Nic::Bridge(name) => format!("'bridge'><source bridge='{}'/>", escaped(name)),
            Nic::User => "'user'>".into(),
        };
        format!(
            "<domain type='{kind}'>
  <name>{name}</name><uuid>{uuid}</uuid>
  <memory unit='bytes'>{memory}</memory><vcpu>{vcpus}</vcpu>{cpu}
  <os><type>hvm</type></os><features><acpi/></features>
  <devices>
    <disk type='file'>
      <driver type='qcow2'/><source file='{folder}/{DISK}'/><target dev='vda' bus='virtio'/>
    </disk>
    <disk type='file'>
      <driver type='raw'/><source file='{folder}/{SEED}'/><target dev='vdb' bus='virtio'/>
      <readonly/>
    </disk>
    <interface type={nic}<mac address='{mac}'/><model type='virtio'/></interface>
    <channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>
    <serial type='pty'/><video><model type='vga'/></video>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
    <controller type='usb' model='none'/>
  </devices>
</domain>"
        )
    }
}

/// Locally administered, and the same on every host and at every start.
pub fn mac(uuid: &str) -> String {
    let pairs = [24, 26, 28, 30, 32].map(|at| uuid.get(at..at + 2).unwrap_or_default());
    format!("52:{}", pairs.join(":"))
}

pub(super) fn escaped(text: impl Display) -> String {
    let entities =
        [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&apos;"), ('"', "&quot;")];
    entities.iter().fold(text.to_string(), |text, (sign, entity)| text.replace(*sign, entity))
}
