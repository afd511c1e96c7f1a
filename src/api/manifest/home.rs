//! `~` in a local path. No shell expands it in a manifest, in a list or after `=`.

use std::{
    io,
    path::{Path, PathBuf},
};

/// What follows `~/`, if `path` starts in the home folder.
pub fn below_home(path: &str) -> Option<&str> {
    if path == "~" { Some("") } else { path.strip_prefix("~/") }
}

pub fn home() -> io::Result<PathBuf> {
    let unknown = || io::Error::other("~ stands for the home folder, which is unknown; set HOME");
    std::env::home_dir().filter(|home| home.is_absolute()).ok_or_else(unknown)
}

pub fn expand_home(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    match path.as_ref().strip_prefix("~") {
        Ok(rest) => Ok(home()?.join(rest)),
        Err(_) => Ok(path.as_ref().to_owned()),
    }
}
