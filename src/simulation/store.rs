//! An object store in memory, behind a network that fails.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::faults::{Faults, Process, chance, up_to_millis};
use crate::store::{
    Backend, Depth, ErrorKind, Listing, Location, Object, Page, Patience, Result, Store, StoreError, UploadRef,
};

pub const OUTPUT: &str = "s3://bucket/out";
static TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("KMR_SEED").is_some());

pub struct World(Mutex<State>);

#[derive(Default)]
pub struct State {
    pub faults: Faults,
    fencing: bool,
    began: Option<Instant>,
    /// Each object's bytes, and the attempt that uploaded it.
    pub objects: BTreeMap<Location, (Bytes, String)>,
    pub uploads: BTreeMap<String, Pending>,
    uploads_begun: u64,
    pub story: DefaultHasher,
    pub findings: super::check::Findings,
}

pub struct Pending {
    pub target: Location,
    owner: String,
    pub content: Option<Bytes>,
}

impl World {
    pub fn new(faults: Faults, fencing: bool) -> Self {
        Self(Mutex::new(State { faults, fencing, ..State::default() }))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn faults(&self) -> Faults {
        self.state().faults
    }

    /// The quota stays: a job must finish within it.
    pub fn calm_down(&self) {
        let faults = &mut self.state().faults;
        *faults = Faults { quota: faults.quota, ..Faults::default() };
    }

    pub fn populate(&self, inputs: usize, old_output: bool) {
        let old =
            ["out/_SUCCESS", "out/part-00000", "out/part-00009"].map(String::from).into_iter().filter(|_| old_output);
        for key in (0..inputs).map(|number| format!("in/{number}")).chain(old) {
            self.state().objects.insert(format!("s3://bucket/{key}").parse().unwrap(), ("old".into(), String::new()));
        }
    }

    pub fn note(&self, what: std::fmt::Arguments) {
        let mut state = self.state();
        let time = state.began.get_or_insert_with(Instant::now).elapsed();
        (time, what.as_str()).hash(&mut state.story);
        if *TRACING {
            println!("{time:>10.3?} {what}");
        }
    }

    pub fn verdict(&self) -> std::result::Result<String, String> {
        let state = self.state();
        state.findings.broken_rule.clone().map_or(Ok(format!("{:x}", state.story.finish())), Err)
    }

    pub fn store_for(self: &Arc<Self>, process: &Arc<Process>, patience: Patience) -> Store {
        Store::over(Arc::new(Connection { world: self.clone(), process: process.clone() }), patience)
    }
}

struct Connection {
    world: Arc<World>,
    process: Arc<Process>,
}

fn done<T>(_replaced: T) -> Result<()> {
    Ok(())
}

fn error<T>(kind: ErrorKind) -> Result<T> {
    Err(StoreError::new(kind, format!("{kind:?}")))
}

impl Connection {
    /// A request that has left takes effect whatever becomes of its sender.
    ///
    /// Only one that can be fenced may land long after it has failed. For the others, that is the timing assumption.
    async fn call<T: Send + 'static>(
        &self,
        verb: &'static str,
        at: &Location,
        effect: impl FnOnce(&mut State, Location) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let faults = self.world.faults();
        let world = self.world.clone();
        let at = at.clone();
        let process = self.process.clone();
        let is_late = ["create", "put part", "complete"].contains(&verb) && chance(faults.late_write);
        let request = (!chance(faults.store_error)).then(|| {
            tokio::spawn(async move {
                sleep(up_to_millis(if is_late { 20_000 } else { 50 })).await;
                let outcome = effect(&mut world.state(), at.clone());
                world.note(format_args!("{}: {verb} {at} {:?}", process.name, outcome.as_ref().err().map(|e| e.kind)));
                if ["put", "delete", "complete"].contains(&verb) {
                    world.state().check_output();
                }
                outcome
            })
        });
        if chance(faults.crash) {
            self.world.note(format_args!("{} crashes", self.process.name));
            self.process.kill();
        } else if chance(faults.freeze) {
            self.world.note(format_args!("{} freezes", self.process.name));
            self.world.state().findings.had_zombie = true;
            self.process.freeze();
        }
        match request.filter(|_| !is_late) {
            Some(request) => request.await.unwrap().and_then(|reply| match chance(faults.lost_reply) {
                true => error(ErrorKind::Unavailable),
                false => Ok(reply),
            }),
            None => {
                tokio::task::yield_now().await;
                error(ErrorKind::Unavailable)
            }
        }
    }
}

impl State {
    fn object(&self, at: &Location) -> Result<Object> {
        let Some((bytes, _)) = self.objects.get(at) else { return error(ErrorKind::NotFound) };
        Ok(Object { location: at.clone(), size: bytes.len() as u64, version: "1".into() })
    }

