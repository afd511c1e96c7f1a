//! `kmr streaming` on the cluster.

#[path = "../../tests/hadoop/case.rs"]
mod case;

use std::{fs, process::Command};

use case::{Case, cases};
use serde_json::json;

use crate::harness::{Run, Test, setting, wait_for};

fn streaming(test: &Test) -> Command {
    let mut command = test.kmr();
    command.args(["streaming", "--namespace", &test.namespace, "--image", &setting("E2E_PYTHON_IMAGE")]);
    command.args(["-Dmapreduce.map.memory.mb=128", "-Dmapreduce.reduce.memory.mb=128", "-cmdenv", "LC_ALL=C"]);
    command
}

fn assert_recorded_jobs_match(test: &Test, names: [&str; 5]) {
    for name in names {
        let case = Case::load(cases().join(name));
        let folder = format!("{name}/out");
        test.bucket.upload(&case.folder.join("input"), &format!("{name}/input"));
        let url = |path: &str| test.bucket.url(&format!("{name}/{path}")).replace("s3://", "s3a://");
        let args = case.args.iter().map(|word| if word.starts_with("input") { url(word) } else { word.clone() });
        let run = streaming(test).current_dir(&case.folder).args(args).args(["-output", &url("out")]).output().unwrap();
        let local = tempfile::tempdir().unwrap();
        for file in test.bucket.list(&folder) {
            test.bucket.stream(&[format!("{folder}/{file}")], |mut object| {
                std::io::copy(&mut object, &mut fs::File::create(local.path().join(&file)).unwrap()).unwrap();
            });
        }
        assert_eq!(case.compare(&run, local.path()), Ok(()), "{name}");
    }
}

#[test]
fn recorded_jobs_about_input_and_output_match() {
    let names = ["input-mixed-codecs", "output-gzip", "map-only-part-numbers", "nline-input", "glob-braces"];
    assert_recorded_jobs_match(&Test::start(), names);
}

#[test]
fn recorded_jobs_about_keys_and_files_match() {
    let names = ["secondary-sort", "aggregate-long", "combiner-sum", "archives-tar-gz", "counters"];
    assert_recorded_jobs_match(&Test::start(), names);
}

#[test]
fn odd_object_names_work_and_a_large_file_travels_through_the_store() {
    const ODD: &str = "a b%20+#=é$(HOME)";
    let test = Test::start();
    let local = tempfile::tempdir().unwrap();
    test.bucket.put(&format!("{ODD}/{ODD}.txt"), "line\n");
    fs::write(local.path().join("large"), vec![b'x'; 9_000_000]).unwrap();
    let mapper = r#"sh -c 'echo "$(cat) $(wc -c <large) ${mapreduce_map_input_file##*/}"'"#;
    let input = test.bucket.url(ODD);
    let output = format!("out {ODD}");
    let mut command = streaming(&test);
    command.args(["-input", &input, "-output", &test.bucket.url(&output), "-mapper", mapper, "-Dmapred.map.tasks=1"]);
    command.current_dir(&local).args(["-files", "large"]).run();
    assert_eq!(test.bucket.output_text(&output), format!("line 9000000 {ODD}.txt\t\n"));
}

#[test]
fn a_record_over_64_mib_is_refused_within_a_small_memory_limit() {
    let test = Test::start();
    test.bucket.put("in/one-line", &"x".repeat(300 << 20));
    let spec = test.small_spec(json!({"input": {"paths": [test.bucket.url("in/one-line")], "splitSize": "1Gi"}}));
    test.submit("job", spec).fails("RecordTooLarge", "one-line");
}

#[test]
fn a_dry_runs_manifest_is_accepted_by_kubectl() {
    let test = Test::start();
    test.bucket.put("in/a", "line\n");
    let paths = ["-input", &test.bucket.url("in"), "-output", &test.bucket.url("out"), "-Dmapred.map.tasks=1"];
    let manifest = streaming(&test).args(paths).args(["--dry-run", "-mapper", "printenv A", "-cmdenv", "A=no"]).run();
    crate::harness::kubectl(&test.namespace).args(["apply", "-f", "-"]).feed(&manifest).unwrap();
    test.kubectl(&["wait", "--for=condition=Finished", "--timeout=5m", "mrj/streaming"]);
    assert_eq!(test.bucket.output_text("out"), "no\t\n");
}

const MRJOB: &str = r#"
from mrjob.job import MRJob
from mrjob.step import MRStep


class WordsByCount(MRJob):
    def steps(self):
        return [
            MRStep(mapper=self.words, combiner=self.total, reducer=self.total),
            MRStep(mapper=self.swap, reducer=self.gather),
        ]

    def words(self, _, line):
        for word in line.lower().split():
            self.increment_counter("Words", "Seen")
            yield word, 1

    def total(self, word, counts):
        yield word, sum(counts)

    def swap(self, word, count):
        yield count, word

    def gather(self, count, words):
        yield count, sorted(words)


if __name__ == "__main__":
    WordsByCount.run()
"#;

/// What mrjob's own runner prints, in a plain pod.
fn run_inline(test: &Test, book: &str) -> String {
    let data = json!({"job.py": MRJOB, "book.txt": book});
    test.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "inline"}, "data": data}));
    let container = json!({
        "name": "inline",
        "image": setting("E2E_PYTHON_IMAGE"),
        "command": ["sh", "-c", "cd /tmp && cp /job/* . && USER=test python3 -W ignore job.py -q -r inline book.txt"],
        "volumeMounts": [{"name": "job", "mountPath": "/job"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    test.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "inline"}, "spec": {
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": "job", "configMap": {"name": "inline"}}],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
    }}));
    let phase = wait_for("the inline run", || {
        let phase = test.kubectl(&["get", "pod", "inline", "-o", "jsonpath={.status.phase}"]);
        ["Succeeded", "Failed"].contains(&&*phase).then_some(phase)
    });
    let log = test.kubectl(&["logs", "inline"]);
    assert_eq!(phase, "Succeeded", "{log}");
    log
}

#[test]
fn a_two_step_mrjob_matches_its_inline_runner() {
    let test = Test::start();
    let local = tempfile::tempdir().unwrap();
    let book = fs::read_to_string(crate::harness::repository().join("LICENSE")).unwrap() + "naïve café\n";
    test.bucket.put("0/book.txt", &book);
    fs::write(local.path().join("job.py"), MRJOB).unwrap();
    for (step, roles) in [(0, &["mapper", "combiner", "reducer"][..]), (1, &["mapper", "reducer"])] {
        let mut command = streaming(&test);
        command.args([
            "-input",
            &test.bucket.url(&step.to_string()),
            "-output",
            &test.bucket.url(&(step + 1).to_string()),
        ]);
        for role in roles {
            command.args([format!("-{role}"), format!("python3 job.py --step-num={step} --{role}")]);
        }
        command.current_dir(&local).args(["-files", "job.py", "-numReduceTasks", "2"]).run();
    }
    let sorted = |output: String| std::collections::BTreeSet::from_iter(output.lines().map(str::to_owned));
    let ours = test.bucket.output_text("2");
    let theirs = run_inline(&test, &book);
    assert!(ours.len() == theirs.len() && ours.len() > 1000, "{ours}\n{theirs}");
    assert_eq!(sorted(ours), sorted(theirs));
    assert_eq!(test.bucket.json("1/_SUCCESS")["counters"]["Words"]["Seen"], book.split_whitespace().count());
}
