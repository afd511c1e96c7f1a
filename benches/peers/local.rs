//! `kmr run`, on two workers.

use serde_json::{Value, json};

use crate::{
    bench::{Bench, compare, medians, sort_spec},
    data,
    tables::duckdb,
};

const AWK_MAP: &str = r#"{ for (i = 1; i <= NF; i++) print $i "\t1" }"#;
const AWK_REDUCE: &str =
    r#"$1 != key { if (n) print key "\t" n; key = $1; n = 0 } { n += $2 } END { if (n) print key "\t" n }"#;

pub fn words_spec() -> Value {
    json!({"map": {"builtin": "words"}, "combine": {"builtin": "sum"}, "reduce": {"builtin": "sum", "tasks": 2}})
}

pub fn awk_spec() -> Value {
    json!({"map": {"command": ["awk", AWK_MAP]}, "reduce": {"command": ["awk", AWK_REDUCE], "tasks": 2}})
}

pub fn sort(bench: &Bench) {
    let input = data::gigabyte(bench);
    let as_lines = "delim = '\t', quote = '', escape = '', header = false";
    let lines = format!("read_csv('{input}', columns = {{'line': 'varchar'}}, auto_detect = false, {as_lines})");
    let query =
        duckdb(bench, &[&format!("copy (from {lines} order by line) to 'copy' (format csv, quote '', header false)")]);
    let peers = ["GNU sort", "DuckDB", "dd conv=fsync", "kmr"];
    let [theirs @ .., ours] = medians(peers, 5, || {
        let gnu = bench.time(&format!("sort --parallel=2 -S 2G -o expected {input}"));
        let duckdb = bench.time(&query);
        bench.shell("cmp copy expected && rm copy");
        let copy = bench.time(&format!("dd if={input} of=copy bs=1M conv=fsync"));
        bench.shell("rm copy");
        let ours = bench.run(2, input, sort_spec());
        bench.shell("cat out/part-* | cmp - expected && rm -r out expected");
        [gnu, duckdb, copy, ours].map(|usage| usage.seconds)
    });
    for (peer, theirs) in peers.iter().zip(theirs) {
        println!("medians: {peer} {theirs:.2} s, kmr {ours:.2} s; {peer} / kmr = {:.2}", theirs / ours);
    }
}

/// What a second core gives one worker, and what a second worker on it gives.
pub fn cores(bench: &Bench) {
    let words = data::words(bench);
    let jobs =
        [("sort", data::gigabyte(bench), sort_spec()), ("words", words, words_spec()), ("awk", words, awk_spec())];
    for (name, input, mut spec) in jobs {
        let [one, two, two_workers] = medians(["one core", "two cores", "two workers"], 5, || {
            [("0", 1, 1), ("0,1", 1, 2), ("0,1", 2, 1)].map(|(cores, workers, cores_each)| {
                for step in ["map", "reduce"] {
                    spec[step]["resources"] = json!({"limits": {"cpu": cores_each.to_string(), "memory": "1Gi"}});
                }
                bench.run_with(&format!("taskset -c {cores} $KMR"), workers, input, spec.clone()).seconds
            })
        });
        println!("{name}: two cores are {:.2} times as fast, and {:.2} with two workers", one / two, one / two_workers);
    }
}

/// Counts the words of one large `.gz`, which is one task.
pub fn gzip(bench: &Bench) {
    let input = data::words(bench);
    bench.shell(&format!("[ -e words.gz ] || {{ gzip -1 <{input} >partial && mv partial words.gz; }}"));
    compare("one core", 3, || {
        ["0", "0,1"]
            .map(|cores| bench.run_with(&format!("taskset -c {cores} $KMR"), 2, "words.gz", words_spec()).seconds)
    });
}

pub fn words(bench: &Bench) {
    let input = data::words(bench);
    bench.install_peers();
    let spec = words_spec();
    compare("Hadoop", 3, || {
        bench.shell("rm -rf expected");
        let peer =
            bench.time(&format!("java -Xmx4g -cp 'peers.jar:spark/pyspark/jars/*' HadoopWordCount {input} expected"));
        let ours = bench.run(2, input, spec.clone());
        bench.shell("for part in 0 1; do cmp out/part-0000$part expected/part-r-0000$part; done && rm -r expected");
        [peer.seconds, ours.seconds]
    });
}

/// The peer is the least that any framework could take: the programs' own CPU time, on two cores.
pub fn awk(bench: &Bench) {
    let input = data::words(bench);
    let spec = awk_spec();
    bench.shell(&format!(
        "[ -e shuffled ] || {{ awk '{AWK_MAP}' {input} | sort -S 4G >partial && mv partial shuffled; }}"
    ));
    compare("awk's CPU / 2", 3, || {
        let mapper = bench.time(&format!("awk '{AWK_MAP}' {input} >/dev/null"));
        let reducer = bench.time(&format!("awk '{AWK_REDUCE}' shuffled >expected"));
        let ours = bench.run(2, input, spec.clone());
        bench.shell("sort out/part-* | cmp - expected && rm expected");
        [(mapper.cpu_seconds + reducer.cpu_seconds) / 2.0, ours.seconds]
    });
}

/// One worker and no shuffle in memory, so that the process's peak memory is that of one pod.
pub fn growth(bench: &Bench) {
    let mut spec = sort_spec();
    for step in ["map", "reduce"] {
        spec[step]["resources"] = json!({"limits": {"memory": "256Mi"}});
    }
    let inputs = [data::gigabyte(bench), data::lines(bench, "ten-gigabytes", 100_000_000), data::one_key(bench)];
    let seconds = inputs.map(|input| {
        let usage = bench.run_with("env KMR_SHUFFLE_MEMORY=0 $KMR", 1, input, spec.clone());
        let check = if input == "one-key" { "cmp - one-key" } else { "sort -c" };
        bench.shell(&format!(
            "cat out/part-* | {check} && [ $(du -cb out/part-* | tail -1 | cut -f1) = $(wc -c <{input}) ]"
        ));
        println!("{input}: {:.1} s, peak memory {:.0} MiB", usage.seconds, usage.peak_mebibytes);
        usage.seconds
    });
    bench.shell("rm -r out ten-gigabytes");
    println!("ten times the data takes {:.1} times as long", seconds[1] / seconds[0]);
}
