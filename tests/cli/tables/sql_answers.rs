//! A query gives DuckDB's answer over the whole table or is refused, however its rows are cut.

use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use self::Place::{Keyed, Map, Whole};
use super::{csv, kmr, lines, python, with};
use crate::folder::{Folder, Outcome, stderr};

const SEED: u64 = 14;

/// Where a query runs. `Keyed` is several reducers with `shuffle.by: [k]`, and `Whole` is one reducer.
#[derive(Clone, Copy, Debug)]
enum Place {
    Map,
    Keyed,
    Whole,
}

/// Mappers read `a`. Reducers also have `b`, whose `k` is narrower. `?` is a random filter.
const SOUND: [(Place, &str); 20] = [
    (Map, "select id, n * 2 as twice, upper(s) as s from a where ?"),
    (Map, "select id, unnest([k, g]) as part from a where ?"),
    (Map, "select id, label from a left join side using (g) where ?"),
    (Map, "select id from a where ? and g in (select max(g) from side)"),
    (Keyed, "select k, count(*) as c, sum(n) as n, min(s) as s from a where ? group by k"),
    (Keyed, "select k, g, count(distinct s) as c from a where ? group by k, rollup (g)"),
    (Keyed, "select k as key, median(n) as m from a where ? group by all having count(*) > 2"),
    (Keyed, "select distinct k, g from a where ?"),
    (Keyed, "select id from a where ? qualify row_number() over (partition by k order by n desc, id) = 1"),
    (Keyed, "select id, sum(n) over (partition by k order by id) as running from a where ?"),
    (Keyed, "select id, m from a join b using (k) where ?"),
    (Keyed, "select k, count(id) as ids, count(m) as ms from a full join b using (k) group by k"),
    (Keyed, "select id from a where ? and not exists (from b where b.k = a.k)"),
    (Keyed, "select k from a where ? except select k from b"),
    (Keyed, "with t as (select k, max(n) as top from a group by k) select id from a join t using (k) where n = top"),
    (Keyed, "select k, count(id) as ids, sum(m) as m from input group by k"),
    (Whole, "select count(*) as c, sum(n) as n from a where ?"),
    (Whole, "select id, n from a where ? order by n desc, id limit 5 offset 2"),
    (Whole, "select id from a where g not in (select m from b where m > 2)"),
    (Whole, "select g, count(*) as c from a join b on g = m where ? group by g"),
];

/// Each of these would be wrong if it ran on parts of the rows.
const UNSOUND: [(Place, &str); 12] = [
    (Map, "select count(*) as c from a where ?"),
    (Map, "select distinct g from a"),
    (Map, "select id from a order by id limit 3"),
    (Map, "select id, label from a right join side using (g) where ?"),
    (Map, "select id from a where n > (select avg(n) from a)"),
    (Keyed, "select g, count(*) as c from a where ? group by g"),
    (Keyed, "select k, count(*) as c from a group by rollup (k)"),
    (Keyed, "select k % 2 as k, count(*) as c from a group by 1"),
    (Keyed, "select id, rank() over (order by n) as place from a"),
    (Keyed, "select id, m from a join b on g = m"),
    (Keyed, "select b.k, count(*) as c from a left join b on a.k = b.k group by b.k"),
    (Keyed, "select id from a where k not in (select k from b)"),
];

/// Each worker starts DuckDB for each stage, so one worker is the cheapest.
fn run(folder: &Folder, spec: Value) -> Command {
    kmr(folder, &["run", "--workers", "1"], spec)
}

/// A number below `limit`, or now and then a null.
fn cell(random: &mut Rng, limit: u32) -> String {
    if random.u8(..10) == 0 { String::new() } else { random.u32(..limit).to_string() }
}

fn write_tables(folder: &Folder, random: &mut Rng) {
    let a = Vec::from_iter((0..150).map(|_| [20, 4, 100, 5].map(|limit| cell(random, limit))));
    let b = Vec::from_iter((0..25).map(|_| [25, 4].map(|limit| cell(random, limit)).join(",")));
    folder.write("a.csv", lines("id,k,g,n,s", a.len(), |id| format!("{id},{}x", a[id].join(","))));
    folder.write("b.csv", lines("k,m", b.len(), |id| b[id].clone()));
    folder.write("side.csv", "g,label\n0,zero\n1,one\n1,again\n2,two\n");
}

