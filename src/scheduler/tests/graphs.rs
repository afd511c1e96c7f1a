//! Stages, rounds and checks, and the pods that they share.

use super::*;

fn chain(length: usize) -> Vec<StageShape> {
    (0..length).map(|place| stage(&format!("s{place}"), place.checked_sub(1))).collect()
}

#[test]
fn stages_that_do_not_need_each_other_run_side_by_side_and_a_join_waits_for_both() {
    let join = StageShape { side_files: vec![1], ..stage("join", Some(0)) };
    let mut job = Job::of_stages(vec![stage("a", None), stage("b", None), join], 0, |_| ());
    let [a, b] = [(); 2].map(|()| job.assign(Role::Map));
    job.end(a, Ok(()));
    let states = |job: &Job| Vec::from_iter(job.scheduler.progress().stages.iter().map(|stage| stage.state));
    assert_eq!(states(&job), [StageState::Succeeded, StageState::Running, StageState::Waiting]);
    job.end(b, Ok(()));
    assert_eq!(job.run_all(same), ["join.m-000000"]);
    assert_eq!(states(&job), [StageState::Succeeded; 3]);
}

#[test]
fn pods_serve_every_stage_that_they_match() {
    let cases = [(Pooling::SharedIfSmall, 2, 1), (Pooling::SharedIfSmall, 9, 2), (Pooling::Separate, 2, 2)];
    for (pooling, revision_of_one_stage, pods) in cases {
        let mut job = Job::of_stages(chain(10), 1, |policy| {
            policy.stages.iter_mut().for_each(|stage| stage.pooling = pooling);
            policy.stages[4].shared_revision = revision_of_one_stage;
        });
        assert_eq!(job.run_all(same).len(), 20);
        assert_eq!(job.launched, pods, "{pooling:?}");
    }
}

#[test]
fn one_pod_serves_maps_reduces_and_small_stages_if_they_ask_for_the_same() {
    let mut job = Job::of_stages(chain(3), 1, |policy| {
        for stage in &mut policy.stages {
            stage.reduce.revision = stage.map.revision;
            stage.shared_revision = stage.map.revision;
        }
        policy.stages[1].pooling = Pooling::SharedIfSmall;
    });
    assert_eq!((job.run_all(same).len(), job.launched), (6, 1));
}

#[test]
fn a_pod_that_is_kept_for_later_goes_when_it_is_in_the_way_or_has_waited_long() {
    for is_in_the_way in [true, false] {
        let mut job = Job::of_stages(chain(2), 1, |_| ());
        let (kept, _) = job.assign(Role::Map);
        job.end((kept, job.running[&kept]), Ok(()));
        assert_eq!(job.pods(Role::Map), [kept]);
        if is_in_the_way {
            job.set_pods(Role::Reduce, PodState::Queued("quota".into()));
        } else {
            job.assign(Role::Reduce);
            job.wait(20);
            assert_eq!(job.scheduler.next(kept, 0, job.now), Next::Wait);
            job.wait(10);
        }
        assert_eq!(job.pods(Role::Map), []);
    }
}

#[test]
fn a_stage_without_room_does_not_fail_the_job_while_another_is_using_it() {
    let mut job = Job::of_stages(vec![stage("a", None), stage("b", None)], 0, |policy| {
        policy.startup_timeout = 10_000;
        policy.stages[1].map.revision = 9;
    });
    let running = job.assign(Role::Map);
    job.set_pods(Role::Map, PodState::Stuck(Failure::new(Reason::Unschedulable, "no node fits")));
    job.wait(60);
    job.end(running, Ok(()));
    assert_eq!(job.scheduler.verdict(), None);
    job.wait(11);
    assert_eq!(job.failure().reason, Reason::Unschedulable);
}

#[test]
fn a_stage_repeats_while_its_counter_is_above_zero_and_then_copies_its_result() {
    let stages = |rounds| vec![repeating("rank", None, Some("Test/moved"), rounds), stage("top", Some(0))];
    let mut job = Job::of_stages(stages(3), 0, |_| ());
    assert_eq!(
        job.run_all(same),
        ["rank.1.m", "rank.2.m", "rank.3.m", "rank.m", "top.m"].map(|it| format!("{it}-000000"))
    );
    assert_eq!((job.scheduler.progress().stages[0].round, job.tasks_counted()), (Some(3), Some(5)));

    let mut job = Job::of_stages(stages(2), 0, |_| ());
    job.run_all(same);
    assert_eq!((job.failure().reason, job.failure().stage), (Reason::NotConverged, Some("rank".into())));
}

#[test]
fn a_failed_check_of_a_stage_ends_the_job_at_once_and_one_of_the_job_at_the_end() {
    let checks = vec![Check { counter: "Test/tasks".parse().unwrap(), per: None, min: None, max: Some(0.0) }];
    let mut stages = chain(2);
    let mut job = Job::of_graph(
        Graph { stages: stages.clone(), checks: checks.clone(), ..Graph::default() },
        0,
        |_| (),
        Vec::new(),
    );
    assert_eq!((job.run_all(same).len(), job.failure().reason), (2, Reason::CheckFailed));
    stages[0].checks = checks;
    let mut job = Job::of_stages(stages, 0, |_| ());
    assert_eq!((job.run_all(same).len(), job.failure().reason), (1, Reason::CheckFailed));
}

#[test]
fn state_replay_and_staging_are_no_larger_after_200_rounds_than_after_10() {
    let mut job = Job::of_stages(vec![repeating("rank", None, None, 300)], 2, |_| ());
    let mut sizes = Vec::new();
    for round in [10, 200] {
        job.run_until(&format!("rank.{round}.m-000000"), same);
        let to_replay = job.journal.iter().rev().position(|change| matches!(change, Change::Checkpoint(_))).unwrap();
        let Change::Checkpoint(checkpoint) = &job.journal[job.journal.len() - 1 - to_replay] else { unreachable!() };
        sizes.push([to_replay, checkpoint.stages[0].tasks.len(), job.scheduler.groups.len(), job.objects.len()]);
    }
    assert_eq!(sizes, [[1, 4, 4, 3]; 2]);
    assert!(job.launched <= 4, "{}", job.launched);
}

#[test]
fn a_successor_goes_on_from_any_change_and_runs_no_finished_task_again() {
    let join = StageShape { side_files: vec![0], ..stage("join", Some(1)) };
    let stages =
        vec![stage("load", None), repeating("rank", Some(0), Some("Test/moved"), 9), stage("other", None), join];
    let mut whole = Job::of_stages(stages.clone(), 2, |_| ());
    let tasks = whole.run_all(random).len();
    for changes in 0..whole.journal.len() {
        let mut successor = whole.successor(changes);
        let finished = successor.records().iter().map(|record| (record.id, TaskOutput::default())).collect();
        successor.objects = finished;
        let before = successor.records().len();
        assert_eq!(before + successor.run_all(random).len(), tasks, "after {changes} changes");
        assert_eq!(successor.scheduler.results().counters, whole.scheduler.results().counters);
        assert_eq!(successor.scheduler.progress(), whole.scheduler.progress());
    }
}
