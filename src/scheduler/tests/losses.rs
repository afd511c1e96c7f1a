//! Outputs that are gone, and tasks that give another when they run again.

use std::collections::BTreeSet;

use super::*;

impl Job {
    fn delete(&mut self, prefix: &str) {
        self.objects.retain(|attempt, _| !attempt.to_string().starts_with(prefix));
    }
}

#[test]
fn a_lost_map_runs_again_and_voids_finished_reducers_only_if_it_differs() {
    let cases = [(same as fn(_) -> _, &["m-000001", "r-000001"][..]), (random, &["m-000001", "r-000000", "r-000001"])];
    for (digest, expected) in cases {
        let mut job = Job::start(2, 2, |policy| {
            policy.stages[0].reduce.max_attempts = 1;
            policy.stages[0].reduce.parallelism = 1;
        });
        job.run_until("r-000000", digest);
        job.delete("m-000001");
        assert_eq!(job.run_all(digest), expected);
        assert_eq!((job.scheduler.verdict(), job.tasks_counted()), (Some(Ok(())), Some(4)));
    }
}

#[test]
fn one_report_finds_all_the_objects_that_are_missing() {
    let mut job = Job::start(10, 1, |policy| policy.stages[0].slow_start = 1.0);
    job.run_until("m-000009", same);
    job.delete("m-");
    assert_eq!(job.run_all(same).len(), 11);
    assert_eq!(job.scheduler.progress().attempts, AttemptCounts { succeeded: 21, failed: 0, killed: 1 });
}

#[test]
fn a_result_whose_sources_were_deleted_is_made_again_from_the_files() {
    let stages = vec![stage("a", None), stage("b", Some(0)), stage("c", Some(1))];
    let mut job = Job::of_stages(stages, 0, |_| ());
    job.run_until("b.m-000000", same);
    assert_eq!(job.objects.len(), 1);
    job.delete("b.");
    assert_eq!(job.run_all(same), ["a.m-000000", "b.m-000000", "c.m-000000"]);
}

#[test]
fn a_lost_round_starts_its_stage_again_and_a_lost_shuffle_costs_one_map() {
    let mut job = Job::of_stages(vec![repeating("rank", None, None, 3)], 1, |_| ());
    job.run_until("rank.2.m-000000", random);
    job.delete("rank.2.m");
    assert_eq!(job.run_until("rank.2.r-000000", random), ["rank.2.m-000000", "rank.2.r-000000"]);
    job.delete("rank.2.r");
    assert_eq!(job.run_all(random)[0], "rank.1.m-000000");
    assert_eq!((job.scheduler.verdict(), job.tasks_counted()), (Some(Ok(())), Some(7)));
}

#[test]
fn a_stage_that_has_started_again_keeps_its_result_for_the_next_upload_that_expires() {
    let stages = vec![repeating("rank", None, None, 2), stage("top", Some(0)), stage("last", Some(1))];
    let mut job = Job::of_stages(stages, 0, |_| ());
    job.run_all(same);
    let mut after_an_expiry = || {
        let copy = job.records().iter().map(|it| it.id).rfind(|id| id.task.to_string() == "rank.m-000000").unwrap();
        job.scheduler.lose(Loss { attempts: vec![copy], cause: corrupt() }, job.now);
        job.settle();
        job.run_all(same)
    };
    assert_eq!(after_an_expiry()[0], "rank.1.m-000000");
    assert_eq!(after_an_expiry(), ["rank.m-000000"]);
}

#[test]
fn an_output_that_is_always_lost_fails_the_job_whatever_may_be_skipped() {
    for (shape, lost) in [(stage("a", None), "a.m-000000"), (repeating("a", None, None, 2), "a.1.r-000000")] {
        let mut job = Job::of_stages(vec![shape], 1, |policy| policy.stages[0].reduce.max_failed_percent = 100);
        let mut made = 0;
        while job.run_until(lost, random).last().is_some_and(|task| task == lost) {
            job.delete(lost);
            made += 1;
        }
        assert_eq!((made, job.failure().reason), (4, Reason::CorruptShuffle));
    }
}

#[test]
fn a_reducer_that_waits_for_a_lost_map_gives_up_a_shared_worker() {
    let mut job = Job::start(2, 2, |policy| policy.stages[0].pooling = Pooling::Shared(1));
    job.run_until("m-000001", same);
    job.assign(Role::Uber);
    let attempts = vec![job.records()[0].id];
    job.scheduler.lose(Loss { attempts, cause: corrupt() }, 0);
    job.settle();
    assert_eq!(job.run_all(same), ["m-000000", "r-000000", "r-000001"]);
}

#[test]
fn reducers_that_wait_do_not_count_as_workers_for_the_lost_task_that_they_wait_for() {
    let reader = StageShape { side_files: vec![0], file_splits: [vec![1; 2], vec![]], ..stage("b", None) };
    let mut job = Job::of_stages(vec![stage("a", None), reader], 2, |_| ());
    job.run_until("b.m-000000", same);
    let waiting = [(); 2].map(|()| job.assign(Role::Reduce).0);
    let attempts = vec![job.scheduler.output("a.r-000000".parse().unwrap()).unwrap().0];
    job.scheduler.lose(Loss { attempts, cause: corrupt() }, 0);
    job.settle();
    assert_eq!(job.pods(Role::Reduce).iter().filter(|worker| !waiting.contains(worker)).count(), 1);
}

