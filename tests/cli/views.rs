//! What `kmr plan` and the saved page say about a job with stages.

use std::process::Command;

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell};

/// Counts down from 3, and prints the value of its variable.
const COUNT_DOWN: &str = r#"cat; echo "key $KEY" >&2; echo "reporter:counter:Loop,Left,$((3 - KMR_ROUND))" >&2"#;

fn graph(folder: &Folder, last_step: Value) -> Command {
    let mut counting = shell(COUNT_DOWN);
    counting["env"] = json!([{"name": "KEY", "value": "$(key)"}]);
    let stages = json!([
        {
            "name": "last",
            "inputs": [{"name": "counts", "stage": "loop"}, {"name": "raw", "paths": ["in"]}],
            "files": [{"name": "words.txt", "stage": "count"}],
            "map": last_step,
            "output": {"path": "out"},
        },
        {
            "name": "count",
            "input": {"paths": ["in"], "splitSize": 4},
            "map": {"builtin": "words"},
            "reduce": {"builtin": "sum"},
            "checks": [{"counter": "Task/MAP_INPUT_RECORDS", "min": 1}],
        },
        {
            "name": "loop",
            "input": {"stage": "count"},
            "map": counting,
            "reduce": {"builtin": "sum", "tasks": 2},
            "repeat": {"whileCounter": "Loop/Left", "maxRounds": 9},
            "output": {"path": "looped"},
        },
    ]);
    let parameters = json!({"key": "private-value"});
    let spec = json!({"input": null, "output": null, "map": null, "parameters": parameters, "stages": stages});
    folder.write("in", "a b\nb c\n").job(spec)
}

fn pick(value: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| value[key].clone()).collect()
}

/// The report and the logs that the page holds.
fn saved(folder: &Folder) -> Value {
    let page = folder.read("page.html");
    serde_json::from_str(page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn plan_prints_the_graph_and_only_the_numbers_that_can_be_known() {
    let folder = Folder::new();
    graph(&folder, shell("cat"));
    folder.write("looped/part-00000", "old\n");
    let printed = folder.kmr().args(["plan", "job.yaml"]).output().unwrap();
    assert!(printed.status.success(), "{printed:?}");
    let plan: Value = serde_yaml::from_slice(&printed.stdout).unwrap();
    let line = plan["graph"][1].as_str().unwrap();
    assert!(line.starts_with("count -> loop (up to 9 rounds) -> ") && line.ends_with("/looped"), "{line}");

    let [count, repeated, last] = ["count", "loop", "last"].map(|name| &plan["stages"][name]);
    assert_eq!(pick(count, &["maps", "reducers", "reduce"]), json!([2, 1, {"builtin": "sum"}]));
    assert_eq!(count["splits"]["count.m-000001"][0]["start"], 4);
    assert_eq!(count["checks"][0]["counter"], "Task/MAP_INPUT_RECORDS");
    let unknown = "unknown; it depends on how much count will write";
    assert_eq!(pick(repeated, &["maps", "reducers", "splits"]), json!([unknown, 2, null]));
    assert_eq!(repeated["repeat"], json!({"whileCounter": "Loop/Left", "maxRounds": 9}));
    assert!(repeated["wouldFail"].is_string() && last["wouldFail"].is_null());
    assert_eq!(pick(last, &["sideFiles", "reducers"]), json!([{"words.txt": "count"}, 0]));
    assert_eq!(last["inputs"][0], json!({"name": "counts", "stage": "loop", "map": shell("cat")}));
    assert!(last["splits"]["last.m-000000"].is_array());
    assert_eq!(folder.names(""), ["in", "job.yaml", "looped", "tmp"]);
}

#[test]
fn the_stages_counters_add_up_to_the_committed_ones_and_no_value_is_shown() {
    let folder = Folder::new();
    graph(&folder, shell("cat")).args(["--html", "page.html"]).succeeds();
    let data = saved(&folder);
    let stages = data["report"]["stages"].as_array().unwrap();
    let lines = Value::from_iter(stages.iter().map(|stage| pick(stage, &["name", "state", "round", "reads"])));
    let expected = json!([
        ["count", "Succeeded", null, []],
        ["loop", "Succeeded", 3, ["count"]],
        ["last", "Succeeded", null, ["loop"]]
    ]);
    assert_eq!(lines, expected);
    let rounds = stages[1]["rounds"].as_array().unwrap();
    let left = rounds.iter().map(|round| json!([round["number"], round["counters"]["Loop"]["Left"]]));
    assert_eq!(Value::from_iter(left), json!([[1, 2], [2, 1], [3, 0], [0, null]]));
    for (name, committed) in folder.success()["counters"]["Task"].as_object().unwrap() {
        let sum: i64 = stages.iter().filter_map(|stage| stage["counters"]["Task"][name].as_i64()).sum();
        assert_eq!(*committed, sum, "{name}");
    }
    assert!(data["logs"]["loop.2.m-000000-e0-0"].as_str().unwrap().contains("key [hidden]"));
    assert!(!folder.read("page.html").contains("private-value"));
}

#[test]
fn the_page_of_a_failed_run_says_which_stage_failed() {
    let folder = Folder::new();
    graph(&folder, shell("exit 3")).args(["--html", "page.html"]).fails_with(&["last.m-"]);
    let stages = &saved(&folder)["report"]["stages"];
    assert_eq!([&stages[0]["state"], &stages[2]["state"]], ["Succeeded", "Failed"]);
}
