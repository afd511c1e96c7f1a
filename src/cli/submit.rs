//! `kmr submit`: applies a manifest, and follows the job.

use std::{path::PathBuf, pin::pin};

use anyhow::{Context, anyhow, bail};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::Value;

use super::display;
use crate::{
    api::{self, JobStatus, Phase, manifest},
    pods::{bounded, has_code},
    store::{Credentials, Patience, Store, output::Success},
};

#[derive(clap::Args)]
pub struct Args {
    /// A manifest with one MapReduceJob and any ConfigMaps that it uses.
    file: PathBuf,
    /// Follows the job, prints its counters, and exits with its result.
    #[arg(long)]
    wait: bool,
    /// Default: the manifest's, or else the current context's.
    #[arg(long, short)]
    namespace: Option<String>,
}

pub async fn main(args: Args) -> anyhow::Result<()> {
    let (bytes, unusable) = (super::run::read(&args.file)?, |why| anyhow!("cannot use {}: {why}", args.file.display()));
    manifest::Manifest::parse_all(&bytes).map_err(unusable)?;
    let documents = manifest::documents(&bytes).map_err(unusable)?;
    let (jobs, others): (Vec<_>, Vec<_>) = documents.iter().partition(|document| document["kind"] == "MapReduceJob");
    if let Some(other) = others.iter().find(|document| document["kind"] != "ConfigMap") {
        return Err(unusable(format!("it also holds a {}; use kubectl apply", other["kind"])));
    }
    anyhow::ensure!(jobs.len() == 1, unusable("it holds several jobs; use kubectl apply".into()));
    let stated = jobs[0]["metadata"]["namespace"].as_str().map(str::to_owned);
    let cluster = Cluster::connect(args.namespace.or(stated)).await?;
    for config_map in others {
        cluster.apply(&Api::<ConfigMap>::namespaced(cluster.client.clone(), &cluster.namespace), config_map).await?;
    }
    let job = cluster.submit(jobs[0]).await?;
    if args.wait { cluster.follow(&job).await } else { Ok(()) }
}

pub struct Cluster {
    client: Client,
    namespace: String,
}

impl Cluster {
    pub async fn connect(namespace: Option<String>) -> anyhow::Result<Self> {
        let client = Client::try_default().await.map_err(|error| {
            tracing::debug!(%error);
            anyhow!("no cluster is configured; set KUBECONFIG, or run the job on this machine")
        })?;
        Ok(Self { namespace: namespace.unwrap_or_else(|| client.default_namespace().to_owned()), client })
    }

    async fn apply<K>(&self, api: &Api<K>, object: &Value) -> anyhow::Result<K>
    where
        K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
    {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        match bounded(api.patch(name, &PatchParams::apply("kmr").force(), &Patch::Apply(object))).await {
            Err(error) if has_code(&error, 404) => {
                bail!(
                    "cannot apply {name}; check that kmr is installed, and that the namespace {} exists",
                    self.namespace
                )
            }
            Err(kube::Error::Api(status)) => bail!("cannot apply {name}: {}", status.message),
            applied => applied.with_context(|| format!("cannot apply {name}")),
        }
    }

    pub async fn submit(&self, job: &Value) -> anyhow::Result<DynamicObject> {
        let job = self.apply(&api::jobs(self.client.clone(), &self.namespace), job).await?;
        display::say(&format!("Submitted {} to the namespace {}.", job.name_any(), self.namespace));
        Ok(job)
    }

    /// The store as the job's Secret describes it.
    pub async fn store(&self, secret: &str) -> anyhow::Result<Store> {
        let found = bounded(Api::<Secret>::namespaced(self.client.clone(), &self.namespace).get(secret)).await;
        let credentials = Credentials::from_secret(&found.with_context(|| format!("cannot read the Secret {secret}"))?);
        Ok(Store::for_cluster(credentials.map_err(|why| anyhow!("the Secret {secret} {why}"))?, Patience::SHORT))
    }

    /// Returns an error if the job does not succeed. Stopping this leaves the job running.
    pub async fn follow(&self, job: &DynamicObject) -> anyhow::Result<()> {
        let status = self.wait(job).await?;
        if status.phase() != Phase::Succeeded {
            return Err(status.failure.context("the job did not succeed")?.into());
        }
        let output = job.data["spec"]["output"]["path"].as_str().unwrap_or_default();
        let success = async {
            let store = self.store(status.secret_name.as_deref().unwrap_or_default()).await?;
            Success::find(&store, &output.parse().map_err(anyhow::Error::msg)?).await?.context("it is gone")
        };
        match success.await {
            Ok(success) => display::success(&success, output),
            Err(error) => display::say(&format!("Succeeded. The counters are in {output}/_SUCCESS ({error:#}).")),
        }
        Ok(())
    }

    async fn wait(&self, job: &DynamicObject) -> anyhow::Result<JobStatus> {
        const MAX_ERRORS: usize = 20;
        let jobs = api::jobs(self.client.clone(), &self.namespace);
        let mut updates = pin!(watcher::watch_object(jobs, &job.name_any()).default_backoff());
        let (mut shown, mut errors) = (String::new(), 0..MAX_ERRORS);
        while let Some(update) = updates.next().await {
            let latest = match update {
                Err(_) if errors.next().is_some() => continue,
                update => update?.filter(|latest| latest.uid() == job.uid()).context("the job was deleted")?,
            };
            errors = 0..MAX_ERRORS;
            let status: Option<JobStatus> = serde_json::from_value(latest.data["status"].clone())?;
            let Some(status) = status.filter(|status| status.observed_generation >= job.metadata.generation) else {
                continue;
            };
            if status.phase().is_final() {
                return Ok(status);
            }
            let [percent, maps, reduces, message] = [&status.progress, &status.maps, &status.reduces, &status.message]
                .map(|text| text.as_deref().unwrap_or("-"));
            let line = format!("{percent:>4}  maps {maps}  reduces {reduces}  {message}");
            if line != shown {
                display::say(&line);
                shown = line;
            }
        }
        bail!("lost sight of the job")
    }
}
