//! The shipped examples of tables, with a folder for each bucket, against DuckDB's answers.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde_json::Value;

use crate::folder::{Folder, Outcome, stderr};

/// The folder of a `python3` that has the pinned DuckDB and pyarrow.
static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    printed(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/python/check")).arg("tables")).trim_end().into()
});

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    String::from_utf8(output.stdout).unwrap()
}

fn shipped(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

fn example(folder: &Folder, name: &str) -> Command {
    let manifest = shipped(&format!("manifests/examples/{name}.yaml")).replace("s3://", "");
    let inherited = env::var_os("PATH").unwrap();
    let path = env::join_paths([PYTHON.clone()].into_iter().chain(env::split_paths(&inherited))).unwrap();
    let mut command = folder.write("job.yaml", manifest).kmr();
    command.env("PATH", path).args(["run", "--workers", "2", "job.yaml"]);
    command
}

/// Returns the names and types of the last statement's columns, and its rows. Doubles keep 12 digits.
#[track_caller]
fn duckdb(folder: &Folder, statements: &str) -> Vec<String> {
    const SCRIPT: &str = r#"
import sys, duckdb
duckdb.execute("set timezone = 'UTC'")
if (answer := duckdb.sql(sys.argv[1])) is not None:
    print(*zip(answer.columns, map(str, answer.types)))
    doubles = [kind == "DOUBLE" for kind in answer.types]
    for row in answer.select("columns(*)::varchar").fetchall():
        print([f"{float(value):.12g}" if double else value for value, double in zip(row, doubles)])
"#;
    let mut python = Command::new(PYTHON.join("python3"));
    printed(python.args(["-c", SCRIPT, statements]).current_dir(folder.path(""))).lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_same_answer(folder: &Folder, found: &str, expected: &str, rows: usize) {
    let expected = duckdb(folder, expected);
    assert_eq!(expected.len(), 1 + rows);
    assert_eq!(duckdb(folder, found), expected);
}

#[test]
fn compaction_leaves_one_sorted_file_for_each_day_with_the_same_rows() {
    let folder = Folder::new();
    fs::create_dir(folder.path("landing")).unwrap();
    let writes = (0..10).map(|batch| {
        let added = if batch < 5 { "" } else { ", (i / 7)::decimal(9, 2) as bid" };
        format!(
            "copy (
               select (hash(i) % 20)::int as visitor, to_timestamp(1767225600 + i) as clicked, ['a', i::text] as tags,
                 '2026-01-0' || 1 + i % 3 as day {added}
               from range({batch}, 600, 10) rows(i)
             ) to 'landing/clicks' (format parquet, partition_by day, append);"
        )
    });
    duckdb(&folder, &String::from_iter(writes));
    assert_eq!(folder.names("landing/clicks/day=2026-01-01").len(), 10);

    example(&folder, "compact").succeeds();
    for day in 1..=3 {
        assert_eq!(folder.parts(&format!("lake/clicks/day=2026-01-0{day}")).len(), 1);
    }
    let columns = "select visitor, clicked, tags, bid, day";
    assert_same_answer(
        &folder,
        &format!("{columns} from 'lake/clicks/*/*.parquet'"),
        &format!("{columns} from read_parquet('landing/*/*/*', union_by_name = true) order by day, visitor, clicked"),
        600,
    );
}

/// Writes the export of a day in January: 300 events, of which 30 happened the day before, and then `bad` rows.
fn write_export(folder: &Folder, day: usize, bad: usize) {
    let good = (0..300).map(|number| {
        let happened = format!("2026-01-{}T{:02}:30:00Z", day - usize::from(number % 10 == 0), number % 24);
        let country = ["de", "DE", "fr"][number % 3];
        format!("{},{happened},{country},{number}.50,\"one, \"\"two\"\"\"\n", day * 1000 + number)
    });
    let bad = format!("0,2026-01-{day}T00:00:00Z,de,n/a,\n").repeat(bad);
    let rows = format!("id,happened,country,amount,note\n{}{bad}", String::from_iter(good));
    folder.write(&format!("exports/events/2026-01-{day}/events.csv"), rows);
}

#[test]
fn the_nightly_load_adds_late_events_to_their_day_unless_too_many_rows_are_bad() {
    let folder = Folder::new();
    let load = |day: usize| {
        let mut command = example(&folder, "nightly-load");
        command.args(["--set", &format!("day=2026-01-{day}")]);
        command
    };
    for day in 28..=30 {
        write_export(&folder, day, 2);
    }
    load(29).succeeds();
    load(30).succeeds();
    let success: Value = serde_json::from_str(&folder.read("lake/events/_SUCCESS")).unwrap();
    assert_eq!(["REJECTED_RECORDS", "DROPPED_RECORDS"].map(|name| &success["counters"]["Task"][name]), [4, 30]);

    write_export(&folder, 31, 5);
    load(31).fails_with(&["Task/REJECTED_RECORDS is 7", "Task/MAP_INPUT_RECORDS is 600"]);
    let expected = "
        select id, happened, amount, note, happened::date as day, upper(country) as country
        from read_csv('exports/events/*/*', types = {'amount': 'decimal(12, 2)'}, ignore_errors = true)
        where id < 31000 and day >= '2026-01-28'
        order by day, upper(country), happened, id";
    let found = "select id, happened, amount, note, day, country from 'lake/events/day=*/*/*.parquet'";
    assert_same_answer(&folder, found, expected, 870);
}

/// The columns of TPC-H that the queries use, with its types and ranges, and a comment that they do not.
const TPCH: &str = "
    create macro pick(i, salt, n) as (hash(i || salt) % n)::int;
    create table customer as
      select i as c_custkey, ['AUTOMOBILE', 'BUILDING', 'FURNITURE'][1 + pick(i, 's', 3)] as c_mktsegment
      from range(300) rows(i);
    create table orders as
      select i as o_orderkey, pick(i, 'c', 300)::bigint as o_custkey,
        date '1992-01-01' + pick(i, 'd', 2406) as o_orderdate, 0 as o_shippriority
      from range(5000) rows(i);
    create table lineitem as
      select o_orderkey as l_orderkey, (1 + pick(i, 'q', 50))::decimal(15, 2) as l_quantity,
        (900 + pick(i, 'p', 10000000) / 100)::decimal(15, 2) as l_extendedprice,
        (pick(i, 'd', 11) / 100)::decimal(15, 2) as l_discount, (pick(i, 't', 9) / 100)::decimal(15, 2) as l_tax,
        o_orderdate + 1 + pick(i, 's', 121) as l_shipdate,
        if(l_shipdate > '1995-06-01', 'N', ['A', 'R'][1 + pick(i, 'r', 2)]) as l_returnflag,
        if(l_shipdate > '1995-06-17', 'O', 'F') as l_linestatus, md5(i::text) as l_comment
      from range(20000) rows(i) join orders on o_orderkey = i % 5000;
    copy customer to 'tpch/customer/0.parquet';
    copy orders to 'tpch/orders/0.parquet';
    copy (from lineitem where l_quantity <= 10) to 'tpch/lineitem/0.parquet';
    copy (from lineitem where l_quantity > 10) to 'tpch/lineitem/1.parquet';";

const QUERY_1: &str = "
    select l_returnflag, l_linestatus, sum(l_quantity) as sum_qty, sum(l_extendedprice) as sum_base_price,
      sum(l_extendedprice * (1 - l_discount)) as sum_disc_price,
      sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as sum_charge,
      avg(l_quantity) as avg_qty, avg(l_extendedprice) as avg_price, avg(l_discount) as avg_disc,
      count(*) as count_order
    from 'tpch/lineitem/*.parquet'
    where l_shipdate <= date '1998-12-01' - interval 90 day
    group by l_returnflag, l_linestatus
    order by l_returnflag, l_linestatus";

const QUERY_3: &str = "
    select l_orderkey, sum(l_extendedprice * (1 - l_discount)) as revenue, o_orderdate, o_shippriority
    from 'tpch/customer/*.parquet' c, 'tpch/orders/*.parquet' o, 'tpch/lineitem/*.parquet' l
    where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
      and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
    group by l_orderkey, o_orderdate, o_shippriority
    order by revenue desc, o_orderdate
    limit 10";

#[test]
fn tpch_gives_the_answers_of_queries_1_and_3_however_it_is_cut() {
    let folder = Folder::new();
    for table in ["customer", "orders", "lineitem"] {
        fs::create_dir_all(folder.path("tpch").join(table)).unwrap();
    }
    duckdb(&folder, TPCH);
    let assert_answers = || {
        assert_same_answer(&folder, "from 'results/tpch/q1/*.parquet'", QUERY_1, 4);
        assert_same_answer(&folder, "from 'results/tpch/q3/*.parquet'", QUERY_3, 10);
    };
    let mut run = example(&folder, "tpch");
    run.succeeds();
    assert_answers();

    // Tables this small get one task in each step, so cut them as large ones would be.
    let mut job: Value = serde_yaml::from_str(&folder.read("job.yaml")).unwrap();
    let stages = &mut job["spec"]["stages"];
    stages[0]["input"]["maxFilesPerSplit"] = 1.into();
    stages[1]["reduce"]["tasks"] = 2.into();
    stages[2]["reduce"]["tasks"] = 3.into();
    stages[3]["input"]["splitSize"] = 1.into();
    folder.write("job.yaml", job.to_string());
    run.succeeds();
    assert_answers();
}

#[test]
fn the_image_for_tables_has_the_versions_that_kmr_would_install() {
    let dockerfile = shipped("python/Dockerfile");
    let pin = |package: &str| dockerfile.split_whitespace().find_map(|word| word.strip_prefix(package)).unwrap();
    assert!(shipped("python/kmr/_sql.py").contains(&format!("_PIN = \"duckdb=={}\"", pin("duckdb=="))));
    assert!(shipped("python/kmr/_host.py").contains(&format!("_PYARROW = \"{}\"", pin("pyarrow=="))));
    let base = dockerfile.lines().find_map(|line| line.strip_prefix("FROM ")).unwrap();
    assert!(shipped("charts/kmr/values.yaml").contains(&format!("\npythonImage: {base}\n")));
}
