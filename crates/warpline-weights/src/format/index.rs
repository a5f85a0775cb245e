//! The index of a sharded model: `{"weight_map": {tensor: file}}`.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use warpline_io::Input;

use super::json::{Skipped, Text, set_once};
use crate::Cause;
use crate::error::PathlessError;
use crate::source::Source;

/// Room for a million tensors, but not for a model that was given the wrong name.
pub const MAX_INDEX_BYTES: u64 = 100_000_000;

pub struct Index<'a> {
    /// Within the index's folder, in order, each once.
    pub shards: Vec<PathBuf>,
    /// Each name with its position in `shards`.
    pub tensors: Vec<(Cow<'a, str>, usize)>,
}

pub fn text(path: &Path, source: &Source) -> Result<String, Cause> {
    if source.len() > MAX_INDEX_BYTES {
        return Err(Cause::IndexLength(source.len()));
    }
    let mut bytes = Vec::with_capacity(source.len() as usize);
    // UTF-16 may grow by half.
    Input::open(path)?.decode()?.take(2 * source.len()).read_to_end(&mut bytes)?;
    // Zero bytes suggest UTF-16 without a byte-order mark, which a syntax error would not explain.
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(Cause::IndexEncoding)
}

impl<'a> Index<'a> {
    pub fn parse(text: &'a str) -> Result<Self, PathlessError> {
        let Document(weight_map) =
            serde_json::from_str(text).map_err(|error| Cause::Index(error.to_string()))?;
        let WeightMap { mut tensors, file_names } = weight_map.ok_or(Cause::NoWeightMap)?;
        if tensors.is_empty() {
            return Err(Cause::NoWeightMap.into());
        }
        let mut paths = vec![PathBuf::new(); file_names.len()];
        for (file_name, number) in file_names {
            paths[number] = within_folder(&file_name).ok_or_else(|| {
                let first = tensors.iter().find(|(_, shard)| *shard == number);
                PathlessError::from(Cause::OutsideFolder(file_name.into()))
                    .or_tensor(first.map(|each| &*each.0))
            })?;
        }
        let shards = Vec::from_iter(BTreeSet::from_iter(paths.iter().cloned()));
        let position = |path| shards.partition_point(|other| other < path);
        let positions: Vec<_> = paths.iter().map(position).collect();
        tensors.iter_mut().for_each(|(_, shard)| *shard = positions[*shard]);
        Ok(Self { shards, tensors })
    }
}

/// Checks the path's text alone. A link in the folder may lead anywhere, as those of a download
/// cache do.
fn within_folder(file_name: &str) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for component in Path::new(file_name).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            _ => return None,
        }
    }
    path.file_name().is_some().then_some(path)
}

struct Document<'a>(Option<WeightMap<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for Document<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self(None))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Document<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a weight_map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut weight_map = None;
        while let Some(Text(key)) = map.next_key()? {
            match &*key {
                "weight_map" => set_once(&mut weight_map, map.next_value()?, "weight_map")?,
                _ => _ = map.next_value::<Skipped>()?,
            }
        }
        Ok(Self(weight_map.flatten()))
    }
}

/// Files are numbered as they first appear.
#[derive(Default)]
struct WeightMap<'a> {
    tensors: Vec<(Cow<'a, str>, usize)>,
    file_names: BTreeMap<Cow<'a, str>, usize>,
}

impl<'de: 'a, 'a> Deserialize<'de> for WeightMap<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for WeightMap<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object that gives each tensor's file")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Text(name)) = map.next_key()? {
            let about = |why| de::Error::custom(format!("the file of {name:?}: {why}"));
            let (Text(file), next) = (map.next_value().map_err(about)?, self.file_names.len());
            self.tensors.push((name, *self.file_names.entry(file).or_insert(next)));
        }
        Ok(self)
    }
}
