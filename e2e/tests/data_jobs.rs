//! The examples of daily work. Each runs on the cluster and in `kmr run`, and is checked against another answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
    path::Path,
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Job, Run, Test, mc, merged, pyarrow, repository, resources, setting, text};

/// Holds what the example calls `s3://`, so each of its buckets is a folder.
struct Data(TempDir);

impl Data {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Leaves the local run's output in `results`, and the cluster's in `cluster`.
    fn run(&self, test: &Test, example: &str, program: &str, image: &str) {
        let manifest = fs::read_to_string(repository().join(format!("manifests/examples/{example}.yaml"))).unwrap();
        test.bucket.upload(self.0.path(), "data");
        let documents = manifest.replace("s3://", &test.bucket.url("data/"));
        let jobs = documents.split("\n---\n").map(|document| {
            let step = json!({"resources": resources("256Mi")});
            let changes = json!({"spec": {"image": image, "map": step, "reduce": step}});
            Job::new(test, &test.apply(&merged(serde_yaml::from_str(document).unwrap(), changes)))
        });
        let jobs: Vec<_> = jobs.collect();
        self.put("job.yaml", manifest.replace("s3://", ""));
        Command::new(program).args(["run", "job.yaml"]).current_dir(&self.0).run();
        jobs.iter().for_each(|job| job.wait_for_phase("Succeeded"));
        mc().args(["mirror", &test.bucket.path("data/results")]).arg(self.0.path().join("cluster")).run();
    }

    #[track_caller]
    fn assert_both_runs_agree(&self) {
        Command::new("diff").args(["-r", "--exclude=_SUCCESS", "results", "cluster"]).current_dir(&self.0).run();
    }

