use std::process::Command;
use std::time::SystemTime;

use eridis_devices::{Scope, gpus};

use crate::harness::*;

#[tokio::test]
async fn gpus_are_as_nvidia_smi_says_or_else_absent() {
    let query = ["--query-gpu=name,temperature.gpu,power.draw", "--format=csv,noheader,nounits"];
    let listing = Command::new("nvidia-smi").args(query).output();
    let samples = meter("nvml", &[]).read(SystemTime::now()).await;
    let gpus = gpus().unwrap();
    let Some(listing) = listing.ok().filter(|listing| listing.status.success()) else {
        assert_eq!(gpus, []);
        return fails(samples, "no NVIDIA GPU");
    };
    let listing = String::from_utf8(listing.stdout).unwrap();
    println!("{listing}{gpus:?}\n{samples:?}");
    assert_eq!(gpus.len(), listing.lines().count());
    for (gpu, line) in gpus.iter().zip(listing.lines()) {
        let [model, celsius, watts] = line.split(", ").collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!(gpu.model, model);
        assert!(std::fs::exists(format!("/dev/nvidia{}", gpu.minor)).unwrap());
        assert!(gpu.celsius.unwrap().abs_diff(celsius.parse().unwrap()) < 10);
        let Ok(watts) = watts.parse::<f64>() else { continue };
        let source = format!("nvml:gpu{}", gpu.minor);
        let sample = samples.iter().flatten().find(|sample| sample.source == source).unwrap();
        assert_eq!(sample.scope, Scope::Component);
        assert!((0.2..5.0).contains(&(sample.watts / watts)));
    }
}
