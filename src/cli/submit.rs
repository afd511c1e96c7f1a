//! `kmr submit`: applies a manifest, with the local files that it names.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{
    cluster::{Cluster, Target},
    display,
    follow::follow,
    ship::{Luggage, Trip},
    source::Source,
};
use crate::{
    api::{
        self, JobSpec,
        manifest::{Manifest, documents},
    },
    hadoop::shipping::{self, Shipment},
    store::{Credentials, Location, Patience, Store, is_stored},
};

const EXAMPLES: &str = "\
Examples:
  kmr submit job.yaml --wait
  envsubst <job.yaml | kmr submit - -n etl";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A manifest with MapReduceJobs and their ConfigMaps, or - for standard input. Local files in `files` go with it.
    file: PathBuf,
    /// Follows each job, prints its counters, and exits with 1 unless all succeed. Ctrl-C leaves them running.
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    target: Target,
}

pub async fn main(args: Args, outer: Target) -> anyhow::Result<()> {
    let (source, target) = (Source::read(&args.file)?, args.target.or(outer));
    let (jobs, documents) = (source.jobs()?, documents(&source.bytes).map_err(|why| source.unusable(why))?);
    for document in &documents {
        let (kind, stated) = (&document["kind"], document["metadata"]["namespace"].as_str());
        ensure!(
            kind == "MapReduceJob" || kind == "ConfigMap",
            source.unusable(format!("it also holds a {kind}; use kubectl apply"))
        );
        if let Some((stated, given)) = stated.zip(target.namespace.as_ref()).filter(|(stated, given)| stated != given) {
            bail!(source.unusable(format!("it names the namespace {stated}, and -n names {given}; drop one")));
        }
    }
    let packed = jobs.iter().map(|job| pack(job, &source.folder)).collect::<Result<Vec<_>, _>>()?;

    let cluster = target.connect().await?;
    let place_of = |document: &Value| {
        let namespace = document["metadata"]["namespace"].as_str().unwrap_or(&cluster.namespace).to_owned();
        Cluster { namespace, ..cluster.clone() }
    };
    for config_map in documents.iter().filter(|document| document["kind"] == "ConfigMap") {
        let place = place_of(config_map);
        place.apply(&Api::<ConfigMap>::namespaced(place.client.clone(), &place.namespace), config_map).await?;
    }
    let mut submitted = Vec::new();
    for (job, (document, luggage)) in jobs.iter().zip(packed) {
        let place = place_of(&document);
        submitted.push((submit(&place, &document, &job.spec, &luggage).await?, place));
    }
    for (job, place) in submitted.iter().filter(|_| args.wait) {
        follow(place, job, None).await?;
    }
    Ok(())
}

/// The job's document, with each local file in it or at a URL.
fn pack(Manifest { spec, document, .. }: &Manifest, folder: &Path) -> anyhow::Result<(Value, Luggage)> {
    if let Some(path) =
        spec.all_inputs().flat_map(|input| &input.paths).chain([&spec.output.path]).find(|path| !is_stored(path))
    {
        bail!(
            "a job in a cluster cannot use {path}, which is not in object storage; name an s3:// URL, or use kmr run"
        );
    }
    let (mut places, mut shipments) = (Vec::new(), Vec::new());
    for (place, file) in spec.files.iter().enumerate() {
        if let Some(url) = file.url.as_ref().filter(|url| !is_stored(url)) {
            let path =
                url.parse::<Location>().ok().and_then(|url| url.local_path()).unwrap_or_else(|| folder.join(url));
            let source = shipping::Source::Local(
                path.canonicalize().with_context(|| format!("cannot ship {}", path.display()))?,
            );
            shipments.push(Shipment {
                name: file.name().unwrap_or_default().into(),
                source,
                extract: file.extract == Some(true),
            });
            places.push(place);
        }
    }
    let luggage = Luggage::pack(&shipments, &JobSpec { files: Vec::new(), ..spec.clone() }, Trip::Cluster)?;
    let advice = "copy them to your namespace's folder under the staging root, and name them by url";
    ensure!(
        !(luggage.needs_upload() && spec.uses_workload_identity()),
        "with workloadIdentity, files over 96Ki cannot be shipped; {advice}"
    );
    let mut document = document.clone();
    places
        .into_iter()
        .zip(&luggage.files)
        .for_each(|(place, file)| document["spec"]["files"][place] = api::to_json(file));
    Ok((document, luggage))
}

pub async fn submit(
    cluster: &Cluster,
    job: &Value,
    spec: &JobSpec,
    luggage: &Luggage,
) -> anyhow::Result<DynamicObject> {
    if luggage.needs_upload() {
        let store = match Credentials::from_environment(false) {
            Ok(credentials) => Store::for_cluster(credentials, Patience::SHORT),
            Err(_) => cluster.store(spec.secret_name()).await?,
        };
        luggage.upload(&store).await?;
    }
    let job = cluster.apply(&cluster.jobs(), job).await?;
    display::say(&format!("Submitted {} to the namespace {}.", job.name_any(), cluster.namespace));
    Ok(job)
}
