//! The `kmr` program, run on local files.

mod folder;
mod run;
