//! Choosing the model's file in a folder.

use std::ffi::OsString;
use std::path::Path;

use super::index::Index;
use crate::Cause;

/// The names under which transformers and diffusers save a model that is no variant.
const DEFAULT_STEMS: [&str; 2] = ["model", "diffusion_pytorch_model"];

pub struct Choice {
    pub name: OsString,
    /// Files that are models of their own, unless the chosen index lists them.
    other_models: Vec<OsString>,
}

pub fn choose(folder: &Path) -> Result<Choice, Cause> {
    let (mut indexes, mut files) = (Vec::new(), Vec::new());
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        let text = name.to_string_lossy().to_ascii_lowercase();
        // macOS leaves a hidden `._NAME` beside each file that it copies.
        if text.starts_with('.') || folder.join(&name).is_dir() {
            continue;
        } else if text.ends_with(".safetensors") {
            files.push(name);
        } else if text.contains(".safetensors.index.") && text.ends_with(".json") {
            indexes.push(name);
        }
    }
    for stem in DEFAULT_STEMS {
        let find = |names: &[OsString], ending| {
            names.iter().find(|&name| *name == *format!("{stem}.{ending}")).cloned()
        };
        match (find(&indexes, "safetensors.index.json"), find(&files, "safetensors")) {
            (Some(name), file) => return Ok(Choice { name, other_models: Vec::from_iter(file) }),
            (None, Some(name)) => return Ok(Choice { name, other_models: Vec::new() }),
            (None, None) => {}
        }
    }
    if let [name] = &indexes[..] {
        return Ok(Choice { name: name.clone(), other_models: files });
    }
    let (shards, whole): (Vec<_>, Vec<_>) = files.into_iter().partition(is_shard_name);
    match (&indexes[..], shards.iter().min(), &whole[..]) {
        ([], Some(shard), _) => Err(Cause::NoIndex(shard.to_string_lossy().into())),
        ([], None, []) => Err(Cause::NoModel),
        ([], None, [name]) => Ok(Choice { name: name.clone(), other_models: Vec::new() }),
        _ => Err(several(indexes.iter().chain(&whole))),
    }
}

impl Choice {
    pub fn confirm(mut self, index: &Index) -> Result<(), Cause> {
        self.other_models.retain(|other| index.shards.binary_search(&other.into()).is_err());
        if self.other_models.is_empty() {
            Ok(())
        } else {
            Err(several(self.other_models.iter().chain([&self.name])))
        }
    }
}

/// Whether the name is like `model-00001-of-00003.safetensors`.
fn is_shard_name(name: &OsString) -> bool {
    let name = name.to_string_lossy();
    let count = name.rsplit_once("-of-").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    count.is_some_and(|count: u64| count > 1)
}

fn several<'a>(names: impl Iterator<Item = &'a OsString>) -> Cause {
    let mut names: Vec<String> = names.map(|name| name.to_string_lossy().into()).collect();
    names.sort();
    Cause::SeveralModels(names)
}
