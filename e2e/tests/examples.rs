//! The shipped examples, adapted only in image, paths and resources.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;

use crate::harness::{Request, Run, Test, manifest, merged, repository, resources, setting, text};

fn html_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}; install rust-docs"));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let below = paths.into_iter().flat_map(|path| if path.is_dir() { html_files(&path) } else { vec![path] });
    below.filter(|path| path.extension().is_some_and(|extension| extension == "html")).collect()
}

/// Fills `folder` with over 100 MB of the toolchain's documentation, in three files.
fn write_documentation(folder: &Path) {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).run();
    let root = Path::new(sysroot.trim()).join("share/doc/rust/html");
    let mut pages = ["book", "reference", "std", "core"].into_iter().flat_map(|book| html_files(&root.join(book)));
    for volume in 0..3 {
        let mut content = Vec::new();
        while content.len() < 34_000_000 {
            content.extend(fs::read(pages.next().expect("the documentation is over 100 MB")).unwrap());
            content.push(b'\n');
        }
        fs::write(folder.join(format!("{volume}.txt")), content).unwrap();
    }
}

fn small_text() -> String {
    fs::read_to_string(repository().join("manifests/examples/local/harbour.txt")).unwrap()
}

#[test]
fn python_word_count_of_100_mb_equals_sort_and_uniq() {
    let test = Test::start();
    let books = tempfile::tempdir().unwrap();
    write_documentation(books.path());
    test.bucket.upload(books.path(), "in");
    let job = test.submit("wordcount", test.example("wordcount"));
    let pipeline = "cat *.txt | tr -s '[:space:]' '\\n' | sed '/^$/d' | sort -S 500M | uniq -c";
    let counted = Command::new("sh").args(["-c", pipeline]).env("LC_ALL", "C").current_dir(&books).run();
    job.succeeds();

    let expected = counted.lines().map(|line| line.trim_ascii_start().split_once(' ').unwrap());
    let expected: Vec<_> = expected.map(|(count, word)| (word, count)).collect();
    let parts = test.bucket.output("out");
    assert!(parts.keys().eq(["part-00000", "part-00001", "part-00002"]), "{:?}", parts.keys());
    let mut found: Vec<_> = parts.values().flat_map(|part| part.lines()).map(|l| l.split_once('\t').unwrap()).collect();
    found.sort_unstable();
    assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None);
    assert_eq!(found.len(), expected.len());

    let status = job.status();
    let success = test.bucket.json("out/_SUCCESS");
    assert_eq!(success["counters"]["WordCount"]["DistinctWords"], expected.len());
    assert_eq!((&success["run"], &success["hash"]), (&status["run"], &status["hash"]));
    assert_eq!((text(&status["reduces"]), text(&status["progress"])), ("3/3", "100%"));
    test.kubectl(&["wait", "--for=condition=Complete", "--timeout=10s", "mrj/wordcount"]);
    let selector = format!("--field-selector=involvedObject.uid={}", job.uid);
    assert_ne!(test.kubectl(&["get", "events", &selector, "-o", "name"]), "", "the job has Events");

    assert_eq!(job.pods("appmaster").len(), 1);
    assert!(job.pods("map").len() > 1 && !job.pods("reduce").is_empty());
    for pod in [job.pods("map"), job.pods("reduce")].concat() {
        let mut expected = resources("256Mi");
        expected["requests"]["ephemeral-storage"] = "1Gi".into();
        assert_eq!(*pod.resources(), expected, "{}", pod.name);
        assert_eq!(pod.object["spec"]["automountServiceAccountToken"], false, "{}", pod.name);
    }

    let mut writes = test.proxy.requests();
    writes.retain(|request| request.is_write() && request.status == Some(200));
    let staged = |name: &str| {
        let prefix = format!("/{}/{}/{name}", test.bucket.name, job.staging());
        writes.iter().position(|write| write.path.starts_with(&prefix)).unwrap_or_else(|| panic!("no {name} staged"))
    };
    let publishes = |write: &Request| write.completes_upload() && write.path.contains("/out/part-");
    let steps = [
        staged("files/"),
        staged("job.json"),
        staged("splits.json"),
        staged("shuffle/"),
        staged("uploads/"),
        staged("COMMIT_STARTED"),
        writes.iter().position(publishes).unwrap(),
        writes.iter().rposition(publishes).unwrap(),
        writes.iter().position(|write| write.puts("/out/_SUCCESS")).unwrap(),
        staged("COMMIT_SUCCESS"),
    ];
    assert!(steps.is_sorted(), "writes out of order: {steps:?}");
    assert!(staged("journal/") < staged("shuffle/"));
    assert!(job.has_staged("COMMIT_STARTED") && job.has_staged("COMMIT_SUCCESS") && !job.has_staged("COMMIT_FAIL"));
}

#[test]
fn a_small_word_count_runs_in_one_pod_and_equals_a_local_run() {
    let test = Test::start();
    let book = small_text();
    test.bucket.put("in/harbour.txt", &book);
    let spec = test.example("wordcount-builtin");
    let job = test.submit("wordcount", spec.clone());
    job.succeeds();

    let mut counts = BTreeMap::<_, u32>::new();
    book.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let expected: String = counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect();
    assert_eq!(test.bucket.output_text("out"), expected);
    let mut roles: Vec<_> = job.all_pods().into_iter().map(|pod| pod.role).collect();
    roles.sort();
    assert_eq!(roles, ["appmaster", "uber"]);

    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let local = manifest("local", merged(spec, json!({"output": {"path": test.bucket.url("local")}})));
    serde_yaml::to_writer(&file, &local).unwrap();
    let storage = test.storage();
    let keys = storage.as_object().unwrap().iter().map(|(name, value)| (name, text(value)));
    Command::new(setting("E2E_KMR")).arg("run").arg(file.path()).env_clear().envs(keys).run();
    assert_eq!(test.bucket.output("local"), test.bucket.output("out"));
}

#[test]
fn grep_is_map_only_and_keeps_the_matching_lines() {
    let test = Test::start();
    test.bucket.put("in/sea.txt", "a whale\na shark\nWhales\tand calves\na wha le\n");
    test.bucket.put("in/notes.md", "a whale that the glob leaves out\n");
    let job = test.submit("grep", test.example("grep"));
    job.succeeds();

    assert_eq!(test.bucket.output_text("out"), "a whale\nWhales\tand calves\n");
    assert!(!test.proxy.requests().iter().any(|write| write.method == "PUT" && write.path.contains("/shuffle/")));
}
