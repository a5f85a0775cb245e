//! Replacing a folder's model by shards and their index.
//!
//! Only one rename is atomic, so the index decides which model the folder holds. Where new shards
//! take the names of old ones, the old ones first get second names, and an index that lists those.
//! Wherever the process stops, the index thus lists one whole model.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde_json::{Map, json};
use warpline_io::{Output, Staged};

use super::Named;
use crate::format::index::{self, Index};
use crate::source::Source;
use crate::{Cause, Error, Result};

const INDEX: &str = "model.safetensors.index.json";
const SINGLE_FILE: &str = "model.safetensors";
const SECOND_NAME: &str = ".warpline-old";

/// Runs of tensors of at most `max_bytes`, or of one tensor, each with its file's name.
pub(super) fn split<'t, 'a>(
    mut rest: &'t [Named<'a>],
    max_bytes: u64,
) -> Vec<(String, &'t [Named<'a>])> {
    let mut runs = Vec::new();
    while !rest.is_empty() {
        let mut bytes = 0;
        let fits = |tensor: &&Named<'_>| {
            bytes += tensor.data.bytes() as u64;
            bytes <= max_bytes
        };
        runs.extend(rest.split_off(..rest.iter().take_while(fits).count().max(1)));
    }
    let name = |number| format!("model-{number:05}-of-{:05}.safetensors", runs.len());
    (1..).map(name).zip(runs.iter().copied()).collect()
}

/// Makes the staged shards the folder's model.
pub(super) fn commit(
    folder: &Path,
    shards: &[(String, &[Named<'_>])],
    staged: Vec<Staged>,
) -> Result<()> {
    let tensors = shards.iter().flat_map(|(file, run)| run.iter().map(move |each| (each, file)));
    let bytes = tensors.clone().map(|(tensor, _)| tensor.data.bytes() as u64).sum();
    let index = stage_index(folder, tensors.map(|(tensor, file)| (&*tensor.name, &**file)), bytes)?;
    let is_new = |name: &str| shards.iter().any(|(file, _)| file == name);
    let old = set_old_shards_aside(folder, is_new)?;
    staged.into_iter().chain([index]).try_for_each(|file| file.commit().map(drop))?;

    // Other loaders prefer a single file to an index.
    let single = folder.join(SINGLE_FILE);
    remove(&single).map_err(failed(&single))?;
    // A file that this did not name may serve something else too. The model is saved regardless.
    let is_ours = |name: &&String| {
        name.starts_with("model-") && name.contains("-of-") && !name.contains(['/', '\\'])
    };
    old.iter().filter(is_ours).for_each(|name| _ = remove(&folder.join(name)));
    Ok(())
}

/// Returns the shards of the folder's model, none of which `is_new` any more.
fn set_old_shards_aside(folder: &Path, is_new: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let path = &folder.join(INDEX);
    let text = match Source::open(path).and_then(|source| index::text(path, &source)) {
        Err(Cause::Io(error)) if error.kind() != ErrorKind::NotFound => {
            return Err(failed(path)(error));
        }
        text => text.unwrap_or_default(),
    };
    // Without a valid index there is no sharded model to keep whole.
    let Ok(old) = Index::parse(&text) else { return Ok(Vec::new()) };
    let mut names =
        Vec::from_iter(old.shards.iter().map(|name| name.to_string_lossy().into_owned()));
    let mut is_any_renamed = false;
    for name in names.iter_mut().filter(|name| is_new(name)) {
        let first = folder.join(&name);
        *name += SECOND_NAME;
        link(&first, &folder.join(&name)).map_err(failed(&first))?;
        is_any_renamed = true;
    }
    if is_any_renamed {
        let tensors = old.tensors.iter().map(|(name, shard)| (&**name, &*names[*shard]));
        stage_index(folder, tensors, 0)?.commit()?;
    }
    Ok(names)
}

/// Gives a file a second name, if it exists. A file system without hard links gets a copy.
fn link(first: &Path, second: &Path) -> io::Result<()> {
    remove(second)?;
    match first.canonicalize() {
        Ok(file) => fs::hard_link(&file, second).or_else(|_| fs::copy(&file, second).map(drop)),
        Err(error) => ignoring_absence(error),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(ignoring_absence)
}

fn ignoring_absence(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

fn stage_index<'a>(
    folder: &Path,
    tensors: impl Iterator<Item = (&'a str, &'a str)>,
    total_size: u64,
) -> Result<Staged> {
    let weight_map = Map::from_iter(tensors.map(|(name, file)| (name.into(), file.into())));
    let document = json!({ "metadata": { "total_size": total_size }, "weight_map": weight_map });
    let (path, text) = (folder.join(INDEX), format!("{document:#}\n"));
    if text.len() as u64 > index::MAX_INDEX_BYTES {
        return Err(Cause::IndexLength(text.len() as u64).in_file(&path));
    }
    Ok(Output::replacing_link(path)?.stage(text.as_bytes())?)
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    |error| Cause::from(error).in_file(path)
}
