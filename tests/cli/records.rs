//! Records come out as they went in, in the order and the groups that the job asks for.

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell};

#[track_caller]
fn output(input: &str, fields: Value) -> String {
    let folder = Folder::new();
    folder.write("in", input).job(fields).succeeds();
    folder.output()
}

fn with_hadoop_rules(mut fields: Value) -> Value {
    fields["hadoopRules"] = json!(true);
    fields
}

#[test]
fn a_line_neither_gains_nor_loses_a_tab_on_any_way_through_a_job() {
    let text = "\n\t\na\na\t\na\t\t\nb\tc\n";
    let identity = json!({"builtin": "identity"});
    let grep = json!({"builtin": "grep", "grep": {"pattern": ""}});
    let cat = shell("cat");
    for format in ["Text", "KeyValue"] {
        for map in [&identity, &grep, &cat] {
            for (combine, reduce) in [(None, None), (None, Some(&cat)), (Some(&cat), Some(&identity))] {
                let input = json!({"paths": ["in"], "format": format});
                let job = json!({"input": input, "map": map, "combine": combine, "reduce": reduce});
                assert_eq!(output(text, job.clone()), text, "{job}");
            }
        }
    }
    assert_eq!(output("a\n", json!({"map": cat, "reduce": shell("sed 's/$/./'")})), "a.\n");
    assert_eq!(output("\n", json!({"input": {"paths": ["in"], "sendKey": true}, "map": cat})), "0\t\n");
    assert_eq!(output("a\n", with_hadoop_rules(json!({"map": cat}))), "a\t\n");
}

#[test]
fn an_empty_value_is_empty_to_a_built_in_reducer() {
    let job = json!({"map": shell("cat"), "combine": {"builtin": "identity"}, "reduce": {"builtin": "aggregate"}});
    assert_eq!(output("UniqValueCount:k\nUniqValueCount:k\t\n", job), "k\t1\n");
}

#[test]
fn a_bare_cr_never_ends_a_line_that_a_program_prints() {
    let printing = json!({"map": shell(r"cat >/dev/null; printf 'a\rb\r\nc\r'")});
    assert_eq!(output("x\n", printing.clone()), "a\rb\nc\r\n");
    assert_eq!(output("x\n", with_hadoop_rules(printing)), "a\t\nb\t\nc\t\n");
    let job = json!({"input": {"paths": ["in"], "delimiter": "\n"}, "map": shell("cat"), "reduce": shell("cat")});
    assert_eq!(output("a\rb\r\n", job), "a\rb\r\n");
}

#[test]
fn a_reducer_with_no_input_keeps_its_answer() {
    let job = json!({"map": {"builtin": "grep", "grep": {"pattern": "ERROR"}}, "reduce": shell("wc -l")});
    assert_eq!(output("fine\n", job.clone()).trim(), "0");
    assert_eq!(output("fine\n", with_hadoop_rules(job)), "");
}

#[test]
fn grep_searches_the_whole_line_of_a_key_and_value() {
    let input = json!({"paths": ["in"], "format": "KeyValue", "keySeparator": "="});
    let job = json!({"input": input, "map": {"builtin": "grep", "grep": {"pattern": "^ERROR=d"}}});
    assert_eq!(output("ERROR=disk\nINFO=ok\n", job), "ERROR\tdisk\n");
}

#[test]
fn keys_that_tie_are_ordered_by_their_bytes_and_so_stay_whole() {
    let job = json!({"shuffle": {"keyFields": 2, "sortBy": "-k1,1"}, "reduce": {"builtin": "sum"}});
    let text = "fr\ty\t1\nfr\tx\t1\nfr\ty\t1\n";
    assert_eq!(output(text, job.clone()), "fr\tx\t1\nfr\ty\t2\n");
    assert_eq!(output(text, with_hadoop_rules(job)), text);
}

#[test]
fn an_option_beyond_the_key_is_refused() {
    let folder = Folder::new();
    let job = |shuffle: Value| json!({"shuffle": shuffle, "reduce": {"builtin": "identity"}});
    folder.write("in", "a\t1\n");
    folder.job(job(json!({"sortBy": "-k2,2nr"}))).fails_with(&["sortBy names field 2", "keyFields: 2"]);
    folder.job(job(json!({"keyFields": 2, "partitionBy": "-k3"}))).fails_with(&["partitionBy names field 3"]);
    assert_eq!(output("a.2\nb.1\n", job(json!({"fieldSeparator": ".", "sortBy": "-k2,2"}))), "b.1\na.2\n");
    assert_eq!(output("a\t1\n", with_hadoop_rules(job(json!({"sortBy": "-k2,2nr"})))), "a\t1\n");
}

#[test]
fn numbers_are_ranked_by_value_however_they_are_printed() {
    for sort_by in ["-nr", "-k1,1gr"] {
        let job = json!({"shuffle": {"sortBy": sort_by}, "reduce": {"builtin": "identity"}});
        assert_eq!(output("9.0E-4\n  120\n2.5E7\n+900\n3\n", job), "2.5E7\n+900\n  120\n3\n9.0E-4\n");
    }
}

#[test]
fn a_secondary_sort_with_no_partitioner_has_one_reducer_at_any_size() {
    let folder = Folder::new();
    std::fs::File::create(folder.path("in")).unwrap().set_len(600 << 20).unwrap();
    let reducers = |shuffle: Value, hadoop_rules: bool| {
        folder.job(json!({"shuffle": shuffle, "reduce": {"builtin": "identity"}, "hadoopRules": hadoop_rules}));
        let plan = folder.kmr().args(["plan", "job.yaml"]).output().unwrap();
        let plan = serde_yaml::from_slice::<Value>(&plan.stdout).unwrap();
        assert_eq!(plan["whyOneReducer"].is_string(), plan["reducers"] == 1, "{plan}");
        plan["reducers"].clone()
    };
    let sort_by = "-k1,1 -k2,2n";
    assert_eq!(reducers(json!({"keyFields": 2, "sortBy": sort_by}), false), 1);
    assert_eq!(reducers(json!({"keyFields": 2, "sortBy": sort_by}), true), 3);
    assert_eq!(reducers(json!({"keyFields": 2, "sortBy": sort_by, "partitionBy": "-k1,1"}), false), 3);
    assert_eq!(reducers(json!({"keyFields": 2, "sortBy": sort_by, "partitioner": "Hash"}), false), 3);
    assert_eq!(reducers(json!({"sortBy": "-n"}), false), 3);
}

#[test]
fn a_long_sum_that_overflows_is_an_error() {
    let text = format!("LongValueSum:ns\t{}\nLongValueSum:ns\t1\n", i64::MAX);
    let job = json!({"reduce": {"builtin": "aggregate"}});
    Folder::new().write("in", &text).job(job.clone()).fails_with(&["does not fit 64 bits"]);
    assert_eq!(output(&text, with_hadoop_rules(job)), format!("ns\t{}\n", i64::MIN));
}

#[test]
fn a_pattern_that_is_too_large_to_compile_is_refused_before_any_task() {
    let job = json!({"map": {"builtin": "grep", "grep": {"pattern": r"(\pL{1000}){1000}"}}});
    let said = Folder::new().write("in", "x\n").job(job).fails_with(&["map.grep.pattern is not valid"]);
    assert!(!said.contains("m-000000"), "{said}");
}
