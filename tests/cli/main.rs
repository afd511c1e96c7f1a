//! The `kmr` program, run on local files.

mod connecting;
mod debugging;
mod folder;
mod inputs;
mod manifests;
mod outputs;
mod recorded;
mod run;
mod server;
mod streaming;
