//! A user's own Rust steps, in a program that is otherwise kmr.

use std::{
    collections::BTreeMap,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::OnceLock,
};

use super::attempt::Attempt;
use crate::{
    engine::{
        Sink, Source, Step,
        steps::{Mapper, Reducer, TaskContext, run_mapper, run_reducer},
    },
    model::{Failure, Reason},
};

type Runner = Box<dyn Fn(&mut dyn Source, &mut dyn Sink, &dyn TaskContext) -> io::Result<()> + Send + Sync>;

static STEPS: OnceLock<Steps> = OnceLock::new();

/// The steps that a job can name in `native`.
#[derive(Default)]
#[must_use = "call main to run the program"]
pub struct Steps(BTreeMap<(&'static str, String), Runner>);

impl Steps {
    /// Starts with none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step for `map`.
    pub fn mapper<M: Mapper>(mut self, name: &str, make: impl Fn() -> M + Send + Sync + 'static) -> Self {
        self.0.insert(
            ("mapper", name.into()),
            Box::new(move |input, sink, context| run_mapper(make(), input, sink, context)),
        );
        self
    }

    /// Adds a step for `combine` and `reduce`.
    pub fn reducer<R: Reducer>(mut self, name: &str, make: impl Fn() -> R + Send + Sync + 'static) -> Self {
        self.0.insert(
            ("reducer", name.into()),
            Box::new(move |input, sink, context| run_reducer(make(), input, sink, context)),
        );
        self
    }

    pub(crate) fn install(self) {
        STEPS.get_or_init(|| self);
    }
}

/// `kind` is `mapper` or `reducer`.
pub fn step<'a>(attempt: &'a Attempt, kind: &'static str, name: &'a str) -> io::Result<Box<dyn Step + 'a>> {
    static NONE: Steps = Steps(BTreeMap::new());
    let known = &STEPS.get().unwrap_or(&NONE).0;
    let Some(runner) = known.get(&(kind, name.to_owned())) else {
        let names: Vec<_> = known.keys().filter(|key| key.0 == kind).map(|key| key.1.as_str()).collect();
        let advice = match names.is_empty() {
            true => "run the job with your own build of kmr".into(),
            false => format!("choose one of {}", names.join(", ")),
        };
        return Err(Failure::new(Reason::InvalidSpec, format!("there is no native {kind} {name:?}; {advice}")).into());
    };
    Ok(Box::new(move |input: &mut dyn Source, output: &mut dyn Sink| {
        catch_unwind(AssertUnwindSafe(|| runner(input, output, attempt))).unwrap_or_else(|panic| {
            let why = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            let message = format!("the {kind} {name} panicked: {}", why.unwrap_or_default());
            Err(Failure::new(Reason::ProgramFailed, message).into())
        })
    }))
}

impl TaskContext for Attempt<'_> {
    fn count(&self, group: &str, name: &str, amount: i64) -> io::Result<()> {
        self.live.activity.note().and(Ok(self.live.count(group, name, amount)?))
    }

    fn property(&self, name: &str) -> Option<&str> {
        self.stage.properties.get(name).map(String::as_str)
    }

    fn working_dir(&self) -> PathBuf {
        Attempt::working_dir(self)
    }
}
