//! The `kmr` program, run on local files.

mod folder;
mod inputs;
mod outputs;
mod recorded;
mod run;
mod streaming;
