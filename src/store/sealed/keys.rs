//! Where the keys that seal staging come from.

use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use k8s_openapi::api::core::v1::Secret;
use tempfile::NamedTempFile;

use crate::model::SealingKey;

/// The Secret with a namespace's key.
pub const KEY_SECRET: &str = "kmr-staging-key";
/// The key's name in that Secret, and in a run's own.
pub const KEY_FIELD: &str = "staging-key";
/// The run's key, in its pods. A worker hides every variable with this prefix from the job's programs.
pub const KEY_VARIABLE: &str = "KMR_SECRET_STAGING_KEY";

#[derive(Clone, Debug)]
pub enum StagingKey {
    /// The key of a namespace. Each run's key is derived from it.
    Namespace(SealingKey),
    /// The same for `kmr run`. It is read from the user's state folder when it is first needed.
    User,
    /// The key of one run, which is all that its pods get.
    Run(SealingKey),
    /// Why there is none, and what to do about it.
    Missing(String),
}

impl StagingKey {
    /// `secret` is the namespace's [`KEY_SECRET`], if that exists.
    pub fn in_secret(secret: Option<&Secret>) -> Self {
        let Some(secret) = secret else {
            return Self::Missing(format!("the Secret {KEY_SECRET} was deleted; restore it, or rerun the job"));
        };
        let advice = "delete it, and the operator will make another";
        key_in(secret).map_or_else(
            || Self::Missing(format!("the Secret {KEY_SECRET} has no valid {KEY_FIELD}; {advice}")),
            Self::Namespace,
        )
    }

    pub fn in_run_secret(secret: &Secret) -> Option<Self> {
        key_in(secret).map(Self::Run)
    }

    pub(in crate::store) fn given_to_pod(text: Option<&str>) -> Self {
        text.and_then(|text| text.parse().ok()).map_or_else(|| Self::in_secret(None), Self::Run)
    }

    pub fn for_run(&self, run: &str) -> Option<SealingKey> {
        static USER: LazyLock<SealingKey> = LazyLock::new(user_key);
        match self {
            Self::Namespace(key) => Some(key.derive(run)),
            Self::User => Some(USER.derive(run)),
            Self::Run(key) => Some(key.clone()),
            Self::Missing(_) => None,
        }
    }

    pub(super) fn why_it_fails(&self) -> String {
        match self {
            Self::Namespace(_) | Self::Run(_) => {
                format!("the key in the Secret {KEY_SECRET} is not the one that sealed it; rerun the job")
            }
            Self::User => "your key is not the one that sealed it; only the user who ran the job can read it".into(),
            Self::Missing(why) => why.clone(),
        }
    }
}

fn key_in(secret: &Secret) -> Option<SealingKey> {
    str::from_utf8(&secret.data.as_ref()?.get(KEY_FIELD)?.0).ok()?.parse().ok()
}

/// A run needs its key only while its process lives, so one that cannot be kept will do.
fn user_key() -> SealingKey {
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
    let kept = state.ok_or(io::ErrorKind::NotFound.into()).and_then(|state| find_or_make(&state.join("kmr")));
    kept.unwrap_or_else(|error| {
        tracing::debug!(%error, "cannot keep a key in the state folder, so this run has its own");
        SealingKey::generate()
    })
}

/// The file appears whole or not at all, and the first of several makers wins.
fn find_or_make(folder: &Path) -> io::Result<SealingKey> {
    let path = folder.join(KEY_FIELD);
    if !path.try_exists()? {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(SealingKey::generate().to_hex().as_bytes())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&path) {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => return Err(lost.error),
            _ => {}
        }
    }
    fs::read_to_string(path)?.parse().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::PermissionsExt, thread};

    use super::*;

    #[test]
    fn racing_runs_agree_on_a_key_that_only_their_user_can_read() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("state/kmr");
        let keys = thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| find_or_make(&folder).unwrap())).map(|maker| maker.join().unwrap())
        });
        assert!(keys.iter().all(|key| *key == keys[0]));
        assert_eq!(folder.join(KEY_FIELD).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(folder.read_dir().unwrap().count(), 1);
    }
}
