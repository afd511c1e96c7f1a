//! Unpacks one of the job's files, within bounds and with signs of life.

use std::{
    cell::Cell,
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::PermissionsExt,
    path::{Component, Path},
};

use crate::engine::{Activity, decompress, input::Bytestream};

/// A large Python environment has about 100,000 files.
const MAX_ENTRIES: usize = 1_000_000;
const MAX_UNPACKED: u64 = 256 << 30;
/// The libraries hold all of an entry's name and attributes in memory, and all of a zip's list of entries.
const MAX_TAR_HEADER: u64 = 1 << 20;
const MAX_ZIP_DIRECTORY: u64 = 48 << 20;

/// A file's name need not say what it is, since the name is also the folder's.
pub fn unpack(archive: File, into: &Path, activity: &Activity) -> io::Result<()> {
    fs::create_dir(into)?;
    let mut archive = BufReader::new(archive);
    match archive.fill_buf()? {
        [b'P', b'K', 3 | 5, 4 | 6, ..] => unpack_zip(archive, into, activity)?,
        _ => unpack_tar(decompress::content("", Box::new(archive))?.stream, into, activity)?,
    }
    make_files_read_only(into, activity)
}

/// The attempts in a pod share the files, so one must not change what the next reads.
fn make_files_read_only(root: &Path, activity: &Activity) -> io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            activity.note()?;
            let entry = entry?;
            let metadata = entry.metadata()?;
            if metadata.is_dir() {
                folders.push(entry.path());
            } else if metadata.is_file() {
                fs::set_permissions(entry.path(), Permissions::from_mode(metadata.permissions().mode() & !0o222))?;
            }
        }
    }
    Ok(())
}

struct Metered<'a, R> {
    archive: R,
    activity: &'a Activity,
    /// How much more may be read.
    allowance: &'a Cell<u64>,
    when_spent: &'static str,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.activity.note()?;
        let count = self.archive.read(into)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.unwrap_or(0));
        left.map(|_| count).ok_or_else(|| io::Error::other(self.when_spent))
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.archive.seek(to)
    }
}

fn check_totals(entries: usize, size: u128) -> io::Result<()> {
    match entries > MAX_ENTRIES || size > MAX_UNPACKED.into() {
        true => Err(io::Error::other(format!("it holds over {MAX_ENTRIES} entries or {}Gi", MAX_UNPACKED >> 30))),
        false => Ok(()),
    }
}

fn unpack_zip(archive: BufReader<File>, into: &Path, activity: &Activity) -> io::Result<()> {
    let allowance = &Cell::new(MAX_ZIP_DIRECTORY);
    let when_spent = "its list of entries is missing or over 48Mi";
    let opened = zip::ZipArchive::new(Metered { archive, activity, allowance, when_spent });
    let mut zip =
        opened.map_err(|error| if allowance.get() == 0 { io::Error::other(when_spent) } else { error.into() })?;
    allowance.set(u64::MAX);
    let sizes = (0..zip.len()).map(|index| Ok(u128::from(zip.by_index_raw(index)?.size())));
    let size = sizes.sum::<io::Result<u128>>()?;
    check_totals(zip.len(), size)?;
    zip.extract(into).map_err(|error| match error {
        zip::result::ZipError::Io(error) => error,
        other => other.into(),
    })
}

fn unpack_tar(archive: Bytestream, into: &Path, activity: &Activity) -> io::Result<()> {
    let allowance = &Cell::new(MAX_TAR_HEADER);
    let when_spent = "an entry's name and attributes are over 1Mi";
    let mut tar = tar::Archive::new(Metered { archive, activity, allowance, when_spent });
    let mut size = 0;
    for (index, entry) in tar.entries()?.enumerate() {
        let mut entry = entry?;
        size += u128::from(entry.size());
        check_totals(index + 1, size)?;
        allowance.set(u64::MAX);
        let path = entry.path()?.into_owned();
        if entry.header().entry_type().is_dir() && path.components().all(|part| part != Component::ParentDir) {
            // A folder's own mode could make it read-only before its files arrive.
            entry.unpack_in(into)?;
            let folder = into.join(path.strip_prefix("/").unwrap_or(&path));
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        } else if !entry.unpack_in(into)? {
            return Err(io::Error::other(format!("the entry {path:?} leads outside")));
        }
        allowance.set(MAX_TAR_HEADER);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn unpacked(archive: &[u8], activity: &Activity) -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("archive"), archive)?;
        unpack(File::open(folder.path().join("archive"))?, &folder.path().join("into"), activity)
    }

    fn tar_of(name: &str, claimed_size: u64, content: &[u8]) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(claimed_size);
        tar.append_data(&mut header, name, content).unwrap();
        tar.into_inner().unwrap()
    }

    fn zip_of(names: impl Iterator<Item = String>, content: &[u8]) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        for name in names {
            zip.start_file(name, options).unwrap();
            zip.write_all(content).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    #[test]
    fn huge_names_lists_and_sizes_are_refused_before_they_are_held() {
        for (archive, words) in [
            (tar_of(&"n".repeat(2 << 20), 0, b""), "over 1Mi"),
            (tar_of("a", 1 << 40, b""), "256Gi"),
            (zip_of((0..850).map(|number| format!("{number:060000}")), b""), "over 48Mi"),
        ] {
            let error = unpacked(&archive, &Activity::default()).unwrap_err().to_string();
            assert!(error.contains(words), "{error:.200}");
        }
    }

    #[test]
    fn unpacked_files_are_read_only() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::write(path("archive"), zip_of(["lib/a".into()].into_iter(), b"")).unwrap();
        unpack(File::open(path("archive")).unwrap(), &path("into"), &Activity::default()).unwrap();
        assert!(path("into/lib/a").metadata().unwrap().permissions().readonly());
    }

    #[test]
    fn one_large_entry_gives_many_signs_of_life() {
        let content = vec![0; 16 << 20];
        for archive in [tar_of("a", content.len() as u64, &content), zip_of(["a".into()].into_iter(), &content)] {
            let activity = Activity::default();
            unpacked(&archive, &activity).unwrap();
            assert!(activity.count() >= 16, "{}", activity.count());
        }
    }
}
