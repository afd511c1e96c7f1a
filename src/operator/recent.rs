//! What one reconcile of a job leaves for the next, so that only what has changed is read again.

use std::time::Duration;

use kube::api::{DynamicObject, ObjectMeta};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{
    lease::RENEW_DEADLINE,
    observe::{AppMasterPod, Observed},
    secrets::RecentSecrets,
};

/// A watch may be behind, so everything is read afresh this often. No other replica can become the leader sooner.
pub const MAX_AGE: Duration = RENEW_DEADLINE;

/// A resource version. Those of one kind of resource are numbers that grow with each change.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Version(u128);

impl Version {
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        Self::parse(metadata.resource_version.as_deref()?)
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }
}

pub struct Recent {
    /// As the API server last gave it.
    pub job: DynamicObject,
    pub seen: Observed,
    /// When a reconcile last read the job and its pod, whatever the watches showed.
    pub read_at: Instant,
    /// Only some jobs of a namespace may be kept in memory.
    pub _place: OwnedSemaphorePermit,
}

/// What a reconcile need not read or work out.
#[derive(Default)]
pub struct Known {
    /// Only its spec and plan may be used.
    pub seen: Option<Observed>,
    pub pod: KnownPod,
    pub secrets: RecentSecrets,
}

#[derive(Default)]
pub enum KnownPod {
    /// The pod must be read, whatever the watch shows.
    #[default]
    Unknown,
    /// With its name. `None` if there was no such pod.
    Recent(Option<(String, Box<AppMasterPod>)>),
}

impl KnownPod {
    /// `None` if the pod must be read. Only a read shows that there is no pod.
    pub fn or_newer(self, name: &str, watched: Option<AppMasterPod>) -> Option<AppMasterPod> {
        let Self::Recent(held) = self else { return None };
        let watched = watched.filter(|pod| pod.version.is_some())?;
        let held = held.filter(|(held_name, pod)| held_name == name && pod.version > watched.version);
        Some(held.map_or(watched, |(_, pod)| *pod))
    }
}

impl Recent {
    /// The job, unless it must be read, and all else that still holds. `watched` is its last version in the watch.
    pub fn unpack(self, watched: Option<Version>) -> (Option<DynamicObject>, Known, Instant) {
        let Self { job, mut seen, read_at, .. } = self;
        if read_at.elapsed() >= MAX_AGE {
            return (None, Known { seen: Some(seen), ..Known::default() }, Instant::now());
        }
        let name = seen.status.app_master.as_ref().map(|app_master| app_master.pod.clone());
        let pod = KnownPod::Recent(name.zip(seen.pod.take().map(Box::new)));
        let job = Some(job).filter(|job| watched.is_some() && Version::of(&job.metadata) >= watched);
        // Whoever has changed the job may have changed its Secrets first.
        let secrets = job.as_ref().map(|_| seen.secrets.clone()).unwrap_or_default();
        (job, Known { seen: Some(seen), pod, secrets }, read_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::PodState;

    #[test]
    fn a_watch_that_is_behind_never_takes_a_pod_back_to_an_earlier_state() {
        let pod = |version| AppMasterPod {
            version: Version::parse(version),
            created: jiff::Timestamp::UNIX_EPOCH,
            state: PodState::Alive,
            has_terminated: false,
            report: None,
        };
        let held = || KnownPod::Recent(Some(("am-1".into(), pod("10").into())));
        assert_eq!(held().or_newer("am-1", Some(pod("9"))), Some(pod("10")));
        assert_eq!(held().or_newer("am-1", Some(pod("11"))), Some(pod("11")));
        assert_eq!(held().or_newer("am-2", Some(pod("9"))), Some(pod("9")));
        assert_eq!(held().or_newer("am-1", Some(pod("opaque"))), None);
        assert_eq!(held().or_newer("am-1", None), None);
        assert_eq!(KnownPod::Unknown.or_newer("am-1", Some(pod("11"))), None);
    }
}