#[test]
fn only_outside_losses_use_up_a_tasks_allowance_and_an_empty_result_is_not_lost() {
    let mut job = Job::of_stages(vec![stage("a", None), stage("b", Some(0))], 7, |policy| {
        policy.stages.iter_mut().for_each(|stage| stage.pooling = Pooling::Shared(1));
    });
    job.run_until("a.r-000005", same);
    let last = job.assign(Role::Uber);
    job.report(last, Ok(TaskOutput { result: Some(ResultOutput::default()), ..TaskOutput::default() }));
    for index in 0..5 {
        job.objects.remove(&last.1);
        job.delete(&format!("a.r-00000{index}"));
        job.run_until(&format!("b.m-00000{index}"), same);
    }
    assert_eq!(job.scheduler.verdict(), None);
    assert_eq!(job.scheduler.output(last.1.task).unwrap().0, last.1);
}

#[test]
fn no_reader_starts_while_the_store_is_asked_what_else_is_missing() {
    let mut job = Job::start(3, 1, |_| ());
    job.run_until("m-000002", same);
    let (worker, reducer) = job.assign(Role::Reduce);
    let report = Failure { damaged_source: Some(job.records()[0].id.into()), ..corrupt() };
    job.scheduler.finish(worker, reducer, Err(report), 0);
    assert_eq!(job.scheduler.next(worker, 0, 0), Next::Wait);
    job.settle();
    assert!(matches!(job.scheduler.next(worker, 0, 0), Next::Run(_)));
}

#[test]
fn a_job_that_is_about_to_commit_goes_back_to_work_for_an_expired_upload() {
    let mut job = Job::start(1, 2, |_| ());
    job.run_all(same);
    let attempts = vec![job.records()[2].id];
    job.scheduler.lose(Loss { attempts, cause: corrupt() }, 0);
    job.settle();
    assert_eq!((job.run_all(random), job.tasks_counted()), (vec!["r-000001".into()], Some(3)));
}

#[test]
fn in_format_1_a_maps_second_success_voids_the_reducers_before_it() {
    let mut job = Job::start(1, 2, |policy| policy.stages[0].reduce.parallelism = 1);
    job.run_until("r-000000", same);
    let mut again = job.records()[0].clone();
    again.id.epoch = 9;
    job.objects.insert(again.id, TaskOutput::default());
    job.journal.push(Change::Attempt(again.into()));
    for change in &mut job.journal {
        if let Change::Attempt(record) = change
            && let AttemptEnd::Succeeded(output) = &mut record.end
        {
            output.digest = None;
        }
    }
    assert_eq!(job.successor(job.journal.len()).run_all(same), ["r-000000", "r-000001"]);
}

#[test]
fn whatever_is_lost_and_whenever_appmasters_change_no_output_mixes_two_generations_of_a_task() {
    let mut committed = 0;
    for seed in 0..300 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let shape = |place: usize| {
            let name = format!("s{place}");
            let input = dice.usize(0..=place).checked_sub(1);
            if dice.u8(0..4) == 0 { repeating(&name, input, None, 3) } else { stage(&name, input) }
        };
        let stages = (0..4).map(shape).collect();
        let pooling = [Pooling::Separate, Pooling::Shared(2), Pooling::SharedIfSmall][dice.usize(0..3)];
        let mut job =
            Job::of_stages(stages, dice.u32(0..3), |it| it.stages.iter_mut().for_each(|it| it.pooling = pooling));
        // For each attempt, the digest of each task that its output came from.
        let mut lineages = BTreeMap::<AttemptId, BTreeSet<(TaskId, String)>>::new();
        while job.scheduler.verdict().is_none() {
            job.step(&mut |attempt, sources| {
                let mut lineage = BTreeSet::from_iter(sources.iter().flat_map(|source| lineages[source].clone()));
                let is_random = (u64::from(attempt.task.index) + attempt.task.kind as u64 + seed).is_multiple_of(2);
                let digest = sha256(format!("{lineage:?} {:?}", is_random.then_some(attempt)).as_bytes());
                lineage.insert((attempt.task, digest.clone()));
                lineages.insert(attempt, lineage);
                digest
            });
            match dice.u8(0..12) {
                0 => job.objects.retain(|_, _| dice.u8(0..3) > 0),
                1 => job = job.successor(job.journal.len()),
                _ => {}
            }
        }
        if job.scheduler.verdict() != Some(Ok(())) {
            assert_eq!(job.failure().reason, Reason::CorruptShuffle, "seed {seed}");
            continue;
        }
        committed += 1;
        let standing = job.scheduler.groups.iter().flat_map(Group::outputs);
        let generations = BTreeSet::from_iter(standing.flat_map(|(attempt, _)| &lineages[attempt]));
        let tasks = BTreeSet::from_iter(generations.iter().map(|(task, _)| task));
        assert_eq!((generations.len(), job.tasks_counted()), (tasks.len(), Some(tasks.len() as i64)), "seed {seed}");
    }
    assert!(committed > 250, "{committed}");
}
