//! A staging root on this machine, and the runs that died in it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::{
    PLACE,
    locks::{OutputLock, lock_folder},
};
use crate::{
    plan::Places,
    store::{
        Depth, Location, Store, TEMPORARY_PREFIX, UploadRef, cleanup,
        commit::{self, OutputCommit},
        journal::{Decision, Journal, writer_in},
        output::SUCCESS,
        staging::{Staging, default_root},
    },
};

/// How long another process may keep a shared root to itself, while it clears up there.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct LocalRoot {
    path: PathBuf,
    /// Every run holds this shared, if `storage.staging` names the root. Otherwise the output's lock covers it.
    shared: Option<File>,
    _output: OutputLock,
}

impl LocalRoot {
    /// `None` if the output is in object storage. It also ends what dead runs left.
    pub async fn enter(store: &Store, places: &Places) -> anyhow::Result<Option<Self>> {
        let Places { output, staging_root } = places;
        let Some(path) = staging_root.local_path() else { return Ok(None) };
        let is_its_own = *staging_root == default_root(output);
        let mut root = Self { path, shared: None, _output: OutputLock::take(output, is_its_own)? };
        let began = Instant::now();
        while !is_its_own && root.shared.is_none() {
            ensure!(began.elapsed() < PATIENCE, "another kmr holds {staging_root}; wait for it to end");
            root.shared = lock_folder(&root.path, File::try_lock_shared).with_context(|| {
                format!("cannot create {staging_root}; choose a writable folder for storage.staging")
            })?;
            if root.shared.is_none() {
                sleep(Duration::from_millis(50)).await;
            }
        }
        for job in store.list(&staging_root.join("_local")).await?.folders {
            // Another user's runs cannot be read, and are theirs to clear up.
            for folder in store.list(&job).await.map(|runs| runs.folders).unwrap_or_default() {
                settle_if_dead(Staging { store: store.clone(), folder }, output, is_its_own).await?;
            }
        }
        Ok(Some(root))
    }
}

impl Drop for LocalRoot {
    /// The last run to leave removes what is ours, since `storage.staging` may name any folder.
    fn drop(&mut self) {
        if self.shared.as_ref().is_some_and(|shared| shared.try_lock().is_err()) {
            return;
        }
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let runs: Vec<_> = entries(self.path.join("_local")).flat_map(entries).collect();
        if runs.iter().all(|run| run.join("job.json").try_exists().is_ok_and(|exists| !exists)) {
            for ours in ["_local", "_claims"] {
                _ = fs::remove_dir_all(self.path.join(ours));
            }
            _ = self.shared.as_ref().map(|_| fs::remove_dir(&self.path));
        }
    }
}

/// A run is dead if its output's lock can be had. One that is not staged yet may be alive, in a root that is shared.
async fn settle_if_dead(staging: Staging, locked_output: &Location, is_alone: bool) -> anyhow::Result<()> {
    match staging.find_job().await.ok().flatten().and_then(|job| job.outputs.into_iter().next()) {
        Some(output) if output == *locked_output => settle(&staging).await,
        Some(output) => match OutputLock::take(&output, false) {
            Ok(_lock) => settle(&staging).await,
            Err(_) => Ok(()),
        },
        None if is_alone => settle(&staging).await,
        None => Ok(()),
    }
}

/// Finishes the commit of a run that nothing is driving, if one was decided, and removes the run.
///
/// The disk may be full, so it deletes what it can before it writes anything.
pub async fn settle(staging: &Staging) -> anyhow::Result<()> {
    if staging.find_job().await?.is_some() {
        let mut journal = Journal::open(staging.clone(), writer_in(PLACE)).await?;
        if let Some(Decision::Commit(plan)) = journal.decision().await? {
            for spent in ["shuffle", "files"] {
                staging.store.delete_folder(&staging.folder.join(spent)).await?;
            }
            let mut is_worth_finishing = commit::marked_outcome(staging).await?.is_none();
            for output in &plan.outputs {
                remove_half_written_files(&staging.store, output).await?;
                is_worth_finishing =
                    is_worth_finishing && !is_superseded(staging, output) && can_be_finished(staging, output).await?;
            }
            if is_worth_finishing {
                for output in &plan.outputs {
                    tracing::warn!("finishing the commit of an earlier run to {}", output.location);
                }
                drop(commit::conclude(&mut journal, Decision::Commit(plan), Some(PLACE)).await?);
            }
        }
    }
    Ok(cleanup::purge(staging).await?)
}

/// Whether a run with another staging root has since committed to this output, or to a folder above or below it.
fn is_superseded(staging: &Staging, output: &OutputCommit) -> bool {
    let modified = |file: Location| file.local_path()?.metadata().ok()?.modified().ok();
    let names = output.publish.iter().map(|file| &file.name).chain(&output.delete);
    let with_parents = |at: Location| std::iter::successors(Some(at), |at| (!at.key().is_empty()).then(|| at.parent()));
    let folders = names.map(|name| output.location.join(name).parent()).chain([output.location.clone()]);
    let staged = modified(staging.job());
    BTreeSet::from_iter(folders.flat_map(with_parents)).iter().any(|folder| modified(folder.join(SUCCESS)) > staged)
}

