//! The shipped examples, with a folder for each bucket.

use std::{fs, path::Path, process::Command};

use super::{
    answers::{self, Case, PageRank},
    sorted_lines, text,
};
use crate::folder::{Folder, Outcome};

fn example(folder: &Folder, name: &str) -> Command {
    let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("manifests/examples/{name}.yaml"));
    let mut command = folder.write("job.yaml", fs::read_to_string(shipped).unwrap().replace("s3://", "")).kmr();
    command.args(["run", "job.yaml"]);
    command
}

fn write_input(folder: &Folder, case: &Case) {
    for (name, content) in &case.files {
        folder.write(name, content);
    }
}

#[test]
fn top_words_are_the_most_frequent_in_order() {
    let folder = Folder::new();
    for (top, options) in [(10, &[][..]), (100, &["--set", "top=100"])] {
        let case = answers::top_words(top);
        write_input(&folder, &case);
        example(&folder, "top-words").args(options).succeeds();
        let (output, lines) = &case.outputs[0];
        assert_eq!(Vec::from_iter(text(&folder, output).lines()), *lines);
    }
}

#[test]
fn revenue_is_joined_and_summed_unless_too_many_orders_have_no_customer() {
    let folder = Folder::new();
    let good = answers::revenue(10);
    write_input(&folder, &good);
    example(&folder, "revenue").succeeds();
    write_input(&folder, &answers::revenue(11));
    example(&folder, "revenue").fails_with(&["Join/OrdersWithoutCustomer is 11", "Inputs/orders is 1000"]);
    for (output, lines) in &good.outputs {
        assert_eq!(sorted_lines(&folder, output), *lines);
    }
}

#[test]
fn pagerank_stops_in_the_round_in_which_it_converges() {
    let folder = Folder::new();
    for (tolerance, options) in [(0.001, &[][..]), (0.1, &["--set", "tolerance=0.1"])] {
        let answer = PageRank::new(tolerance);
        assert!(answer.rounds > 2);
        example(folder.write("web/links/0.tsv", &answer.links), "pagerank").args(options).succeeds();
        answer.assert_is(&text(&folder, "results/pagerank"));
    }
}
