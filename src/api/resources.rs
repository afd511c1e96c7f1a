//! The requests and limits of a pod.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amount, Size};

const MIN_SLOT_MEMORY: u64 = 512 << 20;
const MAX_SLOTS: u64 = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What the pod is guaranteed, as for any container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Amount>,
    /// What the pod may not exceed, as for any container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Amount>,
}

impl Resources {
    pub fn for_a_worker() -> Self {
        Self::of("250m", "1Gi", "1Gi")
    }

    pub fn of(cpu: &str, memory: &str, memory_limit: &str) -> Self {
        let entry = |name: &str, amount: &str| (name.to_owned(), Amount(amount.to_owned()));
        Self {
            requests: [entry("cpu", cpu), entry("memory", memory)].into(),
            limits: [entry("memory", memory_limit)].into(),
        }
    }

    /// The memory a container may count on: its limit, else its request, else 1Gi.
    pub fn memory(&self) -> u64 {
        let stated = self.limits.get("memory").or_else(|| self.requests.get("memory"));
        stated.map_or(1 << 30, |amount| amount.value() as u64)
    }

    /// How many attempts that run no code of the user's a worker runs at once: one for each whole core.
    pub fn slots(&self) -> u32 {
        let cores = self.limits.get("cpu").or_else(|| self.requests.get("cpu")).map_or(0.0, Amount::value);
        (cores as u64).min(self.memory() / MIN_SLOT_MEMORY).clamp(1, MAX_SLOTS) as u32
    }

    /// These resources with [`Self::memory`] raised to `bytes`, and the request in proportion.
    pub fn with_memory(mut self, bytes: u64) -> Self {
        let before = self.memory();
        if bytes <= before {
            return self;
        }
        let amount = |bytes: u64| Amount(Size(bytes).to_string());
        let request = self.requests.get("memory").map_or(before, |request| request.value() as u64);
        let raised = u128::from(request) * u128::from(bytes) / u128::from(before.max(1));
        self.requests.insert("memory".into(), amount(raised as u64));
        self.limits.entry("memory".into()).and_modify(|limit| *limit = amount(bytes));
        self
    }

    /// Enough for the work of both `self` and `other`.
    pub fn covering(mut self, other: &Self) -> Self {
        fn raise(amounts: &mut BTreeMap<String, Amount>, name: &str, floor: &Amount) {
            let amount = amounts.entry(name.to_owned()).or_insert_with(|| floor.clone());
            if amount.value() < floor.value() {
                amount.clone_from(floor);
            }
        }
        other.requests.iter().for_each(|(name, amount)| raise(&mut self.requests, name, amount));
        other.limits.iter().for_each(|(name, amount)| raise(&mut self.limits, name, amount));
        for (name, request) in &self.requests {
            if self.limits.contains_key(name) {
                raise(&mut self.limits, name, request);
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raising_memory_keeps_the_request_in_proportion() {
        assert_eq!(Resources::of("1", "128Mi", "256Mi").with_memory(512 << 20), Resources::of("1", "256Mi", "512Mi"));
    }

    #[test]
    fn covering_takes_the_larger_of_each_amount() {
        let both = Resources::of("500m", "1Gi", "1Gi").covering(&Resources::of("2", "512Mi", "2Gi"));
        assert_eq!(both, Resources::of("2", "1Gi", "2Gi"));
    }

    #[test]
    fn a_worker_has_a_slot_for_each_whole_core_that_its_memory_allows() {
        let slots = |(cpu, memory)| Resources::of(cpu, memory, memory).slots();
        let asked = [("250m", "4Gi"), ("2000m", "1Gi"), ("2.9", "8Gi"), ("8", "1.9Gi"), ("4", "256Mi"), ("64", "1Ti")];
        assert_eq!(asked.map(slots), [1, 2, 2, 3, 1, 16]);
    }
}
