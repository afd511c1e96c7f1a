//! The nodes that a job has used, and which of them its new pods avoid.

use std::collections::{BTreeMap, BTreeSet};

const FAILURES_TO_AVOID_A_NODE: u32 = 3;

#[derive(Debug, Default)]
pub struct Nodes {
    failures: BTreeMap<String, u32>,
    unavoidable: BTreeSet<String>,
}

impl Nodes {
    pub fn note(&mut self, node: &str) {
        self.failures.entry(node.to_owned()).or_default();
    }

    /// Pods avoid a node by its host name label, which on some clusters is not its name.
    pub fn note_unavoidable(&mut self, node: &str) {
        self.unavoidable.insert(node.to_owned());
    }

    pub fn blame(&mut self, node: &str) {
        *self.failures.entry(node.to_owned()).or_default() += 1;
    }

    /// When a third of the nodes look bad, it is more likely the job.
    pub fn avoided(&self) -> Vec<String> {
        let bad = self.failures.iter().filter(|(_, failures)| **failures >= FAILURES_TO_AVOID_A_NODE);
        let bad: Vec<_> = bad.map(|(node, _)| node).collect();
        if bad.len() * 3 >= self.failures.len() {
            return Vec::new();
        }
        bad.into_iter().filter(|node| !self.unavoidable.contains(*node)).cloned().collect()
    }
}
