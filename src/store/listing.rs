//! Finds a job's input files, by Hadoop's rules.

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    ErrorKind, Listing, Location, Object, Store, StoreError,
    glob::{self, Component},
};
use crate::{
    api::{InputSpec, JobSpec},
    model::{Failure, Reason},
};

const CONCURRENT_LISTINGS: usize = 16;
/// The plan names every file, and the AppMaster holds the plan in memory.
const MAX_FILES: usize = 1_000_000;
/// Also stops a loop of symbolic links.
const MAX_DEPTH: usize = 32;

/// In the order of `input.paths`, and by name within each. A file that two paths name is read twice.
pub async fn list_input(store: &Store, spec: &JobSpec, output: &Location) -> Result<Vec<Object>, Failure> {
    let input = &spec.input;
    let mut listed = stream::iter(input.paths.clone())
        .map(|path| async move { list_path(store, input, &path).await })
        .buffered(CONCURRENT_LISTINGS);
    let mut files = Vec::new();
    while let Some(more) = listed.try_next().await? {
        files.extend(more);
        check_count(files.len())?;
    }
    files.iter().try_for_each(|file| super::output::check_not_overwritten(spec, output, &file.location))?;
    Ok(files)
}

/// With `waitForSuccess`, the first `_SUCCESS` that is not there yet.
pub async fn awaited_marker(store: &Store, spec: &JobSpec) -> Result<Option<Location>, Failure> {
    let patient = spec.all_inputs().filter(|input| input.wait_for_success == Some(true));
    let paths: Vec<_> = patient.flat_map(|input| &input.paths).collect();
    for path in paths {
        let (location, alternatives) = parse(path)?;
        for place in alternatives.iter().map(|components| glob::fixed_part(&location, components)) {
            let is_file = !place.key().is_empty() && store.exists(&place).await?;
            let marker = if is_file { place.parent() } else { place }.join(super::output::SUCCESS);
            if !store.exists(&marker).await? {
                return Ok(Some(marker));
            }
        }
    }
    Ok(None)
}

fn parse(path: &str) -> Result<(Location, Vec<Vec<Component>>), Failure> {
    let invalid = |why| Failure::new(Reason::InvalidSpec, format!("input path {path}: {why}"));
    let location: Location = path.parse().map_err(invalid)?;
    let alternatives = glob::parse(location.key()).map_err(invalid)?;
    Ok((location, alternatives))
}

async fn list_path(store: &Store, input: &InputSpec, path: &str) -> Result<Vec<Object>, Failure> {
    let (location, alternatives) = parse(path)?;
    let is_glob = alternatives.len() > 1 || alternatives.iter().flatten().any(|c| matches!(c, Component::Pattern(_)));

    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for components in &alternatives {
        let matched = expand(store, location.with_key(""), components).await.map_err(missing_bucket)?;
        files.extend(matched.objects.into_iter().filter(|object| is_visible(&object.location)));
        folders.extend(matched.folders.into_iter().filter(is_visible));
    }
    folders.sort_unstable();
    folders.dedup();
    let mut found = !files.is_empty();
    for depth in 0.. {
        let mut subfolders = Vec::new();
        for listing in list_each(store, folders).await.map_err(missing_bucket)? {
            found |= listing.exists;
            files.extend(listing.objects.into_iter().filter(|object| is_visible(&object.location)));
            subfolders.extend(listing.folders.into_iter().filter(is_visible));
        }
        check_count(files.len())?;
        let problem = match subfolders.first() {
            None => break,
            Some(deep) if depth == MAX_DEPTH => format!("{deep} is more than {MAX_DEPTH} folders deep"),
            Some(_) if input.recursive == Some(true) => {
                folders = subfolders;
                continue;
            }
            Some(_) if input.ignore_subfolders == Some(true) => break,
            Some(folder) => {
                format!("the input holds the folder {folder}; set input.recursive or input.ignoreSubfolders")
            }
        };
        return Err(Failure::new(Reason::BadInput, problem));
    }
    if !found && (input.allow_empty != Some(true) || !is_visible(&location)) {
        return Err(not_found(&location, is_glob));
    }
    files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
    files.dedup();
    Ok(files)
}

/// The objects that `components` match, and the folders that they may match.
async fn expand(store: &Store, root: Location, components: &[Component]) -> Result<Listing, StoreError> {
    let mut matched = Listing { folders: vec![root], ..Listing::default() };
    for component in components {
        matched.objects.clear();
        match component {
            Component::Literal(name) => matched.folders.iter_mut().for_each(|folder| *folder = folder.join(name)),
            Component::Pattern(pattern) => {
                for listing in list_each(store, std::mem::take(&mut matched.folders)).await? {
                    matched.objects.extend(listing.objects.into_iter().filter(|o| pattern.is_match(o.location.name())));
                    matched.folders.extend(listing.folders.into_iter().filter(|f| pattern.is_match(f.name())));
                }
            }
        }
    }
    if let Some(Component::Literal(_)) = components.last() {
        let heads = stream::iter(matched.folders.clone()).map(|at| async move { store.head(&at).await });
        let heads: Vec<_> = heads.buffered(CONCURRENT_LISTINGS).try_collect().await?;
        matched.objects.extend(heads.into_iter().flatten());
    }
    Ok(matched)
}

async fn list_each(store: &Store, folders: Vec<Location>) -> Result<Vec<Listing>, StoreError> {
    let listings = stream::iter(folders).map(|folder| async move { store.list(&folder).await });
    listings.buffered(CONCURRENT_LISTINGS).try_collect().await
}

fn is_visible(location: &Location) -> bool {
    !location.name().starts_with(['_', '.'])
}

fn not_found(path: &Location, is_glob: bool) -> Failure {
    let problem = match is_glob {
        _ if !is_visible(path) => "is skipped, as its name starts with _ or a dot; rename it",
        true => "matches no files; check the pattern in input.paths, or set input.allowEmpty",
        false => "does not exist; upload the data or fix input.paths",
    };
    Failure::new(Reason::InputMissing, format!("the input {path} {problem}"))
}

fn missing_bucket(error: StoreError) -> Failure {
    match error.kind {
        ErrorKind::NoBucket => Failure::new(Reason::InputMissing, error.message),
        _ => error.into(),
    }
}

pub fn check_count(files: usize) -> Result<(), Failure> {
    if files <= MAX_FILES {
        return Ok(());
    }
    Err(Failure::new(
        Reason::TooManyTasks,
        format!("the input has over {MAX_FILES} files; divide it among several jobs"),
    ))
}
