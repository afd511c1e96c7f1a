//! Rules about what remains once every job is at rest, and once every job is deleted.

use std::sync::Arc;

use serde_json::Value;

use super::{Rule, output_of, run_of_owner, staged};
use crate::simulation::{
    fakes::{
        bucket::{Origin, PendingUpload},
        resources::{JOBS, PODS, SECRETS, has_ended, name_of},
    },
    world::State,
};

/// The folders of a run that a sweep empties.
pub const WORKING_DATA: [&str; 3] = ["shuffle", UPLOADS, "files"];
const UPLOADS: &str = "uploads";

impl State {
    /// With every process awake, and no request on its way.
    pub fn check_leftovers(&mut self) {
        let objects = self.bucket.objects.iter().filter(|(at, stored)| {
            staged(at).is_some_and(|(run, path)| {
                let is_deleted = self.resources.get(JOBS, self.scenario.job_of(run).name).is_err();
                let folder = path.split('/').next().filter(|folder| WORKING_DATA.contains(folder));
                let is_due = is_deleted || folder.is_some();
                is_due && !self.came_after_the_sweep(run, folder.unwrap_or(UPLOADS), &stored.origin)
            })
        });
        let uploads = self.bucket.uploads.values().filter(|upload| {
            !self.came_after_the_sweep(run_of_owner(&upload.owner), UPLOADS, &upload.origin)
                && !self.began_without_a_record(upload)
                && !self.was_recorded_after_the_sweep(upload)
                && !self.may_be_a_rivals(upload)
        });
        let announcements = self
            .bucket
            .objects
            .iter()
            .filter(|(at, stored)| at.key().starts_with("_kmr/_claims/active/") && !stored.origin.is_delayed);
        let owned = self.resources.all(SECRETS).filter(|secret| {
            !secret["metadata"]["ownerReferences"].is_null() && !self.goes_with_its_job(name_of(secret))
        });
        let left = (objects.chain(announcements).map(|(at, stored)| format!("{at}, from {:?}", stored.origin)))
            .chain(uploads.map(|upload| format!("an upload to {}, from {:?}", upload.target, upload.origin)))
            .chain(self.leftover_pods().chain(owned).map(|object| name_of(object).to_owned()));
        let left = Vec::from_iter(left);
        self.require(left.is_empty(), Rule::NothingIsLeftBehind, || format!("{left:#?}"));
    }

    /// A pod that came too late for the operator to see may stay with its job, once it has ended and holds no quota.
    pub fn leftover_pods(&self) -> impl Iterator<Item = &Arc<Value>> {
        let is_late = |pod: &Value| self.findings.runs.values().any(|run| run.late_pods.contains(name_of(pod)));
        self.resources.all(PODS).filter(move |pod| !(has_ended(pod) && is_late(pod)))
    }

    /// A Secret that came after the cleanup stays until Kubernetes collects it with its job.
    fn goes_with_its_job(&self, secret: &str) -> bool {
        self.findings.late_secrets.contains(secret)
            && self.resources.get(JOBS, self.scenario.job_of(secret).name).is_ok()
    }

    /// No sweep can find what a frozen process or a held-up request writes after it. All else must be found.
    ///
    /// A sweep by a process that was frozen does not count, since it may be cut short with no other to follow.
    fn came_after_the_sweep(&self, run: &str, folder: &str, origin: &Origin) -> bool {
        let last_sweep = self.sweeps(run, folder).iter().rfind(|sweep| !sweep.is_delayed);
        origin.is_delayed && last_sweep.is_none_or(|sweep| sweep.number < origin.number)
    }

    /// A sweep finds an upload by its record, and deletes that. A worker writes a new one before it sends a part.
    fn began_without_a_record(&self, upload: &PendingUpload) -> bool {
        let first_sweep = self.sweeps(run_of_owner(&upload.owner), UPLOADS).first();
        upload.origin.is_delayed
            && upload.parts.is_empty()
            && first_sweep.is_some_and(|it| it.number < upload.origin.number)
    }

    /// A sweep leaves an upload whose id it lacks if another job may have begun it. Its worker may wake and go on.
    fn was_recorded_after_the_sweep(&self, upload: &PendingUpload) -> bool {
        let id = upload.origin.number.to_string();
        self.bucket.objects.iter().any(|(at, stored)| {
            staged(at).is_some_and(|(run, path)| {
                path.starts_with("uploads/") && self.came_after_the_sweep(run, UPLOADS, &stored.origin)
            }) && serde_json::from_slice::<Value>(&stored.bytes).is_ok_and(|record| record["id"] == id)
        })
    }

    fn sweeps(&self, run: &str, folder: &str) -> &[Origin] {
        self.findings.runs.get(run).and_then(|run| run.sweeps.get(folder)).map_or(&[], Vec::as_slice)
    }

    /// An upload whose id was lost on its way is empty. A sweep leaves it alone if another job may have begun it.
    fn may_be_a_rivals(&self, upload: &PendingUpload) -> bool {
        let writers =
            self.scenario.jobs.iter().filter(|job| job.outputs().any(|it| output_of(&upload.target) == Some(it)));
        upload.parts.is_empty() && writers.count() > 1
    }
}
