//! Sorts 1 GB with `kmr run` and with GNU sort, in turns, and prints the ratio of their median times.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

const LINES: usize = 10_000_000;
const LINE: usize = 100;
const ROUNDS: usize = 5;
const JOB: &str = "
apiVersion: kmr.dev/v1
kind: MapReduceJob
metadata: {name: sort}
spec:
  input: {paths: [input]}
  output: {path: sorted}
  map: {builtin: identity}
  shuffle: {partitioner: TotalOrder}
  reduce: {builtin: identity}
";

fn main() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    generate(&folder.join("input"))?;
    fs::write(folder.join("job.yaml"), JOB)?;

    let (mut peer, mut ours) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        peer.push(time(folder, "sort", &["--parallel=2", "-S", "2G", "-o", "expected", "input"])?);
        ours.push(time(folder, env!("CARGO_BIN_EXE_kmr"), &["run", "--workers", "2", "job.yaml"])?);
        time(folder, "sh", &["-c", "cat sorted/part-* | cmp - expected && rm -r sorted expected"])?;
        println!("round {round}: sort {:.2} s, kmr {:.2} s, same bytes", peer[round - 1], ours[round - 1]);
    }
    let (peer, ours) = (median(peer), median(ours));
    println!("median: sort {peer:.2} s, kmr {ours:.2} s; kmr is {:.2} times as fast", peer / ours);
    Ok(())
}

/// Random printable characters, which do not compress.
fn generate(path: &Path) -> io::Result<()> {
    let (mut file, mut random) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    let mut line = [b'\n'; LINE];
    for _ in 0..LINES {
        line[..LINE - 1].fill_with(|| random.u8(b' '..=b'~'));
        file.write_all(&line)?;
    }
    file.flush()
}

fn time(folder: &Path, program: &str, arguments: &[&str]) -> io::Result<f64> {
    // Neither side should pay for writing out what the other left in the page cache.
    Command::new("sync").status()?;
    let began = Instant::now();
    let output = Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .env("LC_ALL", "C")
        .stdout(Stdio::inherit())
        .output()?;
    assert!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(began.elapsed().as_secs_f64())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
