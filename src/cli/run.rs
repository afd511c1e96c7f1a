//! `kmr run` and `kmr plan`: a manifest, on this machine.

use std::{
    fs,
    io::Read,
    num::NonZero,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use serde_json::json;

use super::display;
use crate::{
    api::{self, JobSpec, manifest::Manifest},
    appmaster::{local, plan},
    store::{Store, glob, output::Places},
};

/// Far more than Kubernetes would take.
const MAX_MANIFEST: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A manifest with MapReduceJobs and any ConfigMaps that they use. Relative paths start at its folder.
    file: PathBuf,
    /// How many tasks to run at once. Default: one for each core.
    #[arg(long)]
    workers: Option<NonZero<usize>>,
}

pub async fn main(args: Args) -> anyhow::Result<()> {
    for manifest in load(&args.file)? {
        run(&manifest, args.workers).await?;
    }
    Ok(())
}

pub async fn run(manifest: &Manifest, workers: Option<NonZero<usize>>) -> anyhow::Result<()> {
    let workers = workers.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
    let plural = if workers == 1 { "" } else { "s" };
    display::say(&format!("Running {} locally, with no cluster, on {workers} worker{plural}.", manifest.name));
    if let Some(image) = &manifest.spec.image {
        display::say(&format!("Commands run on this machine, not in {image}."));
    }
    let success = local::run(manifest, workers, display::progress()).await?;
    display::success(&success, &Places::of(&manifest.spec)?.output.to_string());
    Ok(())
}

pub async fn plan(file: &Path) -> anyhow::Result<()> {
    let mut spec = load(file)?.swap_remove(0).spec.with_defaults();
    let plan =
        plan::make(&Store::for_this_machine(spec.uses_workload_identity()), &spec, &Places::of(&spec)?.output).await?;
    spec.reduce.iter_mut().for_each(|reduce| reduce.tasks = Some(plan.reduces as i32));
    let splits = plan.splits.iter().map(|split| {
        let pieces = split.iter().map(
            |piece| json!({"url": plan.files[piece.file as usize].url, "start": piece.start, "length": piece.length}),
        );
        pieces.collect::<Vec<_>>()
    });
    let document = json!({"spec": api::to_json(&spec), "splits": splits.collect::<Vec<_>>()});
    Ok(super::print(&serde_yaml::to_string(&document)?)?)
}

pub fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reading = fs::File::open(file).and_then(|file| file.take(MAX_MANIFEST + 1).read_to_end(&mut bytes));
    reading.with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(bytes.len() as u64 <= MAX_MANIFEST, "{} is over 64Mi; name large files by url", file.display());
    Ok(bytes)
}

fn load(file: &Path) -> anyhow::Result<Vec<Manifest>> {
    let mut jobs = Manifest::parse_all(&read(file)?).map_err(|why| anyhow!("cannot use {}: {why}", file.display()))?;
    let file = std::path::absolute(file)?;
    let place = file.canonicalize().unwrap_or_else(|_| file.clone());
    for Manifest { spec, .. } in &mut jobs {
        anchor(spec, file.parent().unwrap_or(&file))?;
        let output = Places::of(spec)?.output;
        let holds_it = output.local_path().as_deref() == place.parent();
        ensure!(!holds_it, "the output {output} is the folder that holds the manifest; name a folder of its own");
    }
    Ok(jobs)
}

/// Makes relative paths start at `folder`.
pub fn anchor(spec: &mut JobSpec, folder: &Path) -> anyhow::Result<()> {
    let folder = folder.canonicalize()?;
    let anchor = |path: &mut String, spell: fn(&str) -> String| {
        if path.contains("://") || path.starts_with('/') || path.starts_with("file:/") {
            return Ok(());
        }
        let (mut base, mut rest) = (folder.as_path(), path.as_str());
        while let Some(below) = rest.strip_prefix("../") {
            (base, rest) = (base.parent().unwrap_or(base), below);
        }
        *path = format!("{}/{rest}", spell(base.to_str().context("the folder's name is not UTF-8; rename it")?));
        anyhow::Ok(())
    };
    spec.all_inputs_mut().flat_map(|input| &mut input.paths).try_for_each(|path| anchor(path, glob::escape))?;
    let staging = spec.storage.iter_mut().flat_map(|storage| &mut storage.staging);
    let urls = spec.files.iter_mut().flat_map(|file| &mut file.url);
    staging.chain(urls).chain([&mut spec.output.path]).try_for_each(|path| anchor(path, str::to_owned))
}
