//! Picks the tasks that a second attempt would probably finish sooner.

use super::{Scheduler, attempts::Attempt};
use crate::model::{Millis, TaskKind};

/// Roughly what it costs to get a fresh attempt going.
const HEAD_START: Millis = 10_000;

impl Scheduler {
    pub(super) fn pick_stragglers(&mut self, now: Millis) {
        let kind = self.due();
        let stage = self.stage(kind);
        if !self.policy.stage(kind).speculative || stage.succeeded == 0 || !stage.queue.is_empty() {
            return;
        }
        let under_way = self.attempts(kind).filter(|attempt| attempt.speculative).count() + stage.stragglers.len();
        let allowed = (stage.running / 10).max(2).saturating_sub(under_way);
        let lagging = self.attempts(kind).filter(|attempt| {
            let task = stage.task(attempt.id.task);
            task.is_open() && !task.speculated && self.lags(attempt, now)
        });
        let picked: Vec<_> = lagging.take(allowed).map(|attempt| attempt.id.task).collect();
        for id in picked {
            let stage = self.stage_mut(kind);
            stage.task_mut(id).speculated = true;
            stage.stragglers.push(id.index);
        }
    }

    fn lags(&self, attempt: &Attempt, now: Millis) -> bool {
        let id = attempt.id.task;
        let stage = self.stage(id.kind);
        // A reducer is not slow while it waits for maps.
        let earliest = self.maps_done_at.filter(|_| id.kind == TaskKind::Reduce).unwrap_or(0);
        let since = |time: Millis| now.saturating_sub(time.max(earliest)) as f64;

        let mean_weight = stage.weight_done as f64 / stage.succeeded as f64;
        let size = (stage.task(id).weight as f64 / mean_weight.max(1.0)).max(1.0);
        let usual = size * stage.time_spent as f64 / stage.succeeded as f64;
        let progress = f64::from(attempt.heartbeat.progress).clamp(0.1, 1.0);
        let elapsed = since(attempt.started);
        let head_start = HEAD_START as f64;
        let is_slow = elapsed > head_start && elapsed * (1.0 - progress) / progress > usual + head_start;
        // A program that has swallowed its input looks finished, however long it then takes.
        is_slow || since(attempt.advanced_at) > 2.0 * usual + head_start
    }
}
