//! Seeded inputs.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
};

use fastrand::Rng;

use crate::bench::Bench;

/// Returns `name`, once that file exists.
fn once<'a>(bench: &Bench, name: &'a str, fill: impl FnOnce(&mut dyn Write, &mut Rng)) -> &'a str {
    let path = bench.folder.join(name);
    let partial = bench.folder.join("partial");
    if !path.exists() {
        let mut file = BufWriter::with_capacity(1 << 20, File::create(&partial).unwrap());
        fill(&mut file, &mut Rng::with_seed(1));
        file.flush().unwrap();
        fs::rename(partial, path).unwrap();
    }
    name
}

/// Lines of 100 bytes. They are random and printable, and so do not compress.
pub fn lines<'a>(bench: &Bench, name: &'a str, count: usize) -> &'a str {
    once(bench, name, |file, random| {
        let mut line = [b'\n'; 100];
        for _ in 0..count {
            random.fill(&mut line[..99]);
            line[..99].iter_mut().for_each(|byte| *byte = b' ' + (u16::from(*byte) * 95 / 256) as u8);
            file.write_all(&line).unwrap();
        }
    })
}

pub fn gigabyte(bench: &Bench) -> &'static str {
    lines(bench, "gigabyte", 10_000_000)
}

/// 40 million words, ten to a line, drawn from 200,000 by Zipf's law.
pub fn words(bench: &Bench) -> &'static str {
    once(bench, "words", |file, random| {
        let word = |_| (0..random.usize(2..=10)).map(|_| random.lowercase()).collect::<String>();
        let vocabulary: Vec<_> = (0..200_000).map(word).collect();
        let weights = (1..=vocabulary.len()).scan(0.0, |sum, rank| {
            *sum += 1.0 / rank as f64;
            Some(*sum)
        });
        let cumulative: Vec<f64> = weights.collect();
        for number in 1..=40_000_000 {
            let point = random.f64() * cumulative[cumulative.len() - 1];
            file.write_all(vocabulary[cumulative.partition_point(|&sum| sum < point)].as_bytes()).unwrap();
            file.write_all(if number % 10 == 0 { b"\n" } else { b" " }).unwrap();
        }
    })
}

/// 5 million links between 500,000 pages. Pages with low numbers get the most.
pub fn links(bench: &Bench) -> &'static str {
    const PAGES: u32 = 500_000;
    once(bench, "links", |file, random| {
        for _ in 0..5_000_000 {
            let target = (random.f64().powi(3) * f64::from(PAGES)) as u32;
            writeln!(file, "{}\t{target}", random.u32(..PAGES)).unwrap();
        }
    })
}

pub fn one_key(bench: &Bench) -> &'static str {
    once(bench, "one-key", |file, _| (0..50_000_000).for_each(|value| writeln!(file, "key\t{value}").unwrap()))
}
