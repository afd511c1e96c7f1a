//! Holds the code to the table of modules in docs/architecture.md.
//!
//! Test code may use any module, since it often needs a whole job as its fixture.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use regex::Regex;

/// Each module, and those that it may use.
type Table = BTreeMap<String, BTreeSet<String>>;

/// The table leaves these out of its last column. Each may be used by every module but those before it here.
const COMMON: [&str; 3] = ["system", "signals", "model"];
/// What `lib.rs` itself defines. Its other names are re-exports, which would hide where an item comes from.
const ROOT_ITEMS: [&str; 1] = ["install_tls_provider"];

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The rows below the header that starts with `src/`. Names are in backticks, in the first and the last column.
fn table(page: &str) -> Table {
    let names = |cell: &str| Vec::from_iter(cell.split('`').skip(1).step_by(2).map(str::to_owned));
    let rows = page.lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2);
    let rows = rows.take_while(|line| line.starts_with('|')).map(|line| Vec::from_iter(line.split('|')));
    let row = |cells: Vec<&str>| {
        let module = names(cells[1]).remove(0);
        let common = COMMON.into_iter().take_while(|name| *name != module).map(str::to_owned);
        let used = common.chain(names(cells[3])).collect();
        (module, used)
    };
    rows.map(row).collect()
}

/// The modules that are in a cycle, or that use one that is.
fn in_cycles(mut table: Table) -> Vec<String> {
    while let Some((leaf, _)) = table.iter().find(|(_, used)| used.iter().all(|name| !table.contains_key(name))) {
        table.remove(&leaf.clone());
    }
    table.into_keys().collect()
}

/// The names at the crate's root that `source` refers to. It is the file of a module `depth` levels below the root.
fn imports(source: &str, depth: usize) -> BTreeSet<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code = Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let root = Regex::new(&format!(r"\b(crate::|(super::){{{depth}}})")).unwrap();
    let first_name = |path: &str| {
        path.trim_start().chars().take_while(|&c| c.is_alphanumeric() || "_*".contains(c)).collect::<String>()
    };
    let paths = root.find_iter(&code).flat_map(|found| branches(&code[found.end()..]));
    paths.map(first_name).filter(|name| !name.is_empty()).collect()
}

/// What follows a `::`. That is one path, or a list of them in braces.
fn branches(rest: &str) -> Vec<&str> {
    if !rest.starts_with('{') {
        return vec![rest];
    }
    let mut branches = Vec::new();
    let mut depth = 0;
    for (at, character) in rest.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => branches.push(&rest[at + 1..]),
            _ => {}
        }
    }
    branches
}

/// `path` is the file's, below `src/`.
fn violations(table: &Table, path: &str, source: &str) -> Vec<String> {
    let names = Vec::from_iter(path.trim_end_matches(".rs").trim_end_matches("/mod").split('/'));
    let module = names[0];
    let is_allowed = |name: &String| name == module || ROOT_ITEMS.contains(&&**name) || table[module].contains(name);
    let forbidden = imports(source, names.len()).into_iter().filter(|name| !is_allowed(name));
    forbidden.map(|name| format!("src/{path} uses {name}")).collect()
}

/// The paths below `src/` of the files that are not only for tests.
fn source_files(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder)).unwrap();
    let mut files = Vec::new();
    for entry in entries.map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match name.trim_end_matches(".rs") {
            stem if stem.ends_with("tests") => {}
            _ if entry.path().is_dir() => files.extend(source_files(&format!("{folder}{name}/"))),
            stem if stem != name => files.push(format!("{folder}{name}")),
            _ => {}
        }
    }
    files
}

#[test]
fn the_table_has_a_row_for_each_module_and_no_cycle() {
    let table = table(&read("docs/architecture.md"));
    let root = read("src/lib.rs");
    let declared = Regex::new(r"(?m)^(#\[cfg\(test\)\]\n)?(?:pub )?mod (\w+);").unwrap();
    let modules = declared.captures_iter(&root).filter(|found| found.get(1).is_none());
    let modules = BTreeSet::from_iter(modules.map(|found| found[2].to_owned()));
    assert_eq!(BTreeSet::from_iter(table.keys().cloned()), modules);
    assert_eq!(table.values().flatten().find(|name| !modules.contains(*name)), None);
    assert_eq!(in_cycles(table), [""; 0]);
}

#[test]
fn no_module_uses_more_than_the_table_allows() {
    let table = table(&read("docs/architecture.md"));
    let has_row = |path: &String| table.contains_key(path.split(['/', '.']).next().unwrap());
    let files = Vec::from_iter(source_files("").into_iter().filter(has_row));
    assert!(files.contains(&"worker/result/read.rs".into()));
    let found = Vec::from_iter(files.iter().flat_map(|path| violations(&table, path, &read(format!("src/{path}")))));
    assert!(found.is_empty(), "move the code, or change the table in docs/architecture.md:\n{}", found.join("\n"));
    let sees_a_spec = |path: &&String| path.starts_with("store/") && read(format!("src/{path}")).contains("JobSpec");
    assert_eq!(files.iter().find(sees_a_spec), None);
}

#[test]
fn an_import_against_the_table_is_found_however_it_is_written() {
    let table = table(&read("docs/architecture.md"));
    for (path, source) in [
        ("worker/map.rs", "use crate::api::JobSpec;"),
        ("worker/map.rs", "use crate::{\n    model::{Failure, Reason},\n    api::{self, JobSpec},\n};"),
        ("worker/map.rs", "fn run() { crate::api::to_json(&1); }"),
        ("worker/map.rs", "use super::super::api;"),
        ("worker/mod.rs", "use super::{api as resources};"),
        ("protocol.rs", "use super::api;"),
    ] {
        assert_eq!(violations(&table, path, source), [format!("src/{path} uses api")], "{source}");
    }
    assert_eq!(violations(&table, "worker/map.rs", "use crate::*;").len(), 1);
    let harmless =
        "// crate::api\nuse super::api;\nuse crate::{model::{api}};\n#[cfg(test)]\nmod tests {\nuse crate::api;";
    assert_eq!(violations(&table, "worker/map.rs", harmless), [""; 0]);
}

#[test]
fn a_cycle_in_the_table_is_found() {
    let page =
        "| `src/` | Job | May use |\n|-|-|-|\n| `a` | | `b` |\n| `b` | | `c`, `d` |\n| `c` | | `a` |\n| `d` | | |";
    assert_eq!(in_cycles(table(page)), ["a", "b", "c"]);
}
