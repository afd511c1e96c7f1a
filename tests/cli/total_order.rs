//! `TotalOrder` where the mapper changes the keys.

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, numbers, shell, sorted};

/// Its keys are crowded at one end, and have nothing in common with its input.
const SCATTER: &str = r#"awk '{ printf "k%07d\t%d\n", (($1 * 7919) % 20011) ^ 3 / 1000000, $1 }'"#;

fn job(map: &str, fields: Value) -> Value {
    let mut job = json!({
        "input": {"paths": ["in"], "splitSize": 20_000}, "map": shell(map), "shuffle": {"partitioner": "TotalOrder"},
        "reduce": {"builtin": "identity", "tasks": 5},
    });
    job.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    job
}

#[track_caller]
fn assert_is_even(folder: &Folder) {
    let sizes = Vec::from_iter(folder.parts("out").values().map(|part| part.len()));
    assert!(sizes.iter().max().unwrap() * 5 * 10 <= sizes.iter().sum::<usize>() * 13, "{sizes:?}");
}

#[test]
fn the_parts_are_even_and_in_order_and_the_mapper_sees_each_record_once() {
    let combined = |merges| json!({"combine": {"builtin": "identity"}, "mergeShuffle": merges});
    let outputs = [json!({}), json!({"mergeShuffle": true}), combined(false), combined(true)].map(|fields| {
        let folder = Folder::new();
        let said = folder.write("in", numbers(0..20_000)).job(job(SCATTER, fields)).succeeds();
        assert!(said.contains("REDUCE_INPUT_RECORDS=20000"), "{said}");
        assert_is_even(&folder);
        (folder.output(), folder.parts("out"))
    });
    let (keys, values): (Vec<_>, Vec<_>) = outputs[0].0.lines().map(|line| line.split_once('\t').unwrap()).unzip();
    assert!(keys.is_sorted() && outputs[0].0 == outputs[2].0 && outputs[0] == outputs[1] && outputs[2] == outputs[3]);
    assert_eq!(sorted(&values.join("\n")), sorted(&numbers(0..20_000)));
}

#[test]
fn keys_that_sort_alike_stay_in_one_part() {
    let folder = Folder::new();
    let shuffle = json!({"partitioner": "TotalOrder", "keyFields": 2, "sortBy": "-k1,1nr"});
    let map = r#"awk '{ print $1 % 100 "\t" $1 }'"#;
    folder.write("in", numbers(0..20_000)).job(job(map, json!({"shuffle": shuffle}))).succeeds();
    assert_is_even(&folder);
    let mut firsts = Vec::new();
    for part in folder.parts("out").values() {
        let part = str::from_utf8(part).unwrap();
        let mut own = Vec::from_iter(part.lines().map(|line| line.split('\t').next().unwrap().parse::<u32>().unwrap()));
        own.dedup();
        firsts.extend(own);
    }
    assert_eq!((firsts, folder.output().lines().count()), (Vec::from_iter((0..100).rev()), 20_000));
}

#[test]
fn a_replayed_reducer_gets_only_its_own_range_and_no_keys_give_empty_parts() {
    let folder = Folder::new();
    folder.write("in", numbers(0..20_000)).job(job(SCATTER, json!({}))).succeeds();
    assert_eq!(folder.job(job(SCATTER, json!({}))).args(["--task", "r-2"]).prints(), folder.read("out/part-00002"));
    folder.job(job("cat >/dev/null", json!({"output": {"path": "none"}}))).succeeds();
    assert_eq!(Vec::from_iter(folder.parts("none").into_values()), [b""; 5]);
}

#[test]
fn workers_with_several_slots_give_the_same_parts_and_the_same_error() {
    let outcomes = ["1", "3"].map(|cores| {
        let folder = Folder::new();
        let resources = json!({"requests": {"cpu": cores, "memory": "2Gi"}});
        let step = |builtin| json!({"builtin": builtin, "resources": resources, "maxAttempts": 1});
        let mut fields = json!({"map": step("identity"), "reduce": step("identity")});
        fields["reduce"]["tasks"] = json!(5);
        folder.write("in", numbers(0..20_000)).job(job("", fields)).succeeds();
        assert_eq!(Vec::from_iter(folder.output().lines()), sorted(&numbers(0..20_000)));
        let fields = json!({"map": step("identity"), "reduce": step("sum"), "output": {"path": "sums"}});
        let said = folder.job(job("", fields)).args(["--html", "page.html"]).fails_with(&[]);
        assert_eq!(said.matches("not a 64-bit integer").count(), 1, "{said}");
        (folder.parts("out"), folder.read("page.html").contains("runs again alone"))
    });
    assert_eq!(outcomes[0].0, outcomes[1].0);
    assert_eq!(outcomes.map(|(_, has_run_again_alone)| has_run_again_alone), [false, true]);
}
