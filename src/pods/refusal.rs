//! What it means that the API server would not create an object.

use kube::core::Status;

use crate::{
    model::{Failure, Reason},
    scheduler::PodState,
};

/// In a new namespace, accounts, roles and quota usage take a moment to appear.
const PASSING: [&str; 4] =
    ["error looking up service account ", "no API token found ", "status unknown for quota: ", "User \""];

pub fn is_namespace_terminating(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "NamespaceTerminating")
}

/// The state of a pod that could not be created.
pub(super) fn state(error: &kube::Error) -> PodState {
    let kube::Error::Api(status) = error else {
        return PodState::Stuck(Failure::new(Reason::PodRefused, format!("cannot create a pod: {error}")));
    };
    let grounds = grounds(status).unwrap_or_default();
    // What follows the quota's name changes from moment to moment.
    if let Some(quota) = grounds.strip_prefix("exceeded quota: ") {
        let name = quota.split(',').next().unwrap_or(quota);
        return PodState::Queued(format!("its pods wait for room in the ResourceQuota {name}"));
    }
    let failure = Failure::new(Reason::PodRefused, format!("Kubernetes refuses its pod: {}", status.message));
    let is_final = matches!(status.code, 400 | 403 | 422) && !PASSING.iter().any(|start| grounds.starts_with(start));
    if is_final { PodState::Refused(failure) } else { PodState::Stuck(failure) }
}

/// Why a request is forbidden. The API server has no code for that, but the start of this text is its own wording:
/// the pod's name comes before it and holds no space, and all else of the user's comes later.
fn grounds(status: &Status) -> Option<&str> {
    let (subject, grounds) = status.message.split_once(" is forbidden: ")?;
    (status.code == 403 && subject.starts_with("pods")).then_some(grounds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pods::unless_it_exists;

    fn refusal(code: u16, reason: &str, message: &str) -> kube::Error {
        kube::Error::Api(Status::failure(message, reason).with_code(code).boxed())
    }

    #[test]
    fn no_name_or_value_of_the_users_decides_whether_a_refusal_may_pass() {
        let forbidden = |message| state(&refusal(403, "Forbidden", message));
        let full = forbidden(r#"pods "a" is forbidden: exceeded quota: q, requested: pods=1"#);
        assert_eq!(full, PodState::Queued("its pods wait for room in the ResourceQuota q".into()));
        let early = forbidden(r#"pods "a" is forbidden: error looking up service account n/a: not found"#);
        assert!(matches!(early, PodState::Stuck(_)));
        let named = forbidden(r#"pods "serviceaccount-report" is forbidden: maximum memory usage per Container"#);
        assert!(matches!(named, PodState::Refused(_)));
        let quoted = r#"Pod "a" is invalid: metadata.labels: Invalid value: "a is forbidden: exceeded quota: q""#;
        assert!(matches!(state(&refusal(422, "Invalid", quoted)), PodState::Refused(_)));
    }

    #[test]
    fn a_conflict_over_a_quota_is_not_taken_for_an_object_that_exists() {
        assert!(unless_it_exists::<()>(Err(refusal(409, "AlreadyExists", "it exists"))).is_ok());
        assert!(unless_it_exists::<()>(Err(refusal(409, "Conflict", "the quota has been modified"))).is_err());
    }
}
