//! The key that seals the staging of a namespace's runs. The operator makes it when the first run is staged.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::{ObjectMeta, PostParams};

use super::{Operator, observe::Observed};
use crate::{
    model::{Failure, Reason, SealingKey},
    pods::{self, bounded},
    store::{
        sealed::{KEY_FIELD, KEY_SECRET, StagingKey},
        staging::Staging,
    },
};

impl Operator {
    /// A missing key is no error here, since ending a run and cleaning up do without it.
    pub(super) async fn staging_key(&self, seen: &Observed) -> kube::Result<StagingKey> {
        match self.secret(seen, KEY_SECRET).await {
            // A namespace that is being deleted loses the Role that reads its Secrets.
            Err(error) if pods::has_code(&error, 403) => {
                Ok(StagingKey::Missing(format!("the operator may not get the Secret {KEY_SECRET}; restore its Role")))
            }
            found => Ok(StagingKey::in_secret(found?.as_ref())),
        }
    }

    /// The run's staging with the key in its own Secret, if it has one. The namespace's key may have been replaced.
    pub(super) async fn staging_of_started_run(&self, seen: &Observed) -> Result<Staging, Failure> {
        let staging = self.staging(seen).await?;
        let secret = match self.secret(seen, &self.run(seen).prefix()).await {
            Err(error) if pods::has_code(&error, 403) => None,
            found => found?,
        };
        Ok(match secret.as_ref().and_then(StagingKey::in_run_secret) {
            Some(key) => Staging { store: staging.store.with_key(Some(key)), ..staging },
            None => staging,
        })
    }

    /// Gives `staging` the namespace's key, and makes that first if there is none.
    pub(super) async fn sealing(&self, seen: &Observed, staging: Staging) -> Result<Staging, Failure> {
        if staging.key().is_some() {
            return Ok(staging);
        }
        let secret = Secret {
            metadata: ObjectMeta { name: Some(KEY_SECRET.into()), ..ObjectMeta::default() },
            data: Some([(KEY_FIELD.into(), ByteString(SealingKey::generate().to_hex().into()))].into()),
            immutable: Some(true),
            ..Secret::default()
        };
        pods::unless_it_exists(bounded(self.secrets(seen).create(&PostParams::default(), &secret)).await)?;
        match self.staging_key(seen).await? {
            StagingKey::Missing(why) => Err(Failure::new(Reason::SecretMissing, why)),
            key => Ok(Staging { store: staging.store.with_key(Some(key)), ..staging }),
        }
    }

    /// The key for the run's own Secret, from which its pods get it.
    pub(super) async fn run_key(&self, seen: &Observed) -> kube::Result<Option<SealingKey>> {
        Ok(self.staging_key(seen).await?.for_run(seen.status.run.as_deref().unwrap_or_default()))
    }
}
