//! Conditions, chosen so that `kubectl wait`, Helm, Flux and Argo CD all read a job correctly.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{JobStatus, Phase};

const TYPES: [&str; 7] = ["Reconciling", "Stalled", "Ready", "Complete", "Failed", "Finished", "Suspended"];

fn true_in(phase: Phase) -> &'static [&'static str] {
    match phase {
        Phase::Succeeded => &["Ready", "Complete", "Finished"],
        Phase::Failed | Phase::Killed => &["Stalled", "Failed", "Finished"],
        Phase::Suspended => &["Suspended"],
        Phase::New | Phase::Submitted | Phase::Accepted | Phase::Running | Phase::Committing => &["Reconciling"],
    }
}

/// Makes the conditions agree with the rest of `status`, and marks both as describing `generation`.
pub fn restamp(status: &mut JobStatus, generation: Option<i64>, now: Timestamp) {
    let phase = status.phase();
    let reason = match &status.failure {
        Some(failure) => format!("{:?}", failure.reason),
        None => format!("{phase:?}"),
    };
    status.observed_generation = generation;
    status.conditions = Vec::from(TYPES.map(|name| {
        let holds = true_in(phase).contains(&name);
        let value = if holds { "True" } else { "False" };
        let unchanged = status.conditions.iter().find(|old| old.type_ == name && old.status == value);
        Condition {
            type_: name.to_owned(),
            status: value.to_owned(),
            reason: reason.clone(),
            message: status.message.clone().filter(|_| holds).unwrap_or_default(),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_a_condition_that_flips_gets_a_new_time() {
        let mut status = JobStatus { phase: Some(Phase::Running), ..JobStatus::default() };
        restamp(&mut status, Some(1), at(1));
        status.phase = Some(Phase::Failed);
        restamp(&mut status, Some(2), at(2));

        let flipped = status.conditions.iter().filter(|condition| condition.last_transition_time.0 == at(2));
        let flipped: Vec<_> = flipped.map(|condition| (&*condition.type_, &*condition.status)).collect();
        assert_eq!(flipped, [("Reconciling", "False"), ("Stalled", "True"), ("Failed", "True"), ("Finished", "True")]);
        assert!(status.conditions.iter().all(|condition| condition.observed_generation == Some(2)));
    }
}