/// It cannot if someone has deleted a part that it had published. The other parts would then only be debris.
async fn can_be_finished(staging: &Staging, output: &OutputCommit) -> anyhow::Result<bool> {
    let looks = stream::iter(&output.publish).then(|file| async move {
        let upload = UploadRef { target: &output.location.join(&file.name), id: &file.upload };
        let is_pending = fs::exists(upload.id)?;
        anyhow::Ok(is_pending || staging.store.head(upload.target).await?.is_some_and(|found| found.size == file.size))
    });
    looks.try_all(std::future::ready).await
}

async fn remove_half_written_files(store: &Store, output: &OutputCommit) -> anyhow::Result<()> {
    let folders = output.publish.iter().map(|file| output.location.join(&file.name).parent());
    for folder in BTreeSet::from_iter(folders.chain([output.location.clone()])) {
        let mut pages = store.pages(&folder, Depth::Shallow);
        while let Some(page) = pages.try_next().await? {
            let files = page.objects.into_iter().map(|object| object.location);
            store.delete(&Vec::from_iter(files.filter(|file| file.name().starts_with(TEMPORARY_PREFIX)))).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        admission::submit::{Submission, stage},
        api::JobSpec,
        store::{
            claim,
            commit::{CommitManifest, OutputManifest},
            journal::Event,
            staging::{Identity, run_folder},
            upload::Upload,
        },
    };

    /// A run that died after it had published the first of three parts, and while it copied the second.
    async fn killed_in_its_commit(output: &Location) -> Staging {
        let folder = run_folder(&default_root(output), None, "job", "run");
        let staging = Staging { store: Store::on_this_machine(&[]), folder };
        let identity = Identity { namespace: None, name: "job".into(), run: "run".into(), hash: String::new() };
        let spec = &JobSpec::default();
        let submission = Submission { identity, start_time: 0, spec, output: output.clone(), config_maps: &[] };
        let job = staging.load_job(&stage(&staging, submission).await.unwrap()).await.unwrap();
        claim::acquire(&staging, &job.identity, &job.outputs).await.unwrap();
        let mut files = Vec::new();
        for name in ["part-00000", "part-00001", "part-00002"] {
            let mut upload =
                Upload::begin(&staging, "m-000000-e0-0".parse().unwrap(), output.join(name)).await.unwrap();
            upload.send("line\n".into()).await.unwrap();
            files.push(upload.leave_pending(name.into()).await.unwrap());
        }
        let only =
            OutputManifest { location: output.clone(), settings: spec.output.clone(), files, skipped: Vec::new() };
        let manifest = CommitManifest { outputs: vec![only], ..CommitManifest::default() };
        let plan = commit::prepare(&staging, &job.identity, manifest).await.unwrap();
        let mut journal = Journal::open(staging.clone(), writer_in(PLACE)).await.unwrap();
        journal.append(vec![Event::Decided(Decision::Commit(plan.clone()))]).await.unwrap();
        let first = UploadRef { target: &output.join("part-00000"), id: &plan.outputs[0].publish[0].upload };
        staging.store.publish(first, &[], "", 5).await.unwrap();
        staging.store.put(&output.join(format!("{TEMPORARY_PREFIX}copy")), "li".into()).await.unwrap();
        staging
    }

    #[tokio::test]
    async fn a_killed_commit_is_not_finished_over_a_later_runs_output() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("table/d=1");
        let staging = killed_in_its_commit(&path.to_str().unwrap().parse().unwrap()).await;
        fs::write(path.join("part-00001"), "newer").unwrap();
        let marker = File::create(folder.path().join("table/_SUCCESS")).unwrap();
        marker.set_modified(std::time::SystemTime::now() + Duration::from_secs(10)).unwrap();
        settle(&staging).await.unwrap();
        assert_eq!(fs::read_to_string(path.join("part-00001")).unwrap(), "newer");
    }

    #[tokio::test]
    async fn a_killed_commit_is_finished_whole_or_leaves_a_deleted_output_alone() {
        for is_deleted in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("out");
            let output: Location = path.to_str().unwrap().parse().unwrap();
            let staging = killed_in_its_commit(&output).await;
            if is_deleted {
                fs::remove_dir_all(&path).unwrap();
            }
            settle(&staging).await.unwrap();
            let left = staging.store.list(&output).await.unwrap().objects;
            let left: Vec<_> = left.iter().map(|file| file.location.name()).collect();
            assert_eq!(
                left,
                if is_deleted { &[][..] } else { &["_SUCCESS", "part-00000", "part-00001", "part-00002"] }
            );
            assert!(staging.find_job().await.unwrap().is_none());
        }
    }
}
