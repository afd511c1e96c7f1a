//! A stage's result: for each of its last tasks, an object in staging with one record for each line.
//!
//! The lines are those that a text output would have. A reader cuts them into records as it would cut that output.

mod file;
mod read;
mod write;

pub use file::as_file;
pub use read::{Pieces, ResultRecords, ResultText};
pub use write::ResultWriter;
