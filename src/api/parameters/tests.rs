//! What parameters become, and what is refused.

use serde_json::{Value, json};

use super::*;
use crate::api::manifest::parse_spec;

fn parse(parameters: Value, fields: Value) -> Result<JobSpec, String> {
    let mut spec = json!({"input": {"paths": ["in"]}, "output": {"path": "out"}, "map": {"builtin": "identity"}});
    spec["parameters"] = parameters;
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    parse_spec(&spec).map_err(|failure| failure.message)
}

/// `path` as an input's and as an output's, where `a` and `b` have these values.
fn paths(path: &str, a: &str, b: &str) -> Result<[String; 2], String> {
    let mut spec = parse(json!({"a": a, "b": b}), json!({"input": {"paths": [path]}, "output": {"path": path}}))?;
    Ok([spec.input.paths.remove(0), spec.output.path])
}

#[test]
fn declared_names_are_filled_in_once_and_others_stay() {
    let text = "$(day) $(day-1d) $(day + 1mo:%Y/%m) $(odd) $(HOME) $(echo $(day))";
    let spec = parse(
        json!({"day": "2026-03-01", "odd": "$(day) \"$1\"\n"}),
        json!({
            "map": {"command": ["sh", "-c", "$(date) $(day +%F)"], "env": [{"name": "A", "value": text}]},
            "properties": {"path": text},
            "files": [{"name": "script", "content": text}, {"url": "s3://b/$(day).txt"}],
            "dependsOn": [{"name": "load-$(day:%Y%m%d)"}],
        }),
    );
    let spec = spec.unwrap().resolved_stages().unwrap().remove(0).spec;
    let filled = "2026-03-01 2026-02-28 2026/04 $(day) \"$1\"\n $(HOME) $(echo 2026-03-01)";
    assert_eq!(spec.map.task.env[0].value.as_deref(), Some(filled));
    assert_eq!(spec.properties["path"], filled);
    assert_eq!(spec.map.task.command.unwrap()[2], "$(date) $(day +%F)");
    assert_eq!(spec.files[0].content.as_deref(), Some(text));
    assert_eq!(spec.files[1].name(), Some("2026-03-01.txt"));
    assert_eq!(spec.depends_on[0].name, "load-20260301");
}

#[test]
fn kubernetes_cannot_expand_a_value_in_a_pod_template() {
    let worker = json!({"name": "worker", "env": [{"name": "A", "value": "$(a) $$(a) $(TOKEN)"}]});
    let map = json!({"command": ["env"], "podTemplate": {"spec": {"containers": [worker]}}});
    let [_, template] = parse(json!({"a": "$(TOKEN)"}), json!({"map": map})).unwrap().map.task.pod_patches();
    assert_eq!(template["spec"]["containers"][0]["env"][0]["value"], "$$(TOKEN) $$(a) $(TOKEN)");
}

#[test]
fn a_whole_path_may_be_a_glob_and_a_part_of_one_is_only_text() {
    for (path, a, input, output) in [
        ("$(a)", "../{x,y}/*", "../{x,y}/*", "../{x,y}/*"),
        ("s3://b/$(a)/*", r"{x,y}[1]?\*", r"s3://b/\{x\,y\}\[1\]\?\\\*/*", r"s3://b/{x,y}[1]?\*/*"),
        ("$(a)/out", "s3://b/data", "s3://b/data/out", "s3://b/data/out"),
        ("../$(a)", "x..y/$(b)", "../x..y/$(b)", "../x..y/$(b)"),
        ("in/$(a:%Y/*)", "2026-01-31", "in/2026/*", "in/2026/*"),
    ] {
        assert_eq!(paths(path, a, "unused").unwrap(), [input, output], "{path}");
    }
}

#[test]
fn no_value_can_make_a_path_the_folder_above() {
    for value in ["", " ", "/", "//", ".", "..", "x/..", "../x", "./", "x/./y"] {
        for path in ["s3://b/out/$(a)", "$(a)/out", "out$(a)"] {
            assert!(paths(path, value, "b").unwrap_err().contains("$(a) is part of a path"), "{value:?} in {path}");
        }
    }
    assert!(paths("out/$(a)$(b)", ".", ".").unwrap_err().contains("is part of a path"));
    assert!(paths("out/$(a)..$(b)", "x/", "/y").unwrap_err().contains("with a . or .. segment"));
    assert!(paths("out/$(a:)", "2026-01-31", "b").unwrap_err().contains("is part of a path"));
    assert!(paths("$(a)", "", "b").unwrap_err().contains("a path is empty"));
}

#[test]
fn a_mistake_is_refused_with_its_field() {
    let output = |path: &str| json!({"output": {"path": path}});
    let many = json!({"properties": {"p": "$(day)".repeat(MAX_PLACEHOLDERS + 1)}});
    for (fields, words) in [
        (output("out/$(dya-1d)"), "output.path: $(dya-1d) names no parameter of the job; did you mean $(day)?"),
        (output("out/$(day"), "output.path: $(day names no parameter"),
        (output("out/$(day-1)"), "output.path: cannot fill in $(day-1); write one such as $(day-1d)"),
        (output("out/$(word-1d)"), r#"word must be a date such as 2026-01-31, not "A=b""#),
        (json!({"map": {"builtin": "grep", "grep": {"pattern": "$(word)"}}}), "map.grep.pattern: $(word) is filled in"),
        (json!({"map": {"command": ["grep", "$(word)"]}}), "map.command[1]: $(word) is filled in only in"),
        (json!({"map": {"command": ["env"], "env": [{"name": "$(word)"}]}}), "cannot be a variable's name"),
        (json!({"dependsOn": [{"name": "$(word)"}]}), r#"dependsOn: "A=b" cannot be a job's name"#),
        (json!({"parameters": {"start-day": ""}}), r#""start-day" cannot be a name"#),
        (json!({"parameters": {"scheduledFor": ""}}), "rename scheduledFor"),
        (json!({"parameters": {"day": "$(scheduledDate)"}}), "parameters.day holds $(scheduledDate)"),
        (json!({"properties": {"p": "$(long)".repeat(5)}}), "for over 4Mi of text"),
        (many, "used over 10000 times"),
    ] {
        let said = parse(json!({"day": "2026-01-31", "word": "A=b", "long": "x".repeat(1 << 20)}), fields).unwrap_err();
        assert!(said.contains(words), "wanted {words:?} in: {said}");
    }
}

#[test]
fn only_a_spec_that_version_0_1_could_run_may_have_a_placeholder_in_a_path_as_text() {
    assert_eq!(parse(Value::Null, json!({"output": {"path": "$(day)"}})).unwrap().output.path, "$(day)");
    let staged = json!({"stages": [{"name": "a", "input": {"paths": ["in"]}, "output": {"path": "$(day)"}}]});
    let said = parse_spec(&staged).unwrap_err().message;
    assert_eq!(said, "in the stage a, output.path: $(day) names no parameter of the job; add it to parameters");
}
