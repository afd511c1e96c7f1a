//! What the commands tell a person. It all goes to stderr, and leaves stdout for data.

use std::{
    cell::Cell,
    io::Write,
    time::{Duration, Instant},
};

use crate::{
    model::{Counters, Failure},
    scheduler::Progress,
    store::output::Success,
};

/// Programs, object names and counters must not be able to drive the terminal.
pub fn say(text: &str) {
    let safe: String =
        text.chars().map(|c| if c.is_control() && !"\n\t".contains(c) { '\u{fffd}' } else { c }).collect();
    _ = writeln!(std::io::stderr(), "{safe}");
}

pub fn error(error: &anyhow::Error) {
    let Some(failure) = error.downcast_ref::<Failure>() else { return say(&format!("error: {error:#}")) };
    say(&format!("error: {failure}"));
    if let Some(input) = &failure.input {
        say(&format!("input: {input}"));
    }
    if let Some(stderr) = &failure.stderr {
        say("the end of its stderr:");
        stderr.lines().for_each(|line| say(&format!("  {line}")));
    }
}

/// Shows progress once a second at most.
pub fn progress() -> impl Fn(&Progress) {
    let shown = Cell::new((Instant::now(), 0));
    move |progress| {
        let (at, percent) = shown.get();
        if let (Some(maps), Some(reduces)) = (progress.maps, progress.reduces)
            && progress.percent != percent
            && at.elapsed() >= Duration::from_secs(1)
        {
            say(&format!("{:>3}%  maps {}/{}  reduces {}/{}", progress.percent, maps.0, maps.1, reduces.0, reduces.1));
            shown.set((Instant::now(), progress.percent));
        }
    }
}

pub fn success(success: &Success, output: &str) {
    counters(&success.counters);
    for skipped in &success.skipped {
        say(&format!(
            "warning: task {} failed, and the output lacks its share of: {}",
            skipped.task,
            skipped.inputs.join(" ")
        ));
    }
    let (files, bytes) = (success.files.len(), success.files.iter().map(|file| file.size).sum::<u64>());
    say(&format!("Succeeded: {files} file{}, {bytes} bytes, in {output}", if files == 1 { "" } else { "s" }));
}

fn counters(counters: &Counters) {
    let mut current = None;
    for (group, name, value) in counters.iter() {
        if current.replace(group) != Some(group) {
            say(group);
        }
        say(&format!("  {name}={value}"));
    }
}
