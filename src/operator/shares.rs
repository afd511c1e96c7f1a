//! Bounds what one namespace's jobs can take of the operator at once, so that they hold up only each other.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    panic::resume_unwind,
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::{lock, roster::Key};
use crate::system::spawn_blocking;

/// How many jobs with the same Secret are reconciled at once. A store that hangs holds up only those.
const PER_SECRET: usize = 8;
const PER_NAMESPACE: usize = 32;
/// How many jobs are reconciled at once in all the namespaces that are not enabled, together.
const ELSEWHERE: usize = 2;
/// A parsed resource can take many times the size of its text. So a namespace's resources over `SMALL_RESOURCE` share
/// `LARGE_RESOURCES` bytes.
pub const SMALL_RESOURCE: usize = 32 << 10;
const LARGE_RESOURCES: usize = 3 << 20;
/// How many of a namespace's small jobs may stay in memory between two reconciles.
const RECENT_JOBS: usize = 32;

pub struct Shares {
    namespaces: BTreeMap<String, Share>,
    elsewhere: Share,
}

pub struct Share {
    secrets: Mutex<BTreeMap<Key, Weak<Semaphore>>>,
    reconciles: Semaphore,
    bytes: Semaphore,
    processor: Semaphore,
    recent_jobs: Arc<Semaphore>,
}

impl Shares {
    pub fn new(job_namespaces: &[String]) -> Self {
        let namespaces = job_namespaces.iter().map(|name| (name.clone(), Share::new(PER_NAMESPACE))).collect();
        Self { namespaces, elsewhere: Share::new(ELSEWHERE) }
    }

    pub fn of(&self, namespace: &str) -> &Share {
        self.namespaces.get(namespace).unwrap_or(&self.elsewhere)
    }
}

impl Share {
    fn new(reconciles: usize) -> Self {
        Self {
            secrets: Mutex::default(),
            reconciles: Semaphore::new(reconciles),
            bytes: Semaphore::new(LARGE_RESOURCES),
            processor: Semaphore::new(1),
            recent_jobs: Semaphore::new(RECENT_JOBS).into(),
        }
    }

    /// The job may be reconciled while the result is held.
    pub async fn admit(&self, secret: Key) -> impl Debug {
        let of_secret = self.semaphore_of(secret).acquire_owned().await;
        (of_secret, self.reconciles.acquire().await)
    }

    /// A resource whose text has this size may be parsed while the result is held. A small one needs no room.
    pub async fn room_for(&self, size: usize) -> Option<SemaphorePermit<'_>> {
        match size {
            ..=SMALL_RESOURCE => None,
            size => self.bytes.acquire_many(size.min(LARGE_RESOURCES) as u32).await.ok(),
        }
    }

    pub fn place_for_a_recent_job(&self) -> Option<OwnedSemaphorePermit> {
        self.recent_jobs.clone().try_acquire_owned().ok()
    }

    fn semaphore_of(&self, secret: Key) -> Arc<Semaphore> {
        let mut secrets = lock(&self.secrets);
        secrets.get(&secret).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(PER_SECRET));
            secrets.retain(|_, other| other.strong_count() > 0);
            secrets.insert(secret, Arc::downgrade(&semaphore));
            semaphore
        })
    }

    /// Runs slow work, such as compiling a spec's patterns, on another thread, so that the leader can still renew its
    /// Lease.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let _turn = self.processor.acquire().await;
        match spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => resume_unwind(panic),
            // The process is ending.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn neither_many_secrets_nor_many_other_namespaces_get_more_of_the_operator() {
        let shares = Shares::new(&["a".into(), "b".into()]);
        let admit = |namespace: &str, secret: usize| shares.of(namespace).admit(Key::of(secret)).now_or_never();
        let with_own_secrets: Vec<_> = (0..100).filter_map(|number| admit("a", number)).collect();
        let elsewhere: Vec<_> = (0..100).filter_map(|number| admit(&format!("other-{number}"), number)).collect();
        let with_one_secret: Vec<_> = (0..100).filter_map(|_| admit("b", 0)).collect();
        assert_eq!(
            [with_own_secrets.len(), elsewhere.len(), with_one_secret.len()],
            [PER_NAMESPACE, ELSEWHERE, PER_SECRET]
        );
    }
}
