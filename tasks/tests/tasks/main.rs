mod batches;
mod checker;
mod datasets;
mod workflows;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("ERIDIS_SEEDS").map_or(60, |seeds| seeds.parse().unwrap())
}

#[track_caller]
fn assert_near(found: f64, expected: f64, within: f64) {
    assert!((found - expected).abs() <= within, "{found} should be {expected}");
}
