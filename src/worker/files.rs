//! The job's files. A process fetches them once, and each working directory links to them.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Component, Path, PathBuf},
};

use super::{Site, live::Live};
use crate::{
    model::{Failure, Reason},
    store::staging::StagedFile,
};

pub fn link_into(working_dir: &Path, site: &Site, live: &Live) -> io::Result<()> {
    let cache = live.wait(site.files.get_or_try_init(|| fetch_all(site, live)))?;
    site.job.files.iter().try_for_each(|file| symlink(cache.join(&file.name), working_dir.join(&file.name)))
}

async fn fetch_all(site: &Site, live: &Live) -> io::Result<PathBuf> {
    let cache = tempfile::Builder::new().prefix("files.").tempdir_in(&site.scratch)?;
    for StagedFile { name, extract, chunks } in &site.job.files {
        let mut download = tempfile::NamedTempFile::new_in(&site.scratch)?;
        for digest in chunks {
            download.write_all(&site.staging.get_chunk(digest).await?)?;
            live.pulse.beat()?;
        }
        let path = cache.path().join(name);
        if *extract {
            unpack(download.reopen()?, &path).map_err(|error| match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => error,
                _ => Failure::new(Reason::BadInput, format!("cannot unpack {name}: {error}; {ADVICE}")).into(),
            })?;
        } else {
            // Any file may be a program, and no attempt may spoil it for the next.
            download.persist(&path)?.set_permissions(Permissions::from_mode(0o555))?;
        }
    }
    Ok(cache.keep())
}

const ADVICE: &str = "it must be a zip, tar or gzipped tar archive whose entries stay inside it";

/// A file's name need not say what it is, since the name is also the folder's.
fn unpack(archive: File, into: &Path) -> io::Result<()> {
    fs::create_dir(into)?;
    let mut archive = BufReader::new(archive);
    match archive.fill_buf()? {
        [b'P', b'K', 3 | 5, 4 | 6, ..] => Ok(zip::ZipArchive::new(archive)?.extract(into)?),
        [0x1F, 0x8B, ..] => unpack_tar(flate2::bufread::MultiGzDecoder::new(archive), into),
        _ => unpack_tar(archive, into),
    }
}

fn unpack_tar(archive: impl io::Read, into: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if entry.header().entry_type().is_dir() && path.components().all(|part| part != Component::ParentDir) {
            // Its own mode could make it read-only before its files arrive.
            entry.unpack_in(into)?;
            let folder = into.join(path.strip_prefix("/").unwrap_or(&path));
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        } else if !entry.unpack_in(into)? {
            return Err(io::Error::other(format!("the entry {path:?} leads outside")));
        }
    }
    Ok(())
}
