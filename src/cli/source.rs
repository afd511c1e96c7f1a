//! A manifest that a command was given, in a file or on standard input.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;

use crate::{
    api::{
        JobSpec,
        manifest::{Manifest, below_home, documents, expand_home, home},
    },
    plan::Places,
    store::glob,
};

/// This is far more than Kubernetes would accept.
const MAX_MANIFEST: u64 = 64 << 20;

pub struct Source {
    pub documents: Vec<Value>,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// `None` for standard input.
    file: Option<PathBuf>,
}

impl Source {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let path = &expand_home(path)?;
        let file = Some(path.to_owned()).filter(|path| path != Path::new("-"));
        let unreadable = || format!("cannot read {}", path.display());
        let content: Box<dyn Read> = match &file {
            Some(file) => Box::new(fs::File::open(file).with_context(unreadable)?),
            None => Box::new(io::stdin()),
        };
        let mut bytes = Vec::new();
        content.take(MAX_MANIFEST + 1).read_to_end(&mut bytes).with_context(unreadable)?;
        ensure!(bytes.len() as u64 <= MAX_MANIFEST, "{} is over 64Mi; name large files by url", path.display());
        let source = Self { documents: Vec::new(), folder: std::path::absolute(path)?.with_file_name(""), file };
        Ok(Self { documents: documents(&bytes).map_err(|why| source.unusable(why))?, ..source })
    }

    pub fn unusable(&self, why: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("cannot use {}: {why}", self.file.as_deref().unwrap_or(Path::new("standard input")).display())
    }

    pub fn jobs(&self) -> anyhow::Result<Vec<Manifest>> {
        Manifest::all_in(&self.documents).map_err(|why| self.unusable(why))
    }

    /// The manifest's jobs with absolute paths, for a run on this machine.
    pub fn local_jobs(&self) -> anyhow::Result<Vec<Manifest>> {
        let mut jobs = self.jobs()?;
        let file = self.file.as_ref().and_then(|file| file.canonicalize().ok());
        for Manifest { spec, .. } in &mut jobs {
            anchor(spec, &self.folder)?;
            let output = Places::of(spec)?.output;
            let holds_it = file.as_ref().is_some_and(|file| output.local_path().as_deref() == file.parent());
            ensure!(!holds_it, "the output {output} is the folder that holds the manifest; name a folder of its own");
        }
        Ok(jobs)
    }
}

/// Makes relative paths start at `folder`, and those with `~` at the home folder.
pub fn anchor(spec: &mut JobSpec, folder: &Path) -> anyhow::Result<()> {
    let folder = folder.canonicalize()?;
    let anchor = |path: &mut String, spell: fn(&str) -> String| {
        if path.contains("://") || path.starts_with('/') || path.starts_with("file:/") {
            return Ok(());
        }
        let (mut base, mut rest) = match below_home(path) {
            Some(rest) => (home()?, rest),
            None => (folder.clone(), path.as_str()),
        };
        while let Some(below) = rest.strip_prefix("../") {
            base.pop();
            rest = below;
        }
        *path = format!("{}/{rest}", spell(base.to_str().context("the folder's name is not UTF-8; rename it")?));
        anyhow::Ok(())
    };
    spec.all_inputs_mut().flat_map(|input| &mut input.paths).try_for_each(|path| anchor(path, glob::escape))?;
    let staging = spec.storage.iter_mut().flat_map(|storage| &mut storage.staging);
    let urls = spec.files.iter_mut().flat_map(|file| &mut file.url);
    staging.chain(urls).chain([&mut spec.output.path]).try_for_each(|path| anchor(path, str::to_owned))
}
