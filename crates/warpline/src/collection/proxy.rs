//! Which tensors each proxy has, and which proxies each cell is in.

use std::alloc::Layout;
use std::sync::Arc;

use parking_lot::Mutex;
use slab::Slab;
use smallvec::SmallVec;

use super::table::{HostTable, Span};
use crate::api::Handle;
use crate::graph::{Mode, NodeId, Part, Rect, TaskRef, Tree};
use crate::memory::{Cell, Pin, Pinnable, Storage};

/// The proxies of a runtime's collections. The submission lock guards them.
#[derive(Default)]
pub(crate) struct Collections {
    pub(super) proxies: Slab<Proxy>,
    /// By leaf.
    memberships: Vec<SmallVec<[Membership; 2]>>,
}

/// A leaf's role in one proxy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Membership {
    pub proxy: u32,
    /// The index of the tensor that the leaf is in, or [`CONTENTS`].
    pub tensor: u32,
}

pub const CONTENTS: u32 = u32::MAX;

/// A collection at one place.
pub(super) struct Proxy {
    pub tensors: Arc<Vec<Handle>>,
    pub device: Option<usize>,
    pub table: Part,
    pub contents: Part,
    pub host_table: Arc<Mutex<HostTable>>,
    /// The proxies that share an element with this one. That includes itself, if it has an element
    /// twice.
    pub neighbours: Vec<u32>,
    /// The task that last filled the whole table.
    pub filled_by: Option<TaskRef>,
    states: Vec<CacheState>,
    invalid: Vec<u32>,
    not_exclusive: Vec<u32>,
    /// By tensor, on a device: the pins that keep it where the table says.
    pub pins: Vec<SmallVec<[Pin<Cell>; 1]>>,
}

impl Collections {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.proxies.is_empty()
    }

    pub fn memberships(&self, leaf: NodeId) -> &[Membership] {
        self.memberships.get(leaf).map_or(&[], |memberships| memberships)
    }

    fn memberships_mut(&mut self, leaf: NodeId) -> &mut SmallVec<[Membership; 2]> {
        if self.memberships.len() <= leaf {
            self.memberships.resize_with(leaf + 1, SmallVec::new);
        }
        &mut self.memberships[leaf]
    }

    pub fn memberships_of(&self, tree: &Tree, part: &Part) -> impl Iterator<Item = Membership> {
        tree.leaves_under(part).into_iter().flat_map(|leaf| self.memberships(leaf)).copied()
    }

    /// The leaves of these parts, each once. A leaf that is in n tensors has n memberships, so
    /// duplicates would cost quadratic time.
    pub fn leaves_of<'p>(tree: &Tree, parts: impl Iterator<Item = &'p Part>) -> Vec<NodeId> {
        let mut leaves: Vec<_> = parts.flat_map(|part| tree.leaves_under(part)).collect();
        leaves.sort_unstable();
        leaves.dedup();
        leaves
    }

    pub fn contains(&self, leaf: NodeId) -> bool {
        !self.memberships(leaf).is_empty()
    }

    pub fn overlap(&self, tree: &Tree, part: &Part) -> bool {
        match tree.as_leaf(part) {
            Some(leaf) => self.contains(leaf),
            None => self.memberships_of(tree, part).next().is_some(),
        }
    }

    /// Whether `is_wanted` holds for the serial of any datum that overlaps the handle by way of a
    /// collection.
    pub fn any_alias(&self, tree: &Tree, handle: &Handle, is_wanted: impl Fn(u64) -> bool) -> bool {
        let has_contents = |key: u32| is_wanted(self.proxies[key as usize].contents.serial);
        // A body's part may not have been cut, and then this sees the whole cells around it.
        self.memberships_of(tree, &handle.part).any(|Membership { proxy: key, tensor }| {
            let proxy = &self.proxies[key as usize];
            has_contents(key)
                || tensor == CONTENTS
                    && (proxy.neighbours.iter().any(|&other| has_contents(other))
                        || proxy.tensors.iter().any(|each| is_wanted(tree.datum_of(&each.part))))
        })
    }

    /// Returns the new proxy's table and contents.
    pub fn add(
        &mut self,
        tree: &mut Tree,
        tensors: Arc<Vec<Handle>>,
        device: Option<usize>,
    ) -> [Part; 2] {
        let (proxy, count) = (self.proxies.vacant_key() as u32, tensors.len());
        let mut neighbours = Vec::new();
        for (tensor, handle) in (0..CONTENTS).zip(tensors.iter()) {
            for leaf in tree.leaves_under(&handle.part) {
                let memberships = self.memberships_mut(leaf);
                // This proxy's memberships come last. If the leaf has one, the earlier ones have
                // been checked.
                let is_again =
                    memberships.last().is_some_and(|membership| membership.proxy == proxy);
                for membership in &memberships[if is_again { memberships.len() - 1 } else { 0 }..] {
                    if !neighbours.contains(&membership.proxy) {
                        neighbours.push(membership.proxy);
                    }
                }
                memberships.push(Membership { proxy, tensor });
            }
        }
        for &other in neighbours.iter().filter(|&&other| other != proxy) {
            self.proxies[other as usize].neighbours.push(proxy);
        }
        let table = Storage::blank(Layout::new::<Span>(), count, 1, None);
        let table = table.expect("the table is smaller than the handles");
        let table = tree.register(table, Rect::of_size(count, 1));
        // Its entries are offsets from its own address, so it must never move.
        tree.cell(table.root()).pin_for_good();
        let contents = tree.register(Storage::empty(), Rect::of_size(0, 0));
        self.memberships_mut(contents.root()).push(Membership { proxy, tensor: CONTENTS });
        self.proxies.insert(Proxy {
            tensors,
            device,
            table: table.clone(),
            contents: contents.clone(),
            host_table: Arc::new(Mutex::new(HostTable::new(count))),
            neighbours,
            filled_by: None,
            states: vec![CacheState::Invalid; count],
            invalid: (0..count as u32).collect(),
            not_exclusive: (0..count as u32).collect(),
            pins: device.iter().flat_map(|_| 0..count).map(|_| SmallVec::new()).collect(),
        });
        [table, contents]
    }

    /// Returns the tensors, which must not be dropped under the lock.
    pub fn remove(&mut self, tree: &Tree, key: u32) -> Arc<Vec<Handle>> {
        let proxy = self.proxies.remove(key as usize);
        let parts = proxy.tensors.iter().map(|tensor| &tensor.part).chain([&proxy.contents]);
        for leaf in Self::leaves_of(tree, parts) {
            self.memberships[leaf].retain(|membership| membership.proxy != key);
        }
        for &other in proxy.neighbours.iter().filter(|&&other| other != key) {
            self.proxies[other as usize].neighbours.retain(|&each| each != key);
        }
        proxy.tensors
    }

    /// Passes a leaf's memberships on to the leaves that replace it.
    pub fn split(&mut self, leaf: NodeId, pieces: &[NodeId]) {
        if self.contains(leaf) {
            let memberships = std::mem::take(&mut self.memberships[leaf]);
            pieces.iter().for_each(|&piece| self.memberships_mut(piece).clone_from(&memberships));
        }
    }
}

