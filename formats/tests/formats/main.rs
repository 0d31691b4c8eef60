mod hostlist;

/// Checks that `result` is an error whose message has every one of `parts`.
#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, impl std::error::Error>, parts: &[&str]) {
    let message = result.expect_err(parts[0]).to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} not in: {message}");
}
