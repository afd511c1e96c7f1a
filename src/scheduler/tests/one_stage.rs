//! Attempts, pods and allowances, in a job of one stage.

use std::collections::BTreeSet;

use super::*;

#[test]
fn progress_is_weighted_as_in_hadoop_and_reducers_start_late() {
    let mut job = Job::start(3, 1, |policy| policy.stages[0].slow_start = 0.5);
    let mut seen = Vec::new();
    for role in [Role::Map, Role::Map, Role::Map, Role::Reduce] {
        seen.push((job.scheduler.progress().percent, job.pods(Role::Reduce).len()));
        job.run_one(role, Ok(()));
    }
    assert_eq!(seen, [(5, 0), (20, 0), (35, 1), (50, 1)]);
    assert_eq!((job.scheduler.verdict(), job.scheduler.progress().percent), (Some(Ok(())), 95));
    assert!(job.pods.is_empty());

    let mut map_only = Job::start(2, 0, |_| ());
    map_only.run_one(Role::Map, Ok(()));
    assert_eq!(map_only.scheduler.progress().percent, 50);
    assert_eq!(Job::start(0, 0, |_| ()).scheduler.verdict(), Some(Ok(())));
}

#[test]
fn a_lost_answer_is_repeated_and_a_repeated_report_counts_once() {
    let mut job = Job::start(2, 1, |_| ());
    let given = job.assign(Role::Map);
    assert_eq!(job.scheduler.next(given.0, 0, 0), Next::Run(given.1));
    job.end(given, Ok(()));
    job.end(given, Err(Reason::ProgramFailed));
    assert_eq!(job.records().len(), 1);
}

#[test]
fn reducers_see_a_map_only_once_it_is_journaled() {
    let mut job = Job::start(1, 1, |_| ());
    let (worker, attempt) = job.assign(Role::Map);
    let output = TaskOutput { shuffle: Some(ShuffleOutput::default().into()), ..TaskOutput::default() };
    job.scheduler.finish(worker, attempt, Ok(output), 0);
    assert_eq!(job.to_fetch(), (0, false));
    job.settle();
    assert_eq!(job.to_fetch(), (1, true));
}

#[test]
fn a_failed_map_goes_first_until_its_attempts_run_out_and_disruptions_cost_none() {
    let mut job = Job::start(5, 1, |_| ());
    let reasons = [[Reason::Disrupted; 10].as_slice(), &[Reason::ProgramFailed; 4]].concat();
    let tasks: BTreeSet<_> = reasons.into_iter().map(|why| job.run_one(Role::Map, Err(why)).task.index).collect();
    assert_eq!(tasks, [0].into());
    assert_eq!(job.failure().message, "task m-000000 failed 4 times: why");
    assert!(job.pods.is_empty());
}

#[test]
fn endless_disruption_fails_the_job_even_where_failures_are_tolerated() {
    let mut job = Job::start(1, 0, |policy| policy.stages[0].map.max_failed_percent = 100);
    (0..20).for_each(|_| _ = job.run_one(Role::Map, Err(Reason::Disrupted)));
    assert_eq!(job.failure().reason, Reason::Disrupted);
}

