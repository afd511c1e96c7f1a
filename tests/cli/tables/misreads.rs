//! Jobs that could succeed with other rows than their author meant. Each gives the right ones, or is refused.

use serde_json::json;

use super::{column, counter, csv, fails, job, json_lines, lines, output_of, parquet, python, schema, to, with};
use crate::folder::{Folder, Outcome, shell};

#[test]
fn a_field_of_json_with_no_type_is_never_compared_as_text() {
    let folder = Folder::new();
    folder.write("in", "{\"id\":1,\"n\":10,\"d\":\"a\"}\n{\"id\":2,\"n\":9,\"d\":\"a\"}\n");
    let input = json_lines("in", &["id Int64"]);
    fails(&folder, json!({"input": input, "shuffle": {"orderBy": ["n"]}}), &["n is Json", "input.schema"]);
    fails(&folder, json!({"input": input, "map": {"sql": "from input where n > 9"}}), &["`n` has no type"]);
    fails(&folder, json!({"input": input, "reduce": {"sql": "select max(N) from input"}}), &["`n` has no type"]);
    assert_eq!(output_of(&folder, json!({"input": input, "output": to("Csv")})), "id,n,d\n1,10,a\n2,9,a\n");
    job(&folder, json!({"input": input, "output": {"partitionBy": ["d"]}})).succeeds();
    assert!(folder.path("out/d=a").is_dir());
}

#[test]
fn a_file_with_no_header_among_others_and_a_misspelt_column_are_refused() {
    let folder = Folder::new();
    folder.write("in/1.csv", "id,n\n1,2\n").write("in/2.csv", "3,4\n5,6\n");
    fails(&folder, json!({"input": csv("in", &["id Int64"])}), &["2.csv", "give each file a header"]);
    let misspelt = with(csv("in/1.csv", &["Id Int64"]), json!({"columns": ["id"]}));
    fails(&folder, json!({"input": misspelt}), &["no file has the column Id"]);
}

#[test]
fn a_longer_row_of_ragged_csv_takes_the_column_that_its_refusal_offers() {
    let folder = Folder::new();
    let ragged = |columns| json!({"input": with(csv("in", columns), json!({"csv": {"ragged": true}}))});
    fails(folder.write("in", "a,b\n1,2\n1,2,3\n"), ragged(&[]), &["_c2 is not a column; add it to input.schema"]);
    assert_eq!(column(&output_of(&folder, ragged(&["_c2 Int64"])), "_c2"), json!([null, 3]));
}

#[test]
fn an_empty_field_is_null_in_a_table_and_an_empty_string_for_a_command() {
    let folder = Folder::new();
    let input = csv("in", &["a Int64"]);
    folder.write("in", "a,b\n1,\n2,\"\"\n3,\"\"\"\"\n");
    assert_eq!(column(&output_of(&folder, json!({"input": input})), "b"), json!([null, "", "\""]));
    assert_eq!(column(&output_of(&folder, json!({"input": input, "map": shell("cat")})), "b"), json!(["", "", "\""]));
}

#[test]
fn the_bad_rows_are_the_same_whichever_columns_a_query_names() {
    let folder = Folder::new();
    let input = with(csv("in", &["id Int64", "n Int64"]), json!({"maxBadRecords": 5}));
    let spec = json!({"input": input, "map": {"sql": "select id from input"}});
    assert_eq!(column(&output_of(folder.write("in", "id,n\n1,2\n2,x\n3,4\n"), spec), "id"), json!([1, 3]));
    assert_eq!(counter(&folder, "Task", "REJECTED_RECORDS"), 1);
}

#[test]
fn a_table_that_is_not_shuffled_keeps_its_order() {
    let folder = Folder::new();
    let text = lines("id,pad", 2000, |id| format!("{id},{}", "x".repeat(id % 97)));
    let spec = json!({"input": with(csv("in", &["id Int64"]), json!({"splitSize": "8Ki"}))});
    assert_eq!(column(&output_of(folder.write("in", text), spec), "id"), json!(Vec::from_iter(0..2000)));
    assert!(folder.parts("out").len() > 8);
}

#[test]
fn bytes_become_their_text_at_any_depth_and_large_floats_their_number() {
    let folder = Folder::new();
    let write = r#"
    import pyarrow as pa, pyarrow.parquet as pq
    pq.write_table(pa.table({
        "fixed": pa.array([b"abcd", b"efgh"], pa.binary(4)),
        "struct": pa.array([{"a": 1, "b": b"hi"}, None], pa.struct([("a", pa.int16()), ("b", pa.binary())])),
        "list": [[b"ab"], [b"cd", b"\xff"]],
        "float": [1e17, 1.0],
    }), "in")
    "#;
    python(&folder, write);
    let columns = schema(&["fixed String", "struct Struct<a: Int64, b: String>", "list List<String>", "float Int64"]);
    let input = with(parquet("in"), json!({"schema": columns, "maxBadRecords": 1}));
    assert_eq!(
        output_of(&folder, json!({"input": input})),
        "{\"fixed\":\"abcd\",\"struct\":{\"a\":1,\"b\":\"hi\"},\"list\":[\"ab\"],\"float\":100000000000000000}\n"
    );
}

#[test]
fn a_partition_in_another_spelling_is_not_left_beside_its_replacement() {
    let folder = Folder::new();
    folder.write("in", "hour,v\n1,new\n").write("out/hour=01/part-0", "old").write("out/hour=02/part-0", "old");
    let input = csv("in", &["hour Int64"]);
    for output in [json!({"partitions": {"hour": ["1"]}}), json!({"mode": "OverwritePartitions"})] {
        let spec = json!({"input": input, "output": with(output, json!({"partitionBy": ["hour"]}))});
        fails(&folder, spec, &["hour=01 is the partition that kmr names hour=1"]);
    }
    let output = json!({"partitionBy": ["hour"], "partitions": {"hour": ["3"]}});
    job(folder.write("in", "hour,v\n3,new\n"), json!({"input": input, "output": output})).succeeds();
}

#[test]
fn lines_belong_to_a_named_partition_by_their_value_and_not_its_spelling() {
    let folder = Folder::new();
    let output = json!({
        "format": "Csv", "schema": schema(&["p Decimal(5, 2)", "v Int64"]), "csv": {"header": false},
        "partitionBy": ["p"], "partitions": {"p": ["2.00"]}, "outside": "Drop",
    });
    let spec = json!({"map": shell("cat"), "output": output});
    job(folder.write("in", "{\"p\":2.0,\"v\":1}\n{\"p\":3,\"v\":2}\n"), spec.clone()).succeeds();
    assert_eq!(std::fs::read_to_string(folder.path("out/p=2.00/part-00000.csv")).unwrap(), "1\n");
    fails(folder.write("in", "{\"p\":\"two\",\"v\":1}\n"), spec, &["which is no Decimal(5, 2)"]);
}

#[test]
fn a_query_passes_on_wide_rows_that_parquet_has_in_a_dictionary() {
    let folder = Folder::new();
    let write = r#"
    import pyarrow as pa, pyarrow.parquet as pq
    wide = pa.DictionaryArray.from_arrays(pa.array([0] * 20_000), ["x" * 20_000])
    pq.write_table(pa.table({"i": range(20_000), "s": wide}), "in", store_schema=False)
    "#;
    python(&folder, write);
    let map = json!({"sql": "from input", "maxAttempts": 1});
    job(&folder, json!({"input": parquet("in"), "map": map, "output": to("Parquet")})).succeeds();
    assert_eq!(counter(&folder, "Task", "MAP_OUTPUT_RECORDS"), 20_000);
}
