//! Tables as Windows and spreadsheets save them, and files that are cut into many splits.

use serde_json::{Value, json};

use super::{column, counter, csv, fails, job, json_lines, lines, output_of, parquet, rows, to, with};
use crate::folder::{Folder, Outcome};

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

/// The rows of an input, after they have been a table.
#[track_caller]
fn stored(folder: &Folder, input: &Value) -> Vec<Value> {
    job(folder, json!({"input": input, "output": {"path": "table", "format": "Parquet"}})).succeeds();
    rows(&output_of(folder, json!({"input": parquet("table"), "output": to("JsonLines")})))
}

#[test]
fn csv_gives_the_same_table_however_it_was_saved() {
    let text = "id,prix €\r\n1,\"é\r\n\"\"x\"\"\"\r\n\r\n2,b";
    let cases: [(Vec<u8>, Value); 8] = [
        (text.into(), json!({})),
        (format!("\u{feff}{text}\r\n").into(), json!({})),
        (format!("\u{feff}sep=;\r\n{}", text.replace(',', ";")).into(), json!({})),
        (format!("Orders, by id\r\n{text}").into(), json!({"skipHeaderLines": 1})),
        ("id,prix €\r1,\"é\r\n\"\"x\"\"\"\r2,b\r".into(), json!({})),
        (utf16(&text.replace(',', "\t"), u16::to_le_bytes), json!({"csv": {"delimiter": "\t"}})),
        (utf16(text, u16::to_be_bytes), json!({})),
        (b"id,prix \x80\r\n1,\"\xe9\r\n\"\"x\"\"\"\r\n2,b\r\n".into(), json!({"encoding": "windows-1252"})),
    ];
    let folder = Folder::new();
    for (bytes, settings) in cases {
        let got = stored(folder.write("in", &bytes), &with(csv("in", &["id Int64"]), settings));
        let wanted = [json!({"id": 1, "prix €": "é\r\n\"x\""}), json!({"id": 2, "prix €": "b"})];
        assert_eq!(got, wanted, "{}", bytes.escape_ascii());
    }
}

#[test]
fn json_gives_the_same_table_however_it_was_saved() {
    let text = "{\"id\":1,\"name\":\"é\"}\r\n\r\n{\"id\":2}";
    let cases: [(Vec<u8>, Value); 4] = [
        (format!("\u{feff}{text}").into(), json!({})),
        (utf16(text, u16::to_le_bytes), json!({})),
        ("{\r\n \"id\": 1,\r\n \"name\": \"é\"\r\n}{\"id\":2}".into(), json!({})),
        ("[\r\n{\"id\":1,\"name\":\"é\"},\r\n{\"id\":2}\r\n]".into(), json!({"json": {"array": true}})),
    ];
    let folder = Folder::new();
    for (bytes, settings) in cases {
        let got = stored(folder.write("in", &bytes), &with(json_lines("in", &["id Int64", "name String"]), settings));
        assert_eq!(got, [json!({"id": 1, "name": "é"}), json!({"id": 2, "name": null})], "{}", bytes.escape_ascii());
    }
}

#[test]
fn what_could_be_misread_is_refused_with_the_field_to_set() {
    let folder = Folder::new();
    for (bytes, field) in [
        (&b"id,name\n1,caf\xe9\n"[..], "encoding"),
        (b"id;name\n1;x\n", "csv.delimiter"),
        (b"id,id\n1,2\n", "renameDuplicates"),
        (b"id,name\n1\n", "ragged"),
        (b"Orders,,\nid,name,day\n", "skipHeaderLines"),
    ] {
        fails(folder.write("in", bytes), json!({"input": csv("in", &[]), "output": to("Parquet")}), &[field]);
    }
}

#[test]
fn ragged_rows_and_repeated_names_are_read_when_asked() {
    let folder = Folder::new();
    let input = with(csv("in", &["id_1 Int64"]), json!({"csv": {"ragged": true, "renameDuplicates": true}}));
    let got = stored(folder.write("in", "id,id,\na,1,x\nb\n"), &input);
    assert_eq!(got, [json!({"id": "a", "id_1": 1, "_c2": "x"}), json!({"id": "b", "id_1": null, "_c2": null})]);
}

#[test]
fn quoted_newlines_survive_many_splits() {
    let folder = Folder::new();
    let note = |id: usize| format!("{}\"\r\n{id},looks like a row\n", "é".repeat(id % 7));
    let row = |id| format!("{id};\"{}\"\r", note(id).replace('"', "\"\""));
    folder.write("in", lines("\u{feff}sep=;\r\nid;note\r", 300, row));
    let input = with(csv("in", &["id Int64"]), json!({"splitSize": 500}));
    let written = output_of(&folder, json!({"input": input, "shuffle": {"orderBy": ["id"]}}));
    assert!(counter(&folder, "Job", "TOTAL_LAUNCHED_MAPS") > 15);
    assert_eq!(column(&written, "id"), Value::from_iter(0..300));
    assert_eq!(column(&written, "note"), Value::from_iter((0..300).map(note)));
}
