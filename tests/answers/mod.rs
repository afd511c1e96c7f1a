//! Inputs for the examples with stages, and their answers, worked out without kmr. The local tests and the cluster
//! tests share them.

use std::collections::BTreeMap;

/// An example's input files, each by its bucket and key, and the lines that each output folder should hold.
pub struct Case {
    pub files: Vec<(&'static str, String)>,
    pub outputs: Vec<(&'static str, Vec<String>)>,
}

pub fn top_words(top: usize) -> Case {
    let mut random = fastrand::Rng::with_seed(1);
    let mut book = || String::from_iter((0..2000).map(|_| format!("w{} w{}\n", random.u8(..30), random.u8(..))));
    let books = [book(), book()];
    let mut counts = BTreeMap::<&str, u32>::new();
    for word in books.iter().flat_map(|book| book.split_whitespace()) {
        *counts.entry(word).or_default() += 1;
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_by_key(|&(word, count)| (std::cmp::Reverse(count), word));
    let lines = ranked[..top].iter().map(|(word, count)| format!("{word}\t{count}")).collect();
    Case {
        files: ["books/a.txt", "books/b.txt"].into_iter().zip(books).collect(),
        outputs: vec![("results/top-words", lines)],
    }
}

/// 1,000 orders, of which the first `strays` name no known customer. Each output's lines are sorted.
pub fn revenue(strays: usize) -> Case {
    let mut random = fastrand::Rng::with_seed(2);
    let countries = ["Côte d'Ivoire", "France", "New Zealand", "Peru"];
    let customers = Vec::from_iter((0..100).map(|_| countries[random.usize(..countries.len())]));
    let mut orders = String::new();
    let mut joined = Vec::new();
    let mut totals = BTreeMap::<&str, u64>::new();
    for order in 0..1000 {
        let customer = random.usize(..customers.len());
        let cents = random.u64(..10_000_000_000);
        if order < strays {
            orders += &format!("{order}\t00{customer}\t{cents}\n");
        } else {
            orders += &format!("{order}\t{customer}\t{cents}\n");
            joined.push(format!("{order}\t{}\t{cents}", customers[customer]));
            *totals.entry(customers[customer]).or_default() += cents;
        }
    }
    joined.sort();
    let customers = customers.iter().enumerate().map(|(customer, country)| format!("{customer}\t{country}\n"));
    let totals = totals.iter().map(|(country, cents)| format!("{country}\t{cents}"));
    Case {
        files: vec![("exports/customers.tsv", customers.collect()), ("exports/orders/2026-01-31/0.tsv", orders)],
        outputs: vec![("results/orders/2026-01-31", joined), ("results/revenue/2026-01-31", totals.collect())],
    }
}

pub struct PageRank {
    pub links: String,
    pub rounds: usize,
    ranks: Vec<f64>,
}

impl PageRank {
    /// A graph with popular pages, and with pages that have no links of their own.
    pub fn new(tolerance: f64) -> Self {
        const PAGES: usize = 60;
        let mut random = fastrand::Rng::with_seed(3);
        let mut links = Vec::from_iter((0..PAGES).map(|target| (target % 50, target)));
        links.extend((0..200).map(|_| (random.usize(..50), random.usize(..PAGES).min(random.usize(..PAGES)))));
        let mut ranks = vec![1.0_f64; PAGES];
        let mut rounds = 0;
        let mut is_moving = true;
        while is_moving {
            let mut next = vec![0.15; PAGES];
            for &(page, target) in &links {
                next[target] += 0.85 * ranks[page] / links.iter().filter(|link| link.0 == page).count() as f64;
            }
            is_moving = ranks.iter().zip(&next).any(|(old, new)| (old - new).abs() > tolerance);
            ranks = next;
            rounds += 1;
        }
        let links = links.iter().map(|(page, target)| format!("page {page}\tpage {target}\n")).collect();
        Self { links, rounds, ranks }
    }

    /// Checks that `output` has each page once, with its rank, and the highest first.
    #[track_caller]
    pub fn assert_is(&self, output: &str) {
        let lines = output.lines().map(|line| line.strip_prefix("page ").unwrap().split_once('\t').unwrap());
        let mut found: Vec<(usize, f64)> =
            lines.map(|(page, rank)| (page.parse().unwrap(), rank.parse().unwrap())).collect();
        assert!(found.is_sorted_by(|a, b| a.1 >= b.1), "{output}");
        found.sort_by_key(|&(page, _)| page);
        assert!(found.iter().map(|&(page, _)| page).eq(0..self.ranks.len()), "{output}");
        for (page, rank) in found {
            assert!((rank - self.ranks[page]).abs() < 1e-9, "page {page} has {rank}, and not {}", self.ranks[page]);
        }
    }
}
