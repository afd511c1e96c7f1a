//! Tables as the results of stages.

use serde_json::json;

use super::{column, csv, job, output_of, schema, to, with};
use crate::folder::{Folder, Outcome, shell};

#[test]
fn each_round_reads_the_table_of_the_last() {
    let folder = Folder::new();
    let stage = json!({
        "name": "double", "input": csv("in", &["id Int64", "n Int64"]),
        "map": {"sql": "select id, n * 2 as n from input"}, "shuffle": {"orderBy": ["n desc"]},
        "repeat": {"maxRounds": 3}, "output": {"path": "out", "format": "Csv"},
    });
    assert_eq!(output_of(folder.write("in", "id,n\n1,1\n2,10\n"), json!({"stages": [stage]})), "id,n\n2,80\n1,8\n");
}

#[test]
fn a_command_reads_a_table_as_lines_of_json_from_a_result_or_a_side_file() {
    let folder = Folder::new();
    let stages = json!([
        {"name": "sort", "input": csv("in", &["id Int64"]), "shuffle": {"orderBy": ["id"]}, "reduce": {"tasks": 2}},
        {
            "name": "show", "input": {"stage": "sort"}, "map": shell("cat - side side.csv"), "output": {"path": "out"},
            "files": [{"name": "side", "stage": "sort"}, {"name": "side.csv", "stage": "sort"}],
        },
    ]);
    let written = output_of(folder.write("in", "id\n10\n9\n"), json!({"stages": stages}));
    assert_eq!(written, "{\"id\":9}\n{\"id\":10}\n".repeat(2) + "id\n9\n10\n");
}

#[test]
fn a_result_is_a_side_table_with_its_types() {
    let folder = Folder::new();
    folder.write("rates", "code,rate\n01,1.25\n02,2\n").write("in", "code\n01\n");
    let stages = json!([
        {
            "name": "rates", "input": csv("rates", &["rate Decimal(6, 4)"]), "shuffle": {"by": ["code"]},
            "reduce": {"tasks": 3},
        },
        {
            "name": "join", "input": csv("in", &[]), "files": [{"name": "rates.parquet", "stage": "rates"}],
            "map": {"sql": "select code, rate, (select count(*) from rates) as n from input join rates using (code)"},
            "output": {"path": "out", "format": "Csv"},
        },
    ]);
    assert_eq!(output_of(&folder, json!({"stages": stages})), "code,rate,n\n01,1.2500,2\n");
}

#[test]
fn a_reader_may_pick_and_convert_the_columns_of_a_result() {
    let folder = Folder::new();
    folder.write("in", "id,name,extra\n010,a,x\n9,b,y\n");
    let spec = |first, input| {
        let output = json!({"path": "out", "mode": "Overwrite"});
        let last = json!({"name": "last", "input": input, "shuffle": {"orderBy": ["id"]}, "output": output});
        json!({"stages": [with(json!({"name": "first", "input": csv("in", &[])}), first), last]})
    };
    let input = json!({"stage": "first", "columns": ["name", "id"], "schema": schema(&["id Int64", "name String"])});
    let wanted = "{\"name\":\"b\",\"id\":9}\n{\"name\":\"a\",\"id\":10}\n";
    let table = json!({"shuffle": {"by": ["name"]}});
    assert_eq!(output_of(&folder, spec(table.clone(), input.clone())), wanted);
    assert_eq!(output_of(&folder, spec(json!({"map": shell("cat")}), with(input, to("JsonLines")))), wanted);
    assert_eq!(column(&output_of(&folder, spec(table.clone(), json!({"stage": "first"}))), "id"), json!(["010", "9"]));

    let lacking = json!({"stage": "first", "columns": ["id", "nme"]});
    job(&folder, spec(table, lacking)).fails_with(&["no column nme", "id, name, extra"]);
}
