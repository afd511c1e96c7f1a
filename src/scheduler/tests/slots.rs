//! Workers that run several attempts at once.

use super::*;

fn start(maps: usize) -> Job {
    Job::start(maps, 0, |policy| {
        policy.stages[0].map = TaskPolicy { slots: 2, max_attempts: 1, ..policy.stages[0].map.clone() };
    })
}

fn take(job: &mut Job, worker: WorkerId, slot: u32) -> (WorkerId, AttemptId) {
    let Next::Run(attempt) = job.scheduler.next(worker, slot, job.now) else { panic!("slot {slot} got no work") };
    (worker, attempt)
}

#[test]
fn each_slot_gets_one_attempt_and_a_job_gets_only_the_pods_that_it_can_fill() {
    assert_eq!([1, 2, 3, 100].map(|maps| start(maps).pods.len()), [1, 1, 2, 2]);
    let mut job = start(100);
    let worker = job.pods(Role::Map)[0];
    let given = [0, 1].map(|slot| take(&mut job, worker, slot));
    assert_ne!(given[0], given[1]);
    assert_eq!([0, 1].map(|slot| take(&mut job, worker, slot)), given, "a lost answer is repeated");
    assert_eq!(job.scheduler.next(worker, 2, 0), Next::Wait);
    let other = job.pods(Role::Map)[1];
    take(&mut job, other, 1);
    take(&mut job, other, 0);
    assert_eq!(job.scheduler.running().len(), 4);
}

#[test]
fn a_failure_in_a_shared_worker_counts_only_once_the_task_has_run_alone() {
    let mut job = start(2);
    let worker = job.pods(Role::Map)[0];
    let [failing, other] = [0, 1].map(|slot| take(&mut job, worker, slot));
    job.end(failing, Err(Reason::BadInput));
    assert_eq!(job.scheduler.verdict(), None);
    assert_eq!(job.scheduler.next(worker, 0, 0), Next::Wait, "the other attempt still has half the memory");
    job.end(other, Ok(()));
    let alone = take(&mut job, worker, 0);
    assert_eq!(alone.1.task, failing.1.task);
    assert_eq!(job.scheduler.running_attempt(worker, alone.1).unwrap().sharers, 1);
    job.end(alone, Err(Reason::BadInput));
    assert_eq!(job.failure().reason, Reason::BadInput);
}

#[test]
fn a_pod_that_runs_out_of_memory_ends_all_its_attempts_and_each_task_then_gets_a_whole_one() {
    let mut job = start(2);
    let worker = job.pods(Role::Map)[0];
    take(&mut job, worker, 0);
    take(&mut job, worker, 1);
    job.set_pods(Role::Map, PodState::Ended(Failure::out_of_memory(GI)));
    assert_eq!(job.records().len(), 2);
    assert_eq!(job.pods.len(), 2);
    job.run_all(same);
    assert_eq!(job.tasks_counted(), Some(2));
}
