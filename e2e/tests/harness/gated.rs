//! The job that the fault tests disturb. Each attempt first asks the proxy for leave to go on.
//!
//! It lists the lines that each word is in, and the reducer keeps values as they come. So a lost, repeated or
//! reordered record changes the output's bytes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::OnceLock,
};

use serde_json::{Value, json};

use super::{Fault, Job, Request, Rule, Test, merged, resources, setting};

pub const MAPS: u32 = 6;
pub const REDUCES: u32 = 2;
/// The maps that finish before [`Gated::start_until_mid_maps`] returns.
const EARLY_MAPS: u32 = 3;

const GATE: &str =
    r#"until wget -qO /dev/null "$PROXY/_gate/$(hostname)/$mapreduce_task_attempt_id"; do sleep 1; done"#;
const MAP: &str = r#"exec awk '{ for (i = 2; i <= NF; i++) print $i "\t" $1 }'"#;

/// An attempt whose program has started.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival {
    pub is_map: bool,
    pub task: u32,
    /// 0 for a task's first attempt under the first AppMaster.
    pub number: u64,
    pub pod: String,
}

impl Arrival {
    fn of(request: &Request) -> Option<Self> {
        let (pod, attempt) = request.path.strip_prefix("/_gate/")?.split_once('/')?;
        let ["attempt", _, _, kind, task, number] = attempt.split('_').collect::<Vec<_>>()[..] else { return None };
        Some(Self { is_map: kind == "m", task: task.parse().ok()?, number: number.parse().ok()?, pod: pod.into() })
    }

    pub fn is_late_map(&self) -> bool {
        self.is_map && self.task >= EARLY_MAPS
    }
}

/// Exactly 64Ki, so that each file is one split. A line is its own name and then eight words.
fn input_file(number: u32) -> String {
    let mut random = fastrand::Rng::with_seed(number.into());
    let line = |line| {
        let words: String = (0..8).map(|_| format!(" w{:05}", random.u32(..500))).collect();
        format!("f{number}-{line:04}{words}\n")
    };
    (0..1024).map(line).collect()
}

pub struct Gated<'a> {
    test: &'a Test,
    calm: &'static BTreeMap<String, String>,
    /// Requests before this one belong to the calm run.
    first_request: usize,
}

impl<'a> Gated<'a> {
    /// Uploads the input. The first test to get here also makes the calm run that all are compared with.
    pub fn prepare(test: &'a Test) -> Self {
        static CALM: OnceLock<BTreeMap<String, String>> = OnceLock::new();
        let folder = tempfile::tempdir().unwrap();
        for number in 0..MAPS {
            fs::write(folder.path().join(format!("{number}.txt")), input_file(number)).unwrap();
        }
        test.bucket.upload(folder.path(), "in");
        let calm = CALM.get_or_init(|| calm_run(test));
        Self { test, calm, first_request: test.proxy.requests().len() }
    }

    /// Holds the matching attempts until the rule is lifted.
    pub fn hold(&self, matches: impl Fn(&Arrival) -> bool + Send + 'static) -> Rule {
        self.test.proxy.add_rule(Fault::Hold, move |request| Arrival::of(request).as_ref().is_some_and(&matches))
    }

    pub fn arrivals(&self) -> BTreeSet<Arrival> {
        self.test.proxy.requests()[self.first_request..].iter().filter_map(Arrival::of).collect()
    }

    /// The job's spec with `changes`. The mapper runs the variable `PRELUDE` as a script, after the gate.
    pub fn spec(&self, changes: Value) -> Value {
        merged(spec(self.test), changes)
    }

