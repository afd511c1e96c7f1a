//! What 0.1.0 stored still opens, and its runs end as they would have. See tests/release/README.md.

#[path = "../../tests/release/support/bucket.rs"]
mod bucket;
mod documents;
#[path = "../../tests/release/support/recorded.rs"]
mod recorded;
mod resources;
mod runs;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// Reading `old` as a `T` and writing it again must lose nothing.
#[track_caller]
fn assert_opens_whole<T: Serialize + DeserializeOwned>(old: &Value, what: &str) {
    let read: T = serde_json::from_value(old.clone()).unwrap_or_else(|error| panic!("{what}: {error}"));
    // By way of text, since a `Value` would widen an `f32`.
    let written = serde_json::from_str(&serde_json::to_string(&read).unwrap()).unwrap();
    recorded::assert_nothing_lost(old, &written, what);
}
