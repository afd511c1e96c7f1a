//! Reaches a job's store and ConfigMaps, with nothing but what the job itself names.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;

use super::{Operator, observe::Observed};
use crate::{
    model::{Failure, Reason},
    pods::bounded,
    store::{Credentials, Patience, Store, journal::JournalError, staging::Staging},
};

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
        if !self.job_namespaces.contains(namespace) {
            let message = format!("jobs may not run in {namespace}; add that namespace to the chart's jobNamespaces");
            return Err(Failure::new(Reason::NamespaceNotEnabled, message));
        }
        let (Some(folder), Some(name)) =
            (status.staging.as_ref().and_then(|url| url.parse().ok()), &status.secret_name)
        else {
            return Err(Failure::new(Reason::InvalidSpec, "the run has no staging folder"));
        };
        let unusable = |problem: String| Failure::new(Reason::SecretMissing, format!("the Secret {name} {problem}"));
        let secrets = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let secret = match bounded(secrets.get_opt(name)).await? {
            // The job may have been moved to a new Secret, and the old one deleted.
            None if seen.spec.secret_name() != name => bounded(secrets.get_opt(seen.spec.secret_name())).await?,
            found => found,
        };
        let advice = "create it with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL or AWS_REGION";
        let data = secret.ok_or_else(|| unusable(format!("does not exist; {advice}")))?.data.unwrap_or_default();
        let credentials = Credentials::read(|key| Some(String::from_utf8_lossy(&data.get(key)?.0).into_owned()));
        let credentials = credentials.map_err(unusable)?;
        let origin = credentials.origin();
        if !self.allowed_origins.is_empty() && !self.allowed_origins.contains(&origin) {
            let message = format!("the Secret {name} names {origin}, which is not in the chart's allowedEndpoints");
            return Err(Failure::new(Reason::StoreDenied, message));
        }
        Ok(Staging { store: Store::for_cluster(credentials, Patience::SHORT), folder })
    }

    /// Those of the job's ConfigMaps that exist.
    pub(super) async fn config_maps(&self, seen: &Observed) -> Result<Vec<ConfigMap>, Failure> {
        let (api, mut found) = (Api::<ConfigMap>::namespaced(self.client.clone(), &seen.namespace), Vec::new());
        for source in seen.spec.files.iter().filter_map(|file| file.config_map.as_ref()) {
            found.extend(bounded(api.get_opt(&source.name)).await?);
        }
        Ok(found)
    }
}
