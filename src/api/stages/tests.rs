//! What stages resolve to, and what is refused.

use serde_json::{Value, json};

use crate::api::{manifest::parse_spec, *};

fn with(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

fn reading_files(name: &str) -> Value {
    json!({"name": name, "input": {"paths": ["s3://b/in"]}})
}

fn reading(name: &str, source: &str) -> Value {
    json!({"name": name, "input": {"stage": source}})
}

fn published(stage: Value) -> Value {
    with(stage, json!({"output": {"path": "s3://b/out"}}))
}

/// A job whose stage `last` has these fields, and by default publishes what `first` reads.
fn ending_in(fields: Value) -> Value {
    json!({"stages": [reading_files("first"), with(published(reading("last", "first")), fields)]})
}

fn resolve(spec: Value) -> Vec<ResolvedStage> {
    parse_spec(&spec).unwrap().resolved_stages().unwrap()
}

#[track_caller]
fn assert_refused(spec: Value, words: &str) {
    let said = parse_spec(&spec).and_then(|spec| spec.check_new_run()).unwrap_err().message;
    assert!(said.contains(words), "wanted {words:?} in: {said}");
}

#[test]
fn a_job_without_stages_is_one_stage_with_no_name_and_keeps_its_checks_to_itself() {
    let plain = json!({"input": {"paths": ["in"]}, "output": {"path": "out"}, "map": {"builtin": "words"}});
    let checked = parse_spec(&with(plain.clone(), json!({"checks": [{"counter": "A/b", "min": 1}]}))).unwrap();
    let only =
        ResolvedStage { name: Default::default(), spec: parse_spec(&plain).unwrap(), repeat: None, checks: Vec::new() };
    assert_eq!(checked.resolved_stages().unwrap(), [only]);
    assert_eq!(checked.checks.len(), 1);
    assert_refused(with(plain.clone(), json!({"checks": [{"counter": "A/b"}]})), "checks[0]: set min, max or both");
    assert_refused(with(plain.clone(), json!({"input": {"stage": "a"}})), "reads the stage a, but has no stages");
    assert_refused(with(plain.clone(), json!({"input": {"format": "Csv"}})), "spec.input.paths is required");
    assert_refused(with(plain.clone(), json!({"output": null})), "spec.output is required");
    assert_refused(
        with(plain, json!({"reduce": {"builtin": "sum", "command": ["cat"]}})),
        "reduce: set exactly one of",
    );
}

#[test]
fn a_stage_that_asks_for_an_order_needs_a_reducer_but_may_inherit_one_and_ignore_it() {
    let sorted = json!({"shuffle": {"sortBy": "-r"}});
    assert_refused(ending_in(sorted.clone()), "in the stage last, shuffle.sortBy does nothing without a reduce step");
    parse_spec(&with(ending_in(json!({})), sorted)).unwrap().check_new_run().unwrap();
}

#[test]
fn a_stages_fields_merge_over_the_jobs_and_its_lists_replace_them() {
    let defaults = json!({
        "image": "job",
        "files": [{"name": "a", "content": ""}],
        "properties": {"kept": "job", "changed": "job"},
        "map": {"env": [{"name": "A"}], "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}},
        "reduce": {"tasks": 3, "env": [{"name": "A"}]},
        "shuffle": {"separator": ","},
    });
    let own = json!({
        "image": "stage",
        "files": [],
        "properties": {"changed": "stage"},
        "map": {"command": ["cat"], "env": [], "resources": {"limits": {"memory": "2Gi"}}},
        "reduce": {"builtin": "sum", "env": [{"name": "B"}]},
        "shuffle": {"keyFields": 2},
    });
    let stages = resolve(with(defaults.clone(), ending_in(own)));

    let mut first = with(defaults, json!({"input": {"paths": ["s3://b/in"]}, "reduce": null}));
    first["map"]["builtin"] = json!("identity");
    assert_eq!(to_json(&stages[0].spec), to_json(&first));
    assert_eq!(stages[0].spec.output(), None);
    let last = json!({
        "image": "stage",
        "input": {"stage": "first"},
        "output": {"path": "s3://b/out"},
        "properties": {"kept": "job", "changed": "stage"},
        "map": {"command": ["cat"], "resources": {"limits": {"cpu": "1", "memory": "2Gi"}}},
        "reduce": {"builtin": "sum", "tasks": 3, "env": [{"name": "B"}]},
        "shuffle": {"separator": ",", "keyFields": 2},
    });
    assert_eq!(to_json(&stages[1].spec), last);
}

#[test]
fn stages_keep_their_order_except_to_follow_what_they_read() {
    let join = json!({
        "name": "join",
        "inputs": [{"name": "left", "stage": "a"}, {"name": "right", "paths": ["s3://b/in"]}],
        "files": [{"name": "top.txt", "stage": "b"}],
    });
    let checked = with(reading("c", "a"), json!({"checks": [{"counter": "A/b", "max": 0}]}));
    let stages = resolve(json!({"stages": [published(join), checked, reading_files("a"), reading_files("b")]}));
    assert_eq!(Vec::from_iter(stages.iter().map(|stage| stage.name.as_str())), ["a", "c", "b", "join"]);
}

#[test]
fn a_graph_that_cannot_run_or_does_useless_work_is_refused_by_name() {
    let chain = (1..=MAX_STAGES).map(|number| reading(&number.to_string(), &(number - 1).to_string()));
    let only_checked = with(reading_files("a"), json!({"checks": [{"counter": "A/b", "max": 0}]}));
    for (stages, words) in [
        (
            json!([published(reading("end", "a")), reading("a", "c"), reading("b", "a"), reading("c", "b")]),
            "a cycle: a reads c, which reads b, which reads a;",
        ),
        (json!([published(reading("a", "a"))]), "the stage a reads its own result"),
        (
            json!([reading_files("count"), reading_files("clean"), published(reading("rank", "cuont"))]),
            "in the stage rank, the stage cuont is read, but the job has none of that name; did you mean count?",
        ),
        (json!([reading_files("a"), published(reading_files("b"))]), "the stage a has no reader, output or check"),
        (json!([only_checked]), "no stage has an output"),
        (json!([reading_files("a"), published(reading("A", "a"))]), "two stages are named A"),
        (json!([published(reading_files("_a"))]), r#"cannot be named "_a""#),
        (json!([published(reading_files("a.b"))]), r#"cannot be named "a.b""#),
        (json!([published(reading_files(""))]), r#"cannot be named """#),
        (Value::from_iter(chain.chain([published(reading_files("0"))])), "has 33 stages"),
    ] {
        assert_refused(json!({"stages": stages}), words);
    }
}

#[test]
fn a_job_with_stages_has_only_defaults_of_its_own() {
    for (own, what) in [
        (json!({"input": {"paths": ["in"]}}), "input"),
        (json!({"inputs": [{"name": "a", "paths": ["in"]}]}), "inputs"),
        (json!({"output": {"path": "out"}}), "output"),
        (json!({"combine": {"builtin": "sum"}}), "combine"),
        (json!({"map": {"builtin": "words"}}), "a step in map"),
        (json!({"reduce": {"command": ["cat"]}}), "a step in reduce"),
    ] {
        assert_refused(
            with(own, ending_in(json!({}))),
            &format!("cannot have {what} of its own; move it into a stage"),
        );
    }
}

#[test]
fn a_mistake_in_a_stage_is_named_with_the_stage() {
    let input = |fields: Value| json!({"input": with(json!({"stage": "first"}), fields)});
    let check = |fields: Value| json!({"checks": [with(json!({"counter": "A/b"}), fields)]});
    for (fields, words) in [
        (input(json!({"paths": ["in"]})), "input: set exactly one of paths and stage"),
        (input(json!({"recursive": true})), "input.recursive is for files"),
        (input(json!({"format": "Csv"})), "a stage's result is lines"),
        (input(json!({"sendKey": true})), "input.sendKey would send byte offsets"),
        (input(json!({"keySeparator": ","})), "input.keySeparator does not go with format: Text"),
        (json!({"inputs": [{"name": "a", "stage": "first"}]}), "set exactly one of input and inputs"),
        (json!({"input": null, "inputs": [{"name": "a", "stage": "first"}, {"name": "b"}]}), "in the input b, input:"),
        (json!({"files": [{"name": "f", "stage": "first", "extract": true}]}), "files[0]: a stage's result is lines"),
        (json!({"files": [{"stage": "first"}]}), "files[0]: a stage's result needs a name"),
        (json!({"output": {"path": ""}}), "output.path is empty"),
        (json!({"reduce": {"builtin": "sum", "command": ["cat"]}}), "reduce: set exactly one of"),
        (json!({"reduce": {"builtin": "sum", "tasks": "two"}}), "reduce.tasks: invalid type"),
        (json!({"reduce": {"builtin": "sum"}, "shuffle": {"sortBy": "-k2,2"}}), "shuffle.sortBy names field 2"),
        (json!({"combine": {"builtin": "sum"}}), "combine needs a reduce step"),
        (json!({"map": {"podTemplate": {"spec": {"serviceAccount": "kmr-operator"}}}}), "map.podTemplate: service"),
        (json!({"repeat": {"maxRounds": 0}}), "repeat.maxRounds must be from 1 to 10000"),
        (json!({"repeat": {"maxRounds": 10_001}}), "repeat.maxRounds must be from 1 to 10000"),
        (json!({"repeat": {"maxRounds": 2, "whileCounter": "Changed"}}), "repeat.whileCounter: "),
        (check(json!({})), "checks[0]: set min, max or both"),
        (check(json!({"min": 2, "max": 1})), "checks[0]: min is above max"),
        (check(json!({"per": "all", "max": 1})), "checks[0].per: "),
        (json!({"checks": vec![json!({"counter": "A/b", "max": 1}); 33]}), "checks: there may be at most 32"),
    ] {
        assert_refused(ending_in(fields), &format!("in the stage last, {words}"));
    }
    let endless = CheckSpec { counter: "A/b".into(), max: Some(f64::NAN), ..CheckSpec::default() };
    assert!(CheckSpec::compile_all(&[endless]).unwrap_err().contains("must be finite"));
}

#[test]
fn a_repeated_stages_first_input_must_look_like_its_own_result() {
    let job = |first: Value, second: Value| {
        let named = |name: &str, fields: Value| with(json!({"name": name, "paths": ["in"]}), fields);
        let inputs = [named("ranks", first), named("links", second)];
        let stage = json!({"name": "s", "inputs": inputs, "map": {"command": ["cat"]}, "repeat": {"maxRounds": 2}});
        json!({"stages": [published(stage)]})
    };
    for fine in [
        json!({"format": "Csv", "skipHeaderLines": 1}),
        json!({"format": "Parquet", "columns": ["a"]}),
        json!({"format": "KeyValue", "keySeparator": ",", "recursive": true}),
    ] {
        parse_spec(&job(fine, json!({}))).unwrap();
    }
    for (fields, setting) in [
        (json!({"format": "WholeFile"}), "format: WholeFile"),
        (json!({"format": "NLine"}), "format: NLine"),
        (json!({"sendKey": true}), "input.sendKey"),
        (json!({"delimiter": "|"}), "input.delimiter"),
        (json!({"skipHeaderLines": 1}), "input.skipHeaderLines"),
    ] {
        assert_refused(job(fields.clone(), json!({})), &format!("{setting} cannot apply"));
        parse_spec(&job(json!({}), fields)).unwrap();
    }
}

#[test]
fn writing_out_the_defaults_of_a_job_writes_out_those_of_each_stage() {
    let own = json!({"input": {"stage": "first", "format": "KeyValue"}, "reduce": {"builtin": "identity"}});
    let sorted = json!({"shuffle": {"separator": ",", "fieldSeparator": ".", "sortBy": "-k2,2"}});
    let spec = parse_spec(&with(sorted, ending_in(own))).unwrap();
    let stored = parse_spec(&to_json(&spec.clone().with_defaults())).unwrap();
    let specs = |job: &JobSpec| job.resolved_stages().unwrap().into_iter().map(|stage| stage.spec);
    assert_eq!(Vec::from_iter(specs(&stored)), Vec::from_iter(specs(&spec).map(JobSpec::with_defaults)));
    assert_eq!(stored.hadoop_rules, Some(false));
    assert_eq!((stored.output(), &stored.stages[0].output), (None, &None));
    assert!(specs(&stored).next_back().unwrap().reason_for_one_reducer().is_some());
}

#[test]
fn the_copies_of_a_jobs_defaults_are_bounded() {
    let stages = Value::from_iter((0..MAX_STAGES).map(|number| published(reading_files(&number.to_string()))));
    let with_file = |bytes: usize| json!({"files": [{"name": "f", "content": "x".repeat(bytes)}], "stages": stages});
    let with_env = |count: usize| json!({"map": {"env": vec![json!({"name": "A"}); count]}, "stages": stages});
    parse_spec(&with_file(256 << 10)).unwrap();
    parse_spec(&with_env(500)).unwrap();
    assert_refused(with_file(512 << 10), "copied to each of its 32 stages");
    assert_refused(with_env(1000), "copied to each of its 32 stages");
}