    pub fn start(&self, changes: Value) -> Job<'a> {
        self.test.submit("job", self.spec(changes))
    }

    /// Returns with half the maps finished and two more held.
    #[track_caller]
    pub fn start_until_mid_maps(&self, changes: Value) -> (Job<'a>, Rule) {
        let gate = self.hold(Arrival::is_late_map);
        let job = self.start(changes);
        wait_for_mid_maps(&job, &gate, 2);
        (job, gate)
    }

    /// Returns with the commit decided and begun, and held before its last part appears.
    #[track_caller]
    pub fn start_until_mid_commit(&self, changes: Value) -> (Job<'a>, Rule) {
        let is_last_part = |request: &Request| request.completes_upload() && request.path.ends_with("/out/part-00001");
        let completion = self.test.proxy.inject(Fault::Hold, is_last_part);
        let job = self.start(changes);
        job.wait_until("the commit to begin", |status| status["phase"] == "Committing" && completion.holding() > 0);
        assert!(job.has_staged("COMMIT_STARTED") && !job.has_staged("COMMIT_SUCCESS"));
        assert!(!self.test.bucket.list("out").contains(&"_SUCCESS".into()));
        assert!(self.test.bucket.pending_uploads().contains(&"out/part-00001".into()));
        (job, completion)
    }

    #[track_caller]
    pub fn assert_calm_output(&self, folder: &str) {
        let output = self.test.bucket.output(folder);
        assert!(output.keys().eq(self.calm.keys()), "unexpected parts: {:?}", output.keys());
        for (name, part) in &output {
            assert!(*part == self.calm[name], "{folder}/{name} differs from the calm run's");
        }
    }

    /// Waits for the job to succeed with the calm run's bytes, and to leave nothing behind.
    #[track_caller]
    pub fn assert_ends_like_the_calm_run(&self, job: &Job) {
        job.succeeds();
        self.assert_calm_output("out");
        assert!(job.has_staged("COMMIT_SUCCESS") && !job.has_staged("COMMIT_FAIL"));
    }

    #[track_caller]
    pub fn assert_early_maps_ran_once(&self) {
        self.assert_ran_once(EARLY_MAPS, |arrival| arrival.is_map && !arrival.is_late_map());
    }

    #[track_caller]
    pub fn assert_all_tasks_ran_once(&self) {
        self.assert_ran_once(MAPS + REDUCES, |_| true);
    }

    #[track_caller]
    pub fn assert_ran_once(&self, tasks: u32, matches: impl Fn(&Arrival) -> bool) {
        let attempts: Vec<_> = self.arrivals().into_iter().filter(matches).collect();
        assert_eq!(attempts.len(), tasks as usize, "one attempt for each task, but got {attempts:#?}");
    }
}

/// Waits until the early maps have finished and `gate` holds `held` of the others.
#[track_caller]
pub fn wait_for_mid_maps(job: &Job, gate: &Rule, held: usize) {
    let half = format!("{EARLY_MAPS}/{MAPS}");
    job.wait_until("half the maps", |status| status["maps"] == *half && gate.holding() == held);
}

fn spec(test: &Test) -> Value {
    let step = |work: &str| {
        json!({
            "command": ["sh", "-ec", format!("{GATE}\neval \"${{PRELUDE:-}}\"\n{work}")],
            "resources": resources("128Mi"),
            "parallelism": 2,
            // A held attempt would look like a straggler.
            "speculative": false,
        })
    };
    json!({
        "image": setting("E2E_SHELL_IMAGE"),
        "input": {"paths": [test.bucket.url("in")], "splitSize": "64Ki"},
        "output": {"path": test.bucket.url("out")},
        "properties": {"PROXY": test.proxy.url()},
        "map": step(MAP),
        "reduce": merged(step("exec cat"), json!({"tasks": REDUCES})),
    })
}

fn calm_run(test: &Test) -> BTreeMap<String, String> {
    let job = test.submit("calm", merged(spec(test), json!({"output": {"path": test.bucket.url("calm")}})));
    job.succeeds();
    let output = test.bucket.output("calm");
    job.delete();
    job.disappears();

    let input: String = (0..MAPS).map(input_file).collect();
    let lines = input.lines().filter_map(|line| line.split_once(' '));
    let mut expected: Vec<_> =
        lines.flat_map(|(name, words)| words.split(' ').map(move |word| format!("{word}\t{name}"))).collect();
    let mut found: Vec<_> = output.values().flat_map(|part| part.lines()).collect();
    expected.sort();
    found.sort();
    assert!(found == expected, "the calm run is wrong: {} lines, and {} expected", found.len(), expected.len());
    assert_eq!(output.len(), REDUCES as usize);
    output
}
