//! The `kmr` program, run on local files.

mod debugging;
mod folder;
mod inputs;
mod outputs;
mod recorded;
mod run;
mod streaming;