/// Returns the query with its filter, and a stage that writes its rows to a folder of its name.
fn stage(name: &str, (place, sql): (Place, &str), random: &mut Rng) -> (String, Value) {
    let filters = ["true", "n > 40", "s <> '1x'", "(g is null or id % 3 = 0)", "id < 20"];
    let sql = sql.replace('?', filters[random.usize(..filters.len())]);
    let mut input = |name: &str, columns: &[&str], sizes| {
        with(csv(&format!("{name}.csv"), columns), json!({"name": name, "splitSize": random.u32(sizes)}))
    };
    let a = input("a", &["id Int64", "k Int64", "g Int64", "n Int64"], 600..1200);
    let b = input("b", &["k Int16", "m Int64"], 80..200);
    let work = match place {
        Map => json!({"inputs": [a], "map": {"sql": sql}}),
        Whole => json!({"inputs": [a, b], "reduce": {"sql": sql}}),
        Keyed => {
            let shuffle = json!({"by": ["k"], "partitioner": if random.bool() { "Hash" } else { "TotalOrder" }});
            json!({"inputs": [a, b], "shuffle": shuffle, "reduce": {"sql": sql, "tasks": random.u8(2..5)}})
        }
    };
    let common = json!({"name": name, "files": [{"url": "side.csv"}], "output": {"path": name, "format": "Parquet"}});
    (sql, with(common, work))
}

/// Compares each folder with DuckDB's answer to its query.
#[track_caller]
fn assert_agree(folder: &Folder, queries: &[(String, String)]) {
    python(
        folder.write("queries.json", json!(queries).to_string()),
        r#"
        import json, duckdb
        for name in "a", "b", "side":
            duckdb.sql(f"create table {name} as from '{name}.csv'")
        duckdb.sql("create view input as from a union all by name from b")
        for name, sql in json.load(open("queries.json")):
            got, wanted = (
                (table.columns, sorted(table.fetchall(), key=repr))
                for table in (duckdb.sql(f"from '{name}/*.parquet'"), duckdb.sql(sql))
            )
            assert got == wanted, (sql, got, wanted)
        "#,
    );
}

#[test]
fn sound_queries_are_accepted_and_agree_with_duckdb() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(SEED));
    write_tables(&folder, &mut random);
    let (mut queries, mut stages) = (Vec::new(), Vec::new());
    for (number, case) in SOUND.into_iter().enumerate() {
        let name = format!("q{number}");
        let (sql, stage) = stage(&name, case, &mut random);
        queries.push((name, sql));
        stages.push(stage);
    }
    run(&folder, json!({"stages": stages})).succeeds();
    assert_agree(&folder, &queries);
}

#[test]
fn queries_that_depend_on_the_cut_are_refused_or_agree_with_duckdb() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(SEED + 1));
    write_tables(&folder, &mut random);
    let mut accepted = Vec::new();
    for (number, case) in UNSOUND.into_iter().enumerate() {
        let name = format!("q{number}");
        let (sql, stage) = stage(&name, case, &mut random);
        let output = run(&folder, json!({"stages": [stage]})).output().unwrap();
        match output.status.success() {
            true => accepted.push((name, sql)),
            false => assert!(stderr(&output).contains("partial: true"), "{sql}: {}", stderr(&output)),
        }
    }
    assert_agree(&folder, &accepted);
}

#[test]
fn partial_results_that_a_reducer_finishes_agree_with_duckdb() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(SEED + 2));
    write_tables(&folder, &mut random);
    let sums = "select k, sum(n) as n from input group by k";
    let top = "select id, n from input order by n desc, id limit 10";
    let input = with(csv("a.csv", &["id Int64", "k Int64", "n Int64"]), json!({"splitSize": 500}));
    let twice = |name: &str, sql: &str, tasks: u8| {
        json!({
            "name": name, "input": input, "map": {"sql": sql, "partial": true}, "reduce": {"sql": sql, "tasks": tasks},
            "output": {"path": name, "format": "Parquet"},
        })
    };
    let stages = [with(twice("sums", sums, 3), json!({"shuffle": {"by": ["k"]}})), twice("top", top, 1)];
    run(&folder, json!({"stages": stages})).succeeds();
    assert_agree(&folder, &[("sums", sums), ("top", top)].map(|(name, sql)| (name.into(), sql.replace("input", "a"))));
}
