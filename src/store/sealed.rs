//! Keeps what a run stages in object storage from those who can only read the bucket.

use super::{Store, staging::Staging};
use crate::model::SealingKey;

#[derive(Clone, Debug)]
pub enum StagingKey {
    /// That of a namespace, or of the user of `kmr run`. Each run's key is derived from it.
    Owner(SealingKey),
    /// That of one run, which is all that its pods get.
    Run(SealingKey),
}

impl Store {
    pub fn with_key(self, key: Option<StagingKey>) -> Self {
        let mut store = self;
        store.key = key;
        store
    }
}

impl Staging {
    /// The run's key. A local file system has its own permissions, and is not sealed.
    pub fn key(&self) -> Option<SealingKey> {
        self.folder.bucket()?;
        match self.store.key.as_ref()? {
            StagingKey::Owner(key) => Some(key.derive(self.folder.name())),
            StagingKey::Run(key) => Some(key.clone()),
        }
    }
}
