//! `docs/reference.md`, from the descriptions in the schema.

use serde_json::Value;

use super::schema::{STAGE_ONLY_FIELDS, definitions, schema_of};

pub fn markdown() -> String {
    let [job, cron] = definitions().map(|definition| schema_of(&definition)["properties"].clone());
    let mut page = String::from(
        "# Field reference\n\n<!-- Generated from the types in src/api by e2e/generate. Do not edit. -->\n\n\
         `kubectl explain mrj.spec` shows the same text. A field in bold is required where its parent is given.\n",
    );
    for (title, schema) in [
        ("MapReduceJob spec", &job["spec"]),
        ("MapReduceJob status", &job["status"]),
        ("CronMapReduceJob spec", &cron["spec"]),
        ("CronMapReduceJob status", &cron["status"]),
    ] {
        page += &format!("\n## {title}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
        add_rows(&mut page, schema, "", &job["spec"]["properties"]["input"]);
    }
    page
}

fn add_rows(page: &mut String, schema: &Value, prefix: &str, input: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        // Each of `inputs` also has the fields of `input`.
        if prefix == "inputs[]." && input["properties"].get(name).is_some() {
            continue;
        }
        let bold = if schema["required"].as_array().is_some_and(|all| all.contains(&name.as_str().into())) {
            "**"
        } else {
            ""
        };
        let meaning = field["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|");
        let path = format!("{prefix}{name}");
        *page += &format!("| {bold}`{path}`{bold} | {} | {meaning} |\n", kind(field));
        match field.get("items") {
            _ if ["conditions", "jobTemplate.spec"].contains(&&*path) => {}
            _ if prefix == "stages[]." && !STAGE_ONLY_FIELDS.contains(&name.as_str()) => {}
            Some(item) => add_rows(page, item, &format!("{path}[]."), input),
            None => add_rows(page, field, &format!("{path}."), input),
        }
    }
}

fn kind(field: &Value) -> String {
    match field["type"].as_str() {
        Some("array") => format!("list of {}", kind(&field["items"])),
        Some("string") => "text".into(),
        Some("object") => "mapping".into(),
        Some(other) => other.into(),
        None => "text or number".into(),
    }
}