#[test]
fn memory_doubles_up_to_the_ceiling_and_a_successor_remembers() {
    let ceiling = |policy: &mut Policy| policy.stages[0].map.max_memory = 3 * GI;
    let mut job = Job::start(1, 0, ceiling);
    (0..3).for_each(|_| _ = job.run_one(Role::Map, Err(Reason::OutOfMemory)));
    assert_eq!(job.records().iter().map(|record| record.memory / GI).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(Job::recover(1, 0, ceiling, job.journal).scheduler.progress().raised_memory, (Some(3 * GI), None));
}

#[test]
fn a_silent_attempt_times_out_and_loses_its_worker() {
    let mut job = Job::start(1, 0, |policy| (policy.task_timeout, policy.stages[0].map.max_attempts) = (Some(5000), 1));
    job.assign(Role::Map);
    job.wait(5);
    assert_eq!(job.scheduler.verdict(), None);
    job.wait(1);
    assert_eq!((job.failure().reason, job.pods.len()), (Reason::Timeout, 0));
}

#[test]
fn a_straggler_gets_one_rival_and_only_the_first_to_finish_wins() {
    let mut job = Job::start(2, 1, |_| ());
    let slow = job.assign(Role::Map);
    job.run_one(Role::Map, Ok(()));
    job.wait(9);
    assert_eq!(job.pods(Role::Map), [slow.0]);
    job.wait(2);
    assert_eq!(job.run_one(Role::Map, Ok(())).task, slow.1.task);
    job.end(slow, Ok(()));
    let ends: Vec<_> = job.records().iter().map(|record| matches!(record.end, AttemptEnd::Succeeded(_))).collect();
    assert_eq!((ends, job.to_fetch().0), (vec![true, true, false], 2));
}

/// A job with a worker on each node, and three failures on `n0`.
fn with_a_failing_node(nodes: usize) -> Job {
    let mut job = Job::start(10, 0, |policy| policy.stages[0].map.parallelism = nodes);
    for (number, id) in job.pods(Role::Map).into_iter().enumerate() {
        job.scheduler.pod_changed(id, Some(format!("n{number}")), PodState::Alive, 0);
    }
    (0..3).for_each(|_| _ = job.run_one(Role::Map, Err(Reason::ProgramFailed)));
    job
}

fn unschedulable() -> PodState {
    PodState::Stuck(Failure::new(Reason::Unschedulable, "no node fits"))
}

#[test]
fn a_failing_node_is_avoided_unless_it_is_a_third_of_them() {
    for (nodes, avoided) in [(4, vec!["n0".to_owned()]), (3, vec![])] {
        assert_eq!(with_a_failing_node(nodes).pods.values().last().unwrap().1, avoided);
    }
}

#[test]
fn a_pod_that_avoids_a_node_and_finds_no_other_gives_way_to_one_that_any_autoscaler_serves() {
    let mut job = with_a_failing_node(4);
    let waiting = *job.pods(Role::Map).last().unwrap();
    job.scheduler.pod_changed(waiting, None, unschedulable(), 0);
    job.wait(59);
    assert!(job.pods.contains_key(&waiting));
    job.wait(1);
    assert!(!job.pods.contains_key(&waiting) && job.pods.len() == 4);
    assert_eq!(job.pods.values().last().unwrap().1, [""; 0]);
}

#[test]
fn a_node_whose_host_name_label_is_not_its_name_is_not_avoided_for_ever() {
    let mut job = with_a_failing_node(4);
    let placed = *job.pods(Role::Map).last().unwrap();
    job.scheduler.pod_changed(placed, Some("n0".into()), PodState::Alive, 0);
    job.settle();
    assert!(job.pods.contains_key(&placed));
}

#[test]
fn reducers_wait_for_a_node_on_its_way_and_return_once_maps_have_room() {
    let mut job = Job::start(2, 1, |policy| (policy.pod_reuse, policy.startup_timeout) = (false, 1_200_000));
    job.run_one(Role::Map, Ok(()));
    job.assign(Role::Reduce);
    job.set_pods(Role::Map, unschedulable());
    job.wait(170);
    assert_eq!(job.pods(Role::Reduce).len(), 1);
    job.wait(730);
    assert_eq!((job.pods(Role::Reduce).len(), job.scheduler.verdict()), (0, None));
    job.assign(Role::Map);
    job.wait(60);
    assert_eq!(job.pods(Role::Reduce).len(), 1);
}

#[test]
fn a_kill_that_the_runtime_does_not_explain_raises_the_memory() {
    let mut job = Job::start(1, 0, |policy| policy.stages[0].map.max_memory = 4 * GI);
    let (worker, _) = job.assign(Role::Map);
    let killed = Failure { exit_code: Some(137), ..Failure::new(Reason::WorkerCrashed, "why") };
    job.scheduler.pod_changed(worker, None, PodState::Ended(killed), 0);
    assert_eq!(job.scheduler.progress().raised_memory, (Some(2 * GI), None));
}

/// How a job ends whose only task may be left out, and fails for each of `reasons` in turn.
fn verdict_with_an_allowance(runs_user_code: bool, reasons: &[Reason]) -> Option<Result<(), Reason>> {
    let tolerant = |policy: &mut Policy| {
        policy.stages[0].reduce =
            TaskPolicy { max_failed_percent: 100, max_attempts: 2, runs_user_code, ..policy.stages[0].map.clone() };
    };
    let mut job = Job::start(0, 1, tolerant);
    reasons.iter().for_each(|&reason| _ = job.run_one(Role::Reduce, Err(reason)));
    let verdict = |job: &Job| job.scheduler.verdict().map(|verdict| verdict.map_err(|failure| failure.reason));
    assert_eq!(verdict(&Job::recover(0, 1, tolerant, job.journal.clone())), verdict(&job), "a successor agrees");
    verdict(&job)
}

#[test]
fn an_allowance_covers_only_the_users_program_and_data() {
    use Reason::*;
    for covered in [ProgramFailed, Timeout, OutOfMemory] {
        assert_eq!(verdict_with_an_allowance(true, &[covered; 2]), Some(Ok(())), "{covered:?}");
    }
    for covered_at_once in [BadInput, BadOutput, RecordTooLarge] {
        assert_eq!(verdict_with_an_allowance(true, &[covered_at_once]), Some(Ok(())), "{covered_at_once:?}");
    }
    for own in [CorruptShuffle, WorkerCrashed, DiskFull, StoreDenied, Internal] {
        assert_eq!(verdict_with_an_allowance(true, &[own; 2]), Some(Err(own)));
    }
    for permanent in [InputChanged, InputMissing, InvalidSpec, TooManyCounters, TooManyPartitions] {
        assert_eq!(verdict_with_an_allowance(true, &[permanent]), Some(Err(permanent)));
    }
    for of_a_built_in in [Timeout, OutOfMemory] {
        assert_eq!(verdict_with_an_allowance(false, &[of_a_built_in; 2]), Some(Err(of_a_built_in)));
    }
}

#[test]
fn kmrs_own_failures_bring_a_task_no_closer_to_being_left_out() {
    use Reason::*;
    assert_eq!(verdict_with_an_allowance(true, &[WorkerCrashed, ProgramFailed]), None);
    assert_eq!(verdict_with_an_allowance(true, &[WorkerCrashed, ProgramFailed, ProgramFailed]), Some(Ok(())));
    assert_eq!(verdict_with_an_allowance(true, &[DiskFull, ProgramFailed, DiskFull]), Some(Err(DiskFull)));
}

#[test]
fn a_lost_worker_is_not_taken_for_a_program_that_hangs() {
    let mut job = Job::start(1, 0, |policy| {
        policy.task_timeout = Some(5000);
        policy.stages[0].map = TaskPolicy { max_attempts: 1, max_failed_percent: 100, ..policy.stages[0].map.clone() };
    });
    job.assign(Role::Map);
    job.running.clear();
    job.wait(31);
    assert!(matches!(&job.records()[0].end, AttemptEnd::Killed(failure) if failure.reason == Reason::Disrupted));
    assert_eq!(job.scheduler.verdict(), None);
}

#[test]
fn a_reducer_that_finished_without_a_map_runs_again_once_that_map_succeeds() {
    let mut job = Job::start(2, 2, |_| ());
    [Role::Map, Role::Map, Role::Reduce].into_iter().for_each(|role| _ = job.run_one(role, Ok(())));
    job.journal.remove(1);
    assert_eq!(job.successor(job.journal.len()).run_all(same), ["m-000000", "r-000000", "r-000001"]);
}

#[test]
fn reducers_make_room_for_starved_maps_at_no_cost_in_attempts() {
    let mut job = Job::start(2, 1, |policy| (policy.pod_reuse, policy.stages[0].reduce.max_attempts) = (false, 1));
    job.run_one(Role::Map, Ok(()));
    job.assign(Role::Reduce);
    job.set_pods(Role::Map, PodState::Queued("quota".into()));
    job.wait(700);
    assert_eq!((job.pods(Role::Reduce).len(), job.scheduler.progress().waiting_for), (0, Some("quota".into())));
    job.run_one(Role::Map, Ok(()));
    job.run_one(Role::Reduce, Ok(()));
    assert_eq!(job.scheduler.verdict(), Some(Ok(())));
}

#[test]
fn pods_that_never_start_fail_the_job_with_their_own_reason() {
    let mut job = Job::start(1, 0, |policy| policy.startup_timeout = 10_000);
    job.set_pods(Role::Map, PodState::Stuck(Failure::new(Reason::ImagePull, "no such image")));
    job.wait(11);
    assert_eq!(job.failure(), Failure::new(Reason::ImagePull, "no map pod started in 10s: no such image"));

    let mut job = Job::start(1, 0, |policy| policy.startup_timeout = 10_000);
    for _ in 0..3 {
        job.set_pods(Role::Map, PodState::Ended(Failure::new(Reason::Disrupted, "deleted")));
        job.wait(4);
    }
    assert_eq!(job.failure().reason, Reason::StartupTimeout);

    let mut job = Job::start(1, 0, |_| ());
    (0..10).for_each(|_| job.set_pods(Role::Map, PodState::Ended(Failure::new(Reason::WorkerCrashed, "why"))));
    assert_eq!(job.failure().reason, Reason::WorkerCrashed);
}

#[test]
fn a_skipped_map_stays_skipped_once_a_reducer_has_finished_without_it() {
    let tolerant = |attempts| {
        move |policy: &mut Policy| {
            (policy.stages[0].map.max_failed_percent, policy.stages[0].map.max_attempts) = (50, attempts)
        }
    };
    let mut job = Job::start(2, 2, tolerant(1));
    let skipped = job.run_one(Role::Map, Err(Reason::BadInput)).task;
    job.run_one(Role::Map, Ok(()));
    job.run_one(Role::Reduce, Ok(()));

    let mut successor = Job::recover(2, 2, tolerant(4), job.journal);
    assert!(successor.pods(Role::Map).is_empty());
    assert_eq!(successor.run_one(Role::Reduce, Ok(())).task.index, 1);
    assert_eq!(
        (successor.scheduler.verdict(), &successor.scheduler.results().stages[0].skipped),
        (Some(Ok(())), &vec![skipped])
    );
}

#[test]
fn a_shared_worker_runs_reduces_only_after_the_maps() {
    let mut job = Job::start(2, 2, |policy| policy.stages[0].pooling = Pooling::Shared(2));
    let map = job.assign(Role::Uber);
    job.run_one(Role::Uber, Ok(()));
    assert_eq!(job.scheduler.next(job.pods(Role::Uber)[1], 0, 0), Next::Wait);
    job.end(map, Ok(()));
    assert_eq!(job.assign(Role::Uber).1.task.kind, TaskKind::Reduce);
}

#[test]
fn merges_follow_the_maps_are_all_that_reducers_see_and_are_never_skipped() {
    let mut job = Job::start(40, 1, |policy| {
        (policy.stages[0].map.max_failed_percent, policy.stages[0].map.max_attempts) = (100, 1)
    });
    (0..40).for_each(|_| assert_eq!(job.run_one(Role::Map, Ok(())).task.kind, TaskKind::Map));
    assert_eq!((job.to_fetch(), job.pods(Role::Reduce).len()), ((0, false), 0));
    let merge = job.run_one(Role::Map, Ok(()));
    let news = job.scheduler.to_fetch("r-000000".parse().unwrap(), 0, 10).unwrap();
    assert_eq!((news.outputs, news.is_complete), (vec![(merge, &ShuffleOutput::default())], false));
    job.run_one(Role::Map, Err(Reason::CorruptShuffle));
    assert_eq!(job.failure().task.unwrap(), "g-000001");
}
