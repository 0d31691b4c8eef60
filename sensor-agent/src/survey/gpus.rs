//! The node's GPUs: NVIDIA's through its library, and AMD's and Intel's through sysfs.

use std::path::Path;

use eridis_devices::DeviceError;

use super::{Roots, entries, field, file_name, text};

/// Where Intel puts the graphics that are part of the processor.
const BUILT_IN_SLOT: &str = "0000:00:02.0";

pub struct Gpus {
    pub models: Vec<String>,
    pub hottest: Option<f32>,
    pub processes: Vec<u32>,
}

pub fn find(roots: &Roots) -> Result<Gpus, DeviceError> {
    let nvidia = eridis_devices::gpus()?;
    let others = render_nodes(&roots.sys).map(|(_, model)| model);
    let on_amd = entries(roots.sys.join("class/kfd/kfd/proc"));
    let on_amd = on_amd.filter_map(|process| file_name(&process).parse().ok());
    Ok(Gpus {
        models: nvidia.iter().map(|gpu| gpu.model.clone()).chain(others).collect(),
        hottest: nvidia.iter().filter_map(|gpu| gpu.celsius).max().map(|celsius| celsius as f32),
        processes: nvidia.iter().flat_map(|gpu| gpu.processes.clone()).chain(on_amd).collect(),
    })
}

/// AMD's and Intel's: the name of each one's file in `/dev/dri`, and its model.
pub fn render_nodes(sys: &Path) -> impl Iterator<Item = (String, String)> {
    let nodes = entries(sys.join("class/drm")).filter(|it| file_name(it).starts_with("renderD"));
    nodes.filter_map(|it| Some((file_name(&it).into(), model(&text(it.join("device/uevent")))?)))
}

fn model(uevent: &str) -> Option<String> {
    let maker = match field(uevent, "DRIVER")? {
        "amdgpu" => "AMD",
        "i915" | "xe" if field(uevent, "PCI_SLOT_NAME") != Some(BUILT_IN_SLOT) => "Intel",
        _ => return None,
    };
    Some(format!("{maker} {}", field(uevent, "PCI_ID")?))
}
