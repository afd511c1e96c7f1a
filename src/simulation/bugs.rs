//! Deliberate bugs, which show that the checker can fail. The fakes inject them, so kmr's own code has none.

use super::{fakes::kubelet::OPERATORS, faults::Faults, graph::Scenario, programs::COUNTERS};
use crate::{protocol::Request, store::Location, system::simulated::Process};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// An append is confirmed before it is durable.
    JournalAnswersEarly,
    /// An append replaces an entry that is there.
    JournalDoesNotFence,
    PartsAreVisibleAtOnce,
    /// Whoever takes over a commit that has started takes it for finished.
    StartedCommitLooksFinished,
    OneOutputGetsNoMarker,
    /// Every run that is staged looks as if it had ended, so its claims lapse.
    ClaimsLapseEarly,
    /// A read ignores the version that it asks for.
    InputIsNotPinned,
    /// A program that should be deterministic emits its records in any order.
    RecordsChangeOrder,
    /// Shuffle objects go with the pod that wrote them.
    ShuffleIsOnTheNode,
    /// The removal of a finalizer has no effect.
    FinalizerStays,
    /// Every attempt reports the same digest, so readers of an old generation stand.
    DigestsAreAlike,
    CountersAreDoubled,
    /// Once any process has been frozen, aborting an upload has no effect.
    NoAbortsAfterAFreeze,
    /// The Lease is read without its holder, so both replicas lead.
    LeaseLooksFree,
    /// A step of the operator panics. The operator catches that, and goes on.
    OperatorPanics,
}

impl Bug {
    /// Faults that bring the bug out within a few seeds.
    pub fn faults(self) -> Faults {
        let none = Faults::default();
        match self {
            Self::JournalDoesNotFence => Faults { user_action: 0.3, freeze: 0.02, ..none },
            Self::StartedCommitLooksFinished => Faults { crash: 0.02, ..none },
            Self::InputIsNotPinned => Faults { replaced_input: 0.3, ..none },
            Self::DigestsAreAlike => Faults { damaged_object: 0.15, ..none },
            Self::NoAbortsAfterAFreeze => Faults { freeze: 0.005, failed_attempt: 0.2, user_action: 0.2, ..none },
            Self::ShuffleIsOnTheNode => Faults { disruption: 0.3, ..none },
            _ => none,
        }
    }

    /// Whether the bug could show in this scenario.
    pub fn suits(self, scenario: &Scenario) -> bool {
        let job = &scenario.jobs[0];
        let has_shuffle = job.stages.iter().any(|stage| stage.reduce.is_some_and(|reduce| reduce.tasks > 1));
        let is_small = scenario.jobs.len() == 1 && job.stages.len() <= 2;
        match self {
            Self::ClaimsLapseEarly => scenario.jobs.len() == 2,
            Self::OneOutputGetsNoMarker => is_small && job.outputs().count() == 2,
            Self::RecordsChangeOrder => is_small && job.is_deterministic() && job.overwrites,
            Self::DigestsAreAlike => is_small && has_shuffle && !job.is_deterministic(),
            _ => is_small && has_shuffle && scenario.input_files > 1,
        }
    }

    /// What the store looks at when it is asked whether `at` exists.
    pub fn look_elsewhere(self, at: &Location) -> Option<Location> {
        match (self, at.name()) {
            (Self::StartedCommitLooksFinished, "COMMIT_SUCCESS") => Some(at.parent().join("COMMIT_STARTED")),
            (Self::ClaimsLapseEarly, "history.json") => Some(at.parent().join("job.json")),
            (Self::OperatorPanics, name) if is_in_the_operator() => panic!("asked about {name}"),
            _ => None,
        }
    }

    /// Changes a worker's report of a success.
    pub fn falsify(self, request: &mut Request) {
        let Request::Next { finished: Some(finished), .. } = request else { return };
        let (_, Ok(output)) = &mut **finished else { return };
        match self {
            Self::DigestsAreAlike => output.digest = output.digest.take().map(|digest| "0".repeat(digest.len())),
            Self::CountersAreDoubled => {
                for (_, name, count) in output.counters.clone().iter().filter(|(group, ..)| *group == COUNTERS) {
                    output.counters.add(COUNTERS, name, count);
                }
            }
            _ => {}
        }
    }
}

fn is_in_the_operator() -> bool {
    Process::current().is_some_and(|process| OPERATORS.contains(&process.name.as_str()))
}
