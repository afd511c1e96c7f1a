//! Packs a local folder for shipping.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use flate2::{Compression, write::GzEncoder};
use tempfile::NamedTempFile;

use super::display;
use crate::hadoop::shipping::{self, Entry};

/// Links can make a small folder stand for any number of files.
const MAX_ENTRIES: usize = 1_000_000;

/// `folder` must be a path with no links. A link inside the folder is packed as the file that it points to.
pub fn pack(folder: &Path) -> anyhow::Result<NamedTempFile> {
    let mut builder = tar::Builder::new(GzEncoder::new(NamedTempFile::new()?, Compression::fast()));
    builder.mode(tar::HeaderMode::Deterministic);
    for name in list(folder)? {
        builder.append_path_with_name(folder.join(&name), Path::new(".").join(name))?;
    }
    Ok(builder.into_inner()?.finish()?)
}

/// Lists the folder in a fixed order, which decides the archive's bytes and so the job's hash.
fn list(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    // Each name comes with the real folders that lead to it.
    let mut pending = vec![(PathBuf::new(), Vec::new())];
    while let Some((name, mut ancestors)) = pending.pop() {
        let path = folder.join(&name);
        let Entry::Shipped(target) = shipping::classify(folder, &path).map_err(anyhow::Error::msg)? else {
            display::say(&format!("warning: {}", shipping::left_out(&path)));
            continue;
        };
        if target.is_dir() {
            ensure!(
                !ancestors.contains(&target),
                "the link {} leads back to a folder above it; remove it",
                path.display()
            );
            ancestors.push(target);
            for entry in fs::read_dir(&path).with_context(|| format!("cannot read {}", path.display()))? {
                pending.push((name.join(entry?.file_name()), ancestors.clone()));
            }
        }
        names.push(name);
        ensure!(names.len() <= MAX_ENTRIES, "it holds over {MAX_ENTRIES} files; put them in the image");
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_with_nothing_to_leave_out_is_packed_as_tar_itself_would() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        fs::create_dir_all(folder.join("lib/empty")).unwrap();
        for name in ["map.py", "lib/a.py", "lib/b.py", ".gitignore"] {
            fs::write(folder.join(name), name).unwrap();
        }
        std::os::unix::fs::symlink("lib", folder.join("link")).unwrap();
        let mut whole = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        whole.mode(tar::HeaderMode::Deterministic);
        whole.append_dir_all(".", &folder).unwrap();
        assert_eq!(fs::read(pack(&folder).unwrap()).unwrap(), whole.into_inner().unwrap().finish().unwrap());
    }
}
