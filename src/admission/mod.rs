//! What is checked in the store before a run gets any worker.

pub mod submit;
pub mod waiting;

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    api::JobSpec,
    model::{Failure, Reason},
    store::{
        Location, Store,
        listing::list_input,
        old_output,
        output::{self, Sources, Success},
        staging::{Identity, StagedJob, Staging},
    },
};

const CONCURRENT_REQUESTS: usize = 16;

/// Why the job cannot be staged yet.
pub async fn reason_to_wait(
    staging: &Staging,
    spec: &JobSpec,
    output: &Location,
    identity: &Identity,
) -> Result<Option<String>, Failure> {
    let why = waiting::awaited(staging, spec).await?;
    // The input of a job that has done its work may be gone for good.
    Ok(if why.is_some() && own_earlier_output(&staging.store, output, identity).await?.is_some() { None } else { why })
}

/// Checked once the output is claimed. An output that may be the job's own is left for the AppMaster to judge.
pub async fn check_output(store: &Store, job: &StagedJob) -> Result<(), Failure> {
    match output::check_writable(store, &job.outputs[0], job.spec.output.mode()).await {
        Err(failure) if failure.reason == Reason::OutputExists => {
            own_earlier_output(store, &job.outputs[0], &job.identity).await?.map(drop).ok_or(failure)
        }
        checked => checked,
    }
}

/// The AppMaster's checks, which may list whole folders. They fail with `AlreadyDone` if there is nothing to do.
pub async fn check_in_app_master(store: &Store, job: &StagedJob) -> Result<(), Failure> {
    let earlier = own_earlier_output(store, &job.outputs[0], &job.identity).await?;
    // Otherwise the operator has checked, but it may not look with its own identity.
    if earlier.is_some() || job.spec.uses_workload_identity() {
        check_writable_unless_done(store, job, earlier).await?;
    }
    // The commit would refuse the same, but only after all the work.
    old_output::check_layout(store, &job.outputs[0], &job.spec.output).await
}

/// For a job that a local run needs only as a dependency. It fails with `AlreadyDone` if there is nothing to do.
pub async fn check_dependency(store: &Store, job: &StagedJob) -> Result<(), Failure> {
    let Identity { name, hash, .. } = &job.identity;
    let earlier = Success::find(store, &job.outputs[0]).await?;
    let earlier = earlier.filter(|success| success.identity.name == *name && success.identity.hash == *hash);
    check_writable_unless_done(store, job, earlier).await
}

async fn check_writable_unless_done(store: &Store, job: &StagedJob, earlier: Option<Success>) -> Result<(), Failure> {
    let staleness = match &earlier {
        Some(earlier) => Some(staleness(store, job, earlier).await?.ok_or_else(already_done)?),
        None => None,
    };
    output::check_writable(store, &job.outputs[0], job.spec.output.mode()).await.map_err(|failure| match staleness {
        Some(why) => {
            Failure::new(failure.reason, format!("an earlier job with this name and spec ran, but {why}: {failure}"))
        }
        None => failure,
    })
}

fn already_done() -> Failure {
    Failure::new(Reason::AlreadyDone, "the output was committed by an earlier job with this name and spec")
}

/// A job that was deleted and made again may find the `_SUCCESS` that it wrote.
async fn own_earlier_output(
    store: &Store,
    output: &Location,
    identity: &Identity,
) -> crate::store::Result<Option<Success>> {
    if identity.namespace.is_none() || !identity.run.ends_with("-1") {
        return Ok(None);
    }
    let is_ours = |success: &Success| *identity == Identity { run: identity.run.clone(), ..success.identity.clone() };
    Ok(Success::find(store, output).await?.filter(is_ours))
}

/// Why the earlier output is not what this run would write.
async fn staleness(store: &Store, job: &StagedJob, earlier: &Success) -> Result<Option<&'static str>, Failure> {
    let looks = stream::iter(0..earlier.files.len()).map(|index| async move {
        let file = &earlier.files[index];
        store
            .head(&job.outputs[0].join(&file.name))
            .await
            .map(|found| found.is_some_and(|found| found.size == file.size))
    });
    if !looks.buffer_unordered(CONCURRENT_REQUESTS).try_all(std::future::ready).await? {
        return Ok(Some("a part of its output is missing or has changed"));
    }
    let mut input = Vec::new();
    for index in 0..job.spec.all_inputs().count() {
        let mut view = job.spec.for_input(index);
        view.input.allow_empty = Some(true);
        match list_input(store, &view, &job.outputs[0]).await {
            Ok(files) => {
                input.extend(files.into_iter().map(|file| (file.location.to_string(), file.size, file.version)))
            }
            Err(failure) if failure.reason == Reason::InputMissing => {}
            Err(failure) if failure.reason == Reason::BadInput => return Ok(Some("the input has changed")),
            Err(failure) => return Err(failure),
        }
    }
    let now = Sources::of(&job.files, input.iter().map(|(url, size, version)| (url.as_str(), *size, version.as_str())));
    Ok(match &earlier.sources {
        Some(then) if then.files != now.files => Some("its files have changed"),
        Some(then) if then.input == now.input => None,
        _ if input.is_empty() && !is_empty_on_purpose(store, job).await? => None,
        Some(_) => Some("the input has changed"),
        None => Some("kmr 0.1 did not record its input"),
    })
}

/// For input with no files. It is either gone, or a writer has marked it as having none.
async fn is_empty_on_purpose(store: &Store, job: &StagedJob) -> Result<bool, Failure> {
    for index in 0..job.spec.all_inputs().count() {
        let mut view = job.spec.for_input(index);
        view.input.allow_empty = Some(false);
        match list_input(store, &view, &job.outputs[0]).await {
            Ok(_) => return Ok(true),
            Err(failure) if failure.reason == Reason::InputMissing => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(false)
}