impl Proxy {
    pub fn part(&self, tensor: u32) -> &Part {
        &self.tensors[tensor as usize].part
    }

    pub fn state(&self, tensor: u32) -> CacheState {
        self.states[tensor as usize]
    }

    /// Lowers the tensor's state to `to`, and returns what it was.
    pub fn downgrade(&mut self, tensor: u32, to: CacheState) -> CacheState {
        let was = std::mem::replace(&mut self.states[tensor as usize], to);
        self.not_exclusive.extend((was == CacheState::Exclusive).then_some(tensor));
        self.invalid.extend((to == CacheState::Invalid).then_some(tensor));
        was
    }

    /// Raises every state below `to`, and returns those tensors with the states that they had.
    pub fn upgrade(&mut self, to: CacheState) -> Vec<(u32, CacheState)> {
        let invalid = std::mem::take(&mut self.invalid);
        let tensors = if to == CacheState::Exclusive {
            std::mem::take(&mut self.not_exclusive)
        } else {
            invalid
        };
        let upgrade =
            |tensor: u32| (tensor, std::mem::replace(&mut self.states[tensor as usize], to));
        tensors.into_iter().map(upgrade).collect()
    }
}

/// The access that a proxy has to one tensor, as for a line in a cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CacheState {
    Invalid,
    /// It is valid at the proxy's place, where the table says. Others may read it.
    Shared,
    /// It is valid only there, and its own history lacks the collection's updates.
    Exclusive,
}

/// Finds claims that overlap by way of a collection.
#[derive(Default)]
pub(crate) struct OverlapCheck(SmallVec<[Touch; 2]>);

struct Touch {
    proxy: u32,
    /// How the claims use the proxy's tensors: `[individually, through the proxy]`. Each is `None`
    /// if they do not, and otherwise says whether they write.
    ways: [Option<bool>; 2],
}

impl OverlapCheck {
    /// Adds claims. Returns `false` if any of those so far conflict through a collection.
    pub fn add<'p>(
        &mut self,
        collections: &Collections,
        tree: &Tree,
        claims: impl Iterator<Item = (&'p Part, Mode)>,
    ) -> bool {
        for (part, mode) in claims.filter(|_| !collections.is_empty()) {
            for membership in collections.memberships_of(tree, part) {
                let is_whole = membership.tensor == CONTENTS;
                self.touch(membership.proxy, is_whole, mode);
                if is_whole {
                    let neighbours = &collections.proxies[membership.proxy as usize].neighbours;
                    neighbours.iter().for_each(|&other| self.touch(other, false, mode));
                }
            }
        }
        !self.0.iter().any(|touch| matches!(touch.ways, [Some(one), Some(other)] if one || other))
    }

    fn touch(&mut self, proxy: u32, is_whole: bool, mode: Mode) {
        let index = self.0.iter().position(|touch| touch.proxy == proxy).unwrap_or_else(|| {
            self.0.push(Touch { proxy, ways: [None; 2] });
            self.0.len() - 1
        });
        let kind = &mut self.0[index].ways[usize::from(is_whole)];
        *kind = (*kind).max(Some(mode.writes()));
    }
}
