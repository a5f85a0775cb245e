//! What the headers say, in flat vectors: nothing is allocated for a tensor.
//!
//! A model's files lie end to end, headers included, in one space of offsets.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::hash_table::{self, HashTable};

use crate::slice::Gather;
use crate::{Cause, Dtype, Result};

#[derive(Default)]
pub(crate) struct Catalog {
    /// The index, or the only file.
    pub path: PathBuf,
    pub shards: Arc<Vec<Shard>>,
    /// By offset, unless they are slices.
    pub entries: Vec<Entry>,
    pub is_sliced: bool,
    pub names: String,
    pub shapes: Vec<usize>,
    /// The positions of the entries that are [indexed](Self::index_names).
    pub by_name: HashTable<u32>,
    pub hasher: hashbrown::DefaultHashBuilder,
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// Of the first stored byte.
    pub offset: u64,
    pub bytes: usize,
    pub name: Range<u32>,
    pub shape: Range<u32>,
    pub dtype: Dtype,
    /// For a slice whose bytes are not stored as they are loaded.
    pub gather: Option<Arc<Gather>>,
}

impl Entry {
    pub fn end(&self) -> u64 {
        self.offset + self.bytes as u64
    }

    /// The stored bytes from its first to its last, with any gaps.
    pub fn span(&self) -> usize {
        self.gather.as_ref().map_or(self.bytes, |gather| gather.span())
    }

    /// Whether both are loaded as they are stored, one after the other. A header lies between any two
    /// files' tensors.
    pub fn is_before(&self, next: &Self) -> bool {
        self.gather.is_none() && next.gather.is_none() && self.end() == next.offset
    }

    pub fn name_in<'a>(&self, names: &'a str) -> &'a str {
        &names[self.name.start as usize..self.name.end as usize]
    }
}

impl Catalog {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }

    pub fn name(&self, entry: &Entry) -> &str {
        entry.name_in(&self.names)
    }

    pub fn info(&self, position: usize) -> Info<'_> {
        Info { catalog: self, entry: &self.entries[position] }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let is_named = |&position: &u32| self.name(&self.entries[position as usize]) == name;
        self.by_name.find(self.hasher.hash_one(name), is_named).map(|&position| position as usize)
    }

    pub fn require(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| Cause::NoSuchTensor.in_tensor(name).in_file(&self.path))
    }

    /// The shard whose data starts at or before `offset`, and after that of the one before it.
    pub fn shard_at(&self, offset: u64) -> usize {
        self.shards.partition_point(|shard| shard.data <= offset) - 1
    }

    /// Adds the new entries to the index by name. Fails with the positions of two that have one
    /// name.
    pub fn index_names(&mut self) -> Result<(), [usize; 2]> {
        let Self { entries, names, by_name, hasher, .. } = self;
        let name = |&position: &u32| entries[position as usize].name_in(names);
        let hash = |position: &u32| hasher.hash_one(name(position));
        let new = by_name.len() as u32..entries.len() as u32;
        by_name.reserve(new.len(), hash);
        for position in new {
            match by_name.entry(hash(&position), |other| name(other) == name(&position), hash) {
                hash_table::Entry::Vacant(place) => _ = place.insert(position),
                hash_table::Entry::Occupied(taken) => {
                    return Err([*taken.get() as usize, position as usize]);
                }
            }
        }
        Ok(())
    }

    /// A catalog of the same files, without tensors.
    pub fn emptied(&self) -> Self {
        Self { shards: self.shards.clone(), is_sliced: self.is_sliced, ..Self::new(&self.path) }
    }

    /// Appends an entry that is like one of another catalog.
    pub fn push(&mut self, name: &str, shape: &[usize], like: &Entry) -> Result<&mut Entry, Cause> {
        let range = |start: usize, len: usize| {
            let end = u32::try_from(start + len).map_err(|_| Cause::HeadersTooLong)?;
            Ok::<_, Cause>(start as u32..end)
        };
        let (letters, axes) =
            (range(self.names.len(), name.len())?, range(self.shapes.len(), shape.len())?);
        self.names.push_str(name);
        self.shapes.extend(shape);
        self.entries.push(Entry { name: letters, shape: axes, ..like.clone() });
        Ok(self.entries.last_mut().expect("it was just added"))
    }

    /// `positions` ascend strictly.
    pub fn subset(&self, positions: &[usize]) -> Self {
        let mut subset = self.emptied();
        for info in positions.iter().map(|&position| self.info(position)) {
            subset.push(info.name(), info.shape(), info.entry).expect("the whole had room");
        }
        subset.index_names().expect("the names differed before");
        subset
    }
}

/// One safetensors file of a model.
///
/// ```
/// let model = warpline_weights::Model::open("tests/tiny")?;
/// let shard = &model.shards()[0];
/// assert!(shard.path().ends_with("model.safetensors"));
/// assert_eq!(shard.metadata()["format"], "pt");
/// # Ok::<(), warpline_weights::Error>(())
/// ```
#[derive(Debug)]
pub struct Shard {
    pub(crate) path: PathBuf,
    pub(crate) metadata: Option<BTreeMap<String, String>>,
    /// The offsets of the file's first byte, and of the first after its header.
    pub(crate) start: u64,
    pub(crate) data: u64,
}

impl Shard {
    /// The path, with no symbolic link followed.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The header's `__metadata__`.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        static EMPTY: BTreeMap<String, String> = BTreeMap::new();
        self.metadata.as_ref().unwrap_or(&EMPTY)
    }

    /// Whether the header has a `__metadata__`, even an empty one.
    pub fn has_metadata(&self) -> bool {
        self.metadata.is_some()
    }
}

/// What a header says of one tensor.
///
/// ```
/// use warpline_weights::{Dtype, Model};
///
/// let model = Model::open("tests/tiny")?;
/// let weight = model.get("weight")?;
/// assert_eq!((weight.dtype(), weight.shape(), weight.bytes()), (Dtype::F32, &[2, 3][..], 24));
/// # Ok::<(), warpline_weights::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Info<'a> {
    catalog: &'a Catalog,
    pub(crate) entry: &'a Entry,
}

impl<'a> Info<'a> {
    /// The name. It may hold any character, so escape it for a terminal.
    pub fn name(&self) -> &'a str {
        self.catalog.name(self.entry)
    }

    /// The type of the values.
    pub fn dtype(&self) -> Dtype {
        self.entry.dtype
    }

    /// The number of values along each axis; the last is contiguous. A scalar has no axes.
    pub fn shape(&self) -> &'a [usize] {
        &self.catalog.shapes[self.entry.shape.start as usize..self.entry.shape.end as usize]
    }

    /// The size of the data.
    pub fn bytes(&self) -> usize {
        self.entry.bytes
    }

    /// The file that the tensor is from.
    pub fn shard(&self) -> &'a Shard {
        &self.catalog.shards[self.catalog.shard_at(self.entry.offset)]
    }
}

impl fmt::Debug for Info<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {} {:?}", self.name(), self.dtype(), self.shape())
    }
}
