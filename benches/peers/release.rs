//! The jobs of the other benchmarks, in turns with kmr 0.1.0.

use crate::{
    bench::{Bench, compare, sort_spec},
    cluster, data, local,
};

const SCRIPT: &str = r#""$REPOSITORY"/benches/peers/release"#;

/// The two are close, so it takes more rounds than usual to tell them apart.
const ROUNDS: usize = 7;
/// The local sort spends much of its time getting new pages, whose cost varies widely on a virtual machine.
const SORT_ROUNDS: usize = 21;

/// Runs the old release and this checkout, and checks that they wrote the same parts. They take turns at going first.
fn compare_releases(bench: &Bench, rounds: usize, mut run: impl FnMut(bool) -> f64) {
    let mut is_old_first = false;
    compare("0.1.0", rounds, || {
        is_old_first = !is_old_first;
        let [(first, expected), (second, found)] = [is_old_first, !is_old_first].map(|is_old| {
            let seconds = run(is_old);
            (seconds, bench.shell("cat out/part-* | sha256sum && rm -r out"))
        });
        assert_eq!(found, expected);
        if is_old_first { [first, second] } else { [second, first] }
    });
}

pub fn local(bench: &Bench) {
    bench.shell(&format!("{SCRIPT} build"));
    let jobs = [
        ("sort", data::gigabyte(bench), sort_spec(), SORT_ROUNDS),
        ("words", data::words(bench), local::words_spec(), ROUNDS),
        ("awk", data::words(bench), local::awk_spec(), ROUNDS),
    ];
    for (name, input, spec, rounds) in jobs {
        println!("{name}");
        compare_releases(bench, rounds, |is_old| {
            bench.run_with(if is_old { "release/image/kmr" } else { "$KMR" }, 2, input, spec.clone()).seconds
        });
    }
}

pub fn on_cluster(bench: &Bench) {
    bench.shell(&format!("{SCRIPT} build"));
    cluster::shell(bench, &format!("{SCRIPT} push"));
    let small = data::lines(bench, "hundred-lines", 100);
    for input in [small, data::gigabyte(bench)] {
        cluster::shell(bench, &format!("mc cp -q {input} test/bench/{input}"));
        println!("{input}");
        compare_releases(bench, ROUNDS, |is_old| {
            cluster::shell(bench, &format!("{SCRIPT} use {}", if is_old { "old" } else { "new" }));
            // An untimed job waits for the new operator to take the Lease.
            cluster::run(bench, small, sort_spec());
            cluster::run(bench, input, cluster::sort_spec_for(input))
        });
    }
}
