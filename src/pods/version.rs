//! Each role tells the next which version started it, since a tag such as `latest` may change under a run.

pub use crate::protocol::STARTED_BY_VARIABLE as VARIABLE;

pub const EXIT_MISMATCH: u8 = 78;
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn stamp(role: &str) -> String {
    format!("{role} {VERSION}")
}

/// What is wrong, if another version started this process. Its arguments may then mean nothing here.
pub fn mismatch(role: &str, stamp: &str) -> Option<String> {
    let (starter, version) = stamp.split_once(' ').filter(|(_, version)| *version != VERSION)?;
    Some(format!(
        "the {role} is kmr {VERSION}, but its {starter} is kmr {version}; give each version its own image tag, and rebuild native steps"
    ))
}
