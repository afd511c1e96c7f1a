//! Reads a job's Secrets, once for all the steps that follow each other within a moment.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::api::core::v1::Secret;
use tokio::time::Instant;

use super::{Operator, lock, observe::Observed};
use crate::pods::bounded;

const MAX_AGE: Duration = Duration::from_secs(1);
const MAX_SIZE: usize = 16 << 10;

/// The content of the small Secrets that one job's steps have found, by name.
#[derive(Clone, Default)]
pub struct RecentSecrets(Arc<Mutex<BTreeMap<String, (Instant, Secret)>>>);

impl RecentSecrets {
    fn get(&self, name: &str) -> Option<Secret> {
        let mut secrets = lock(&self.0);
        secrets.retain(|_, (read_at, _)| read_at.elapsed() < MAX_AGE);
        secrets.get(name).map(|(_, secret)| secret.clone())
    }

    fn keep(&self, name: &str, read_at: Instant, secret: &Secret) {
        let size: usize = secret.data.iter().flatten().map(|(key, value)| key.len() + value.0.len()).sum();
        if size <= MAX_SIZE {
            lock(&self.0).insert(name.into(), (read_at, Secret { data: secret.data.clone(), ..Secret::default() }));
        }
    }
}

impl fmt::Debug for RecentSecrets {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(lock(&self.0).keys()).finish()
    }
}

impl Operator {
    pub(super) async fn secret(&self, seen: &Observed, name: &str) -> kube::Result<Option<Secret>> {
        if let Some(secret) = seen.secrets.get(name) {
            return Ok(Some(secret));
        }
        let read_at = Instant::now();
        Ok(bounded(self.secrets(seen).get_opt(name)).await?.inspect(|secret| seen.secrets.keep(name, read_at, secret)))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_small_secret_is_kept_and_only_for_a_moment() {
        let secrets = RecentSecrets::default();
        for (name, size) in [("small", 100), ("large", MAX_SIZE)] {
            let data = Some([("key".into(), ByteString(vec![0; size]))].into());
            secrets.keep(name, Instant::now(), &Secret { data, ..Secret::default() });
        }
        assert_eq!(["small", "large"].map(|name| secrets.get(name).is_some()), [true, false]);
        tokio::time::sleep(MAX_AGE).await;
        assert_eq!(secrets.get("small"), None);
    }
}
