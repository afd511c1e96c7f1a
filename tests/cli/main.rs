//! The `kmr` program, run on local files.

mod folder;
mod recorded;
mod run;
mod streaming;
