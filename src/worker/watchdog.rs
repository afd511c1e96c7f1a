//! Ends a local run's programs if kmr itself is killed. In a pod, the end of the container does that.
//!
//! A small shell reads the list of live process groups from a pipe, and kills them when the pipe closes.

use std::{
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{LazyLock, Mutex, PoisonError},
};

use rustix::process::Pid;

const SCRIPT: &str = r#"
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done"#;

static WATCHDOG: LazyLock<Mutex<Watchdog>> = LazyLock::new(|| {
    let shell = start().inspect_err(|error| tracing::warn!(%error, "programs will go on if kmr is killed"));
    Mutex::new(Watchdog { shell: shell.ok(), groups: Vec::new() })
});

struct Watchdog {
    shell: Option<Child>,
    groups: Vec<Pid>,
}

fn start() -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    // The shell has a process group of its own, so that it outlives a signal to kmr's group.
    shell.args(["-c", SCRIPT]).env_clear().current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

fn update(change: impl FnOnce(&mut Vec<Pid>)) {
    let Watchdog { shell, groups } = &mut *WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner);
    change(groups);
    let line: String = groups.iter().map(|group| format!("{} ", group.as_raw_nonzero())).chain(["\n".into()]).collect();
    if let Some(pipe) = shell.as_mut().and_then(|shell| shell.stdin.as_mut()) {
        // A failure is ignored, since the job can run without the shell.
        _ = pipe.write_all(line.as_bytes());
    }
}

/// A program's process group is watched until this is dropped.
pub struct Watch(Option<Pid>);

impl Watch {
    /// Call it before the program starts, so that the shell is already there.
    pub fn prepare() -> Self {
        LazyLock::force(&WATCHDOG);
        Self(None)
    }

    pub fn begin(&mut self, group: Pid) {
        self.0 = Some(group);
        update(|groups| groups.push(group));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        update(|groups| groups.retain(|&group| Some(group) != self.0));
    }
}