    pub fn below<'a>(&'a self, folder: &'a Location) -> impl Iterator<Item = &'a Location> {
        self.objects.range(folder.join("!")..).map(|(at, _)| at).take_while(|at| at.is_within(folder))
    }
}

#[async_trait]
impl Backend for Connection {
    async fn get(&self, at: &Location, _: u64) -> Result<Bytes> {
        self.call("get", at, |state, at| state.object(&at).map(|_| state.objects[&at].0.clone())).await
    }

    async fn read(&self, at: &Location, range: Range<u64>, _: Option<&str>) -> Result<Bytes> {
        Ok(self.get(at, 0).await?.slice(range.start as usize..range.end as usize))
    }

    async fn head(&self, at: &Location) -> Result<Object> {
        self.call("head", at, |state, at| state.object(&at)).await
    }

    async fn put(&self, at: &Location, bytes: Bytes) -> Result<()> {
        self.call("put", at, |state, at| done(state.objects.insert(at, (bytes, String::new())))).await
    }

    async fn create(&self, at: &Location, bytes: Bytes) -> Result<()> {
        self.call("create", at, |state, at| {
            if state.objects.contains_key(&at) && (state.fencing || at.parent().name() != "journal") {
                return error(ErrorKind::AlreadyExists);
            }
            state.objects.insert(at, (bytes, String::new()));
            Ok(())
        })
        .await
    }

    async fn list(&self, folder: &Location, depth: Depth, _: Option<&str>) -> Result<Page> {
        self.call("list", folder, move |state, folder| {
            let mut objects = Vec::new();
            let mut folders = BTreeSet::new();
            for at in state.below(&folder) {
                match at.below(&folder).unwrap().split_once('/').filter(|_| depth == Depth::Shallow) {
                    Some((name, _)) => drop(folders.insert(folder.join(name))),
                    None => objects.push(state.object(at)?),
                }
            }
            let exists = !objects.is_empty() || !folders.is_empty();
            let listing = Listing { exists, objects, folders: Vec::from_iter(folders), links: Vec::new() };
            Ok(Page { listing, next: None })
        })
        .await
    }

    /// One at a time, since a bulk delete is not atomic.
    async fn delete(&self, objects: &[Location]) -> Result<()> {
        let each = objects.iter().map(|at| self.call("delete", at, |state, at| done(state.objects.remove(&at))));
        futures::future::join_all(each.collect::<Vec<_>>()).await.into_iter().collect()
    }

    async fn begin_upload(&self, target: &Location, owner: &str, _: &Location) -> Result<String> {
        let owner = owner.to_owned();
        self.call("begin", target, |state, target| {
            state.uploads_begun += 1;
            let id = state.uploads_begun.to_string();
            state.uploads.insert(id.clone(), Pending { target, owner, content: None });
            Ok(id)
        })
        .await
    }

    async fn put_part(&self, upload: UploadRef<'_>, _: usize, _: u64, bytes: Bytes) -> Result<String> {
        let id = upload.id.to_owned();
        self.call("put part", upload.target, move |state, _| {
            let Some(pending) = state.uploads.get_mut(&id) else { return error(ErrorKind::NotFound) };
            pending.content = Some(bytes);
            Ok("receipt".into())
        })
        .await
    }

    async fn complete_upload(&self, upload: UploadRef<'_>, _: &[String], _: &str) -> Result<()> {
        let id = upload.id.to_owned();
        self.call("complete", upload.target, move |state, _| {
            let Some(Pending { target, owner, content }) = state.uploads.remove(&id) else {
                return error(ErrorKind::NotFound);
            };
            state.objects.insert(target, (content.unwrap(), owner));
            Ok(())
        })
        .await
    }

    async fn abort_upload(&self, upload: UploadRef<'_>) -> Result<()> {
        let id = upload.id.to_owned();
        self.call("abort", upload.target, move |state, _| done(state.uploads.remove(&id))).await
    }

    async fn is_published(&self, upload: UploadRef<'_>, owner: &str, _: u64) -> Result<bool> {
        let owner = owner.to_owned();
        self.call("head", upload.target, move |state, at| state.object(&at).map(|_| state.objects[&at].1 == owner))
            .await
    }

    async fn pending_uploads(&self, target: &Location) -> Result<Option<Vec<String>>> {
        self.call("list uploads", target, |state, target| {
            let ids = state.uploads.iter().filter(|(_, pending)| pending.target == target).map(|(id, _)| id.clone());
            Ok(Some(ids.collect()))
        })
        .await
    }
}