    fn success(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/_SUCCESS"))).unwrap()
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn sessions_come_from_gzipped_logs_by_secondary_sort() {
    let test = Test::start();
    let data = Data::new();
    let mut random = fastrand::Rng::with_seed(1);
    let new_year: jiff::Timestamp = "2026-01-01T00:00Z".parse().unwrap();
    let mut times = BTreeMap::<_, Vec<_>>::new();
    for (day, server) in [(1, "a"), (1, "b"), (2, "a"), (3, "a")] {
        let lines = (0..1500).map(|_| {
            let client = format!("10.0.0.{}", random.u8(..40));
            let time = new_year.as_second() + (day - 1) * 86_400 + random.i64(0..86_400);
            times.entry(client.clone()).or_default().push(time);
            let stamp = jiff::Timestamp::from_second(time).unwrap().strftime("%d/%b/%Y:%T +0000");
            format!("{client} - - [{stamp}] \"GET / HTTP/1.1\" 200 512\n")
        });
        data.put(
            &format!("logs/2026/01/0{day}/{server}.log.gz"),
            gzip((lines.collect::<String>() + "cut sho").as_bytes()),
        );
    }
    data.put("logs/2026/02/01/a.log.gz", "outside the pattern");
    data.run(&test, "sessions", &setting("E2E_KMR"), &setting("E2E_PYTHON_IMAGE"));

    let mut expected = BTreeSet::new();
    for (client, mut times) in times {
        times.sort_unstable();
        let sessions = times.chunk_by(|earlier, later| later - earlier <= 1800);
        expected.extend(sessions.map(|it| format!("{client}\t{}\t{}\t{}", it[0], it[it.len() - 1] - it[0], it.len())));
    }
    let found = data.read("cluster/sessions/part-00000") + &data.read("cluster/sessions/part-00001");
    let mut found: Vec<_> = found.lines().collect();
    found.sort_unstable();
    assert!(found.into_iter().eq(&expected));
    assert_eq!(data.success("cluster/sessions")["counters"]["Sessions"]["UnreadableLines"], 4);
    data.assert_both_runs_agree();
}

#[test]
fn a_join_of_csv_exports_is_one_parquet_data_set() {
    let test = Test::start();
    let data = Data::new();
    let tables = r#"
import csv, datetime, decimal, os
countries = ["FR", "Côte d'Ivoire", "../a/b=c", ""]
customers = {f"c{n}": (countries[n % 4], f'{n} "High" St;\r\nFlat {n}') for n in range(50)}
orders = [(n, f"c{n % 53}", datetime.date(2026, 1, 1 + n % 28), decimal.Decimal(n - 9) / 100, f"café,\n{n}") for n in range(3000)]
"#;
    let export = r#"
os.makedirs("exports/orders")
with open("exports/customers.csv", "w", encoding="utf-8-sig", newline="") as file:
    file.write("Customers, as of today\r\n")
    csv.writer(file, delimiter=";").writerows([("id", "country", "address"), *((id, *rest) for id, rest in customers.items())])
for half in 0, 1:
    with open(f"exports/orders/{half}.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("order", "customer", "placed", "amount", "note"), *orders[half::2]])
"#;
    pyarrow(data.0.path(), &format!("{tables}{export}"));
    data.put("results/orders/country=FR/stale.parquet", "replaced");
    data.run(&test, "join", &setting("E2E_KMR"), &setting("E2E_PYTHON_IMAGE"));

    let check = r#"
import pyarrow.dataset
found = pyarrow.dataset.dataset("cluster/orders", partitioning="hive").to_table().sort_by("order").to_pylist()
expected = [
    dict(order=order, placed=placed, amount=amount, note=note, address=customers[id][1], country=customers[id][0] or None)
    for order, id, placed, amount, note in orders if id in customers
]
print(found == expected or (found[:4], expected[:4]), len(found))
"#;
    assert_eq!(pyarrow(data.0.path(), &format!("{tables}{check}")), "True 2832\n");
    let counters = &data.success("cluster/orders")["counters"];
    assert_eq!(
        (&counters["Inputs"], &counters["Join"]),
        (&json!({"customers": 50, "orders": 3000}), &json!({"OrdersWithoutCustomer": 168}))
    );
    data.assert_both_runs_agree();
}

#[test]
fn one_bad_file_in_2000_is_tolerated_and_listed() {
    let test = Test::start();
    let data = Data::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut expected = String::new();
    for number in 0..2000 {
        let name = format!("archives/files/{number:04}.gz");
        let mut bytes = gzip(&Vec::from_iter((0..300).map(|_| random.u8(..))));
        if number == 1234 {
            bytes.truncate(100);
        } else {
            expected += &format!("ROOT/{name}\t{}\n", hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes)));
        }
        data.put(&name, bytes);
    }
    data.run(&test, "checksums", &setting("E2E_KMR"), &setting("E2E_SHELL_IMAGE"));

    for (folder, root) in [("cluster", test.bucket.url("data")), ("results", data.0.path().display().to_string())] {
        assert!(data.read(&format!("{folder}/checksums/part-00000")) == expected.replace("ROOT", &root));
        let success = data.success(&format!("{folder}/checksums"));
        let skipped: Vec<_> = success["skipped"].as_array().unwrap().iter().map(|it| text(&it["inputs"][0])).collect();
        assert_eq!(skipped, [format!("{root}/archives/files/1234.gz")]);
        assert_eq!(
            success["counters"]["Job"]["TOTAL_LAUNCHED_MAPS"].as_i64().unwrap()
                - success["counters"]["Job"]["NUM_KILLED_MAPS"].as_i64().unwrap_or(0),
            20
        );
    }
}

#[test]
fn a_chain_of_two_jobs_ranks_words() {
    let test = Test::start();
    let data = Data::new();
    data.put("books/a.txt", format!("{}{}c a\n", "b ".repeat(10), "d ".repeat(9)));
    data.run(&test, "chain", &setting("E2E_KMR"), "unused");
    assert_eq!(data.read("cluster/rank/part-00000"), "b\t10\nd\t9\na\t1\nc\t1\n");
    data.assert_both_runs_agree();
}

#[test]
fn native_steps_run_in_the_users_own_build() {
    let test = Test::start();
    let data = Data::new();
    let folder = setting("E2E_NATIVE");
    let name = format!("anagrams:{}", fastrand::u32(..));
    let image = Command::new(repository().join("e2e/cluster")).args(["push", &name, &folder]).run();
    data.put("books/a.txt", "Listen: the silent inlets.\nA note, a stone, one tone.\n");
    let program = Path::new(&folder).join("kmr");
    data.run(&test, "native/job", program.to_str().unwrap(), image.trim());
    assert_eq!(data.read("cluster/anagrams/part-00000"), "eilnst\tinlets listen silent\nenot\tnote tone\n");
    assert_eq!(data.success("cluster/anagrams")["counters"]["Anagrams"]["Words"], 10);
    data.assert_both_runs_agree();

    for (from, to, complaint) in
        [("native: letters", "native: leters", "choose one of letters"), ("\"2\"", "two", "invalid digit")]
    {
        data.put("bad.yaml", data.read("job.yaml").replace(from, to).replace("results/", "other/"));
        let error = Command::new(&program).args(["run", "bad.yaml"]).current_dir(&data.0).try_run().unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}
