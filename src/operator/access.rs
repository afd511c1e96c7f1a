//! Opens a job's store and reads its ConfigMaps, using only what the job has a right to.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::{Operator, observe::Observed};
use crate::{
    model::{Failure, Reason},
    pods::bounded,
    store::{AddressPolicy, Credentials, Location, Store, journal::JournalError, staging::Staging},
};

/// The operator holds a job's ConfigMaps while it stages them.
const MAX_CONFIG_MAP_DATA: usize = 16 << 20;

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        Self::new(Reason::Disrupted, format!("a call to the API server failed: {error}"))
    }
}

impl From<JournalError> for Failure {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::Store(error) => error.into(),
            other => Self::new(Reason::Disrupted, other.to_string()),
        }
    }
}

impl Operator {
    pub(super) async fn staging(&self, seen: &Observed) -> Result<Staging, Failure> {
        let Observed { namespace, status, .. } = seen;
        self.check_enabled(namespace)?;
        let Some(folder) = status.staging.as_ref().and_then(|url| url.parse::<Location>().ok()) else {
            return Err(Failure::new(Reason::InvalidSpec, "the run has no staging folder"));
        };
        let store = async {
            match &status.secret_name {
                Some(name) => self.store_in_secret(seen, name).await,
                None => self.own_store(namespace, &folder),
            }
        };
        let (store, key) = tokio::join!(store, self.staging_key(seen));
        Ok(Staging { store: store?.serving(namespace).with_key(Some(key?)), folder })
    }

    pub(super) fn check_enabled(&self, namespace: &str) -> Result<(), Failure> {
        let message = || format!("jobs may not run in {namespace}; add that namespace to the chart's jobNamespaces");
        if self.is_enabled(namespace) { Ok(()) } else { Err(Failure::new(Reason::NamespaceNotEnabled, message())) }
    }

    async fn store_in_secret(&self, seen: &Observed, name: &str) -> Result<Store, Failure> {
        let unusable = |problem: String| Failure::new(Reason::SecretMissing, format!("the Secret {name} {problem}"));
        let secret = match self.secret(seen, name).await? {
            // The job may have been moved to a new Secret, and the old one deleted.
            None if seen.spec.secret_name() != name => self.secret(seen, seen.spec.secret_name()).await?,
            found => found,
        };
        let advice = "create it with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL or AWS_REGION";
        let secret = secret.ok_or_else(|| unusable(format!("does not exist; {advice}")))?;
        let credentials = Credentials::from_secret(&secret).map_err(unusable)?.with_buckets(&seen.status.buckets);
        let policy = AddressPolicy::Allowed(self.args.allowed_endpoints.as_slice().into());
        if let Some(forbidden) = credentials.endpoints().find_map(|endpoint| policy.check(&endpoint).err()) {
            return Err(Failure::new(Reason::StoreDenied, format!("the job's store cannot be used: {forbidden}")));
        }
        Ok(Store::for_operator(credentials, policy))
    }

    /// The operator's own identity, for a run that is staged in its namespace's part of the administrator's root.
    fn own_store(&self, namespace: &str, folder: &Location) -> Result<Store, Failure> {
        // The process has one such store, so that its tokens are reused. No job's settings for buckets apply to it.
        static STORE: LazyLock<Result<Store, String>> = LazyLock::new(|| {
            Credentials::from_environment(true).map(|identity| Store::for_operator(identity, AddressPolicy::Any))
        });
        let denied = |why: String| Failure::new(Reason::StoreDenied, why);
        let root = self.args.identity_root.as_ref().filter(|root| folder.is_surely_within(&root.join(namespace)));
        let root =
            root.ok_or_else(|| denied(format!("{folder} is not under the chart's workloadIdentity.stagingRoot")))?;
        Ok(STORE
            .clone()
            .map_err(|why| denied(format!("the operator has no identity: {why}")))?
            .confined_to(root.clone()))
    }

    /// Those of the job's ConfigMaps that exist.
    pub(super) async fn config_maps(&self, seen: &Observed) -> Result<Vec<ConfigMap>, Failure> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &seen.namespace);
        let mut found = Vec::new();
        let files = seen.spec.resolved_stages()?.into_iter().flat_map(|stage| stage.spec.files);
        let names = std::collections::BTreeSet::from_iter(files.filter_map(|file| Some(file.config_map?.name)));
        for name in names {
            found.extend(bounded(api.get_opt(&name)).await?);
            check_size(&found)?;
        }
        Ok(found)
    }
}

fn check_size(config_maps: &[ConfigMap]) -> Result<(), Failure> {
    let text = config_maps.iter().flat_map(|it| it.data.iter().flatten()).map(|(_, text)| text.len());
    let binary = config_maps.iter().flat_map(|it| it.binary_data.iter().flatten()).map(|(_, bytes)| bytes.0.len());
    if text.chain(binary).sum::<usize>() > MAX_CONFIG_MAP_DATA {
        let message =
            "files: the ConfigMaps hold over 16Mi in all; put the large files in the store, and name them by url";
        return Err(Failure::new(Reason::InvalidSpec, message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_config_maps_of_a_job_are_bounded_together() {
        let full = ConfigMap { data: Some([("key".into(), "x".repeat(1 << 20))].into()), ..ConfigMap::default() };
        assert!(check_size(&vec![full.clone(); 16]).is_ok());
        assert!(check_size(&vec![full; 17]).is_err());
    }
}
