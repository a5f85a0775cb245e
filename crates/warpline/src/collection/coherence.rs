//! The internal tasks that pass tensors into and out of a proxy.
//!
//! A *gather* claims tensors as the collection's next task would, and enters them in the table. A
//! *release* claims the contents and the tensors, so that the tensors' next tasks follow the
//! collection's, and inherit their failures. To the rest of the runtime, both are ordinary tasks.

use std::sync::Arc;

use super::proxy::CacheState::{Exclusive, Invalid, Shared};
use super::proxy::{CONTENTS, CacheState, Collections, Membership, Proxy};
use super::table::{TableOp, TableUpdate};
use crate::api::Handle;
use crate::graph::{
    DependencyState, Internal, Job, Mode, NodeId, Part, Report, Request, SubmitGuard, TaskRef, Tree,
};
use crate::memory::{Cell, Pin};

/// Submits the gathers and releases that must come before a task with these claims. The claims must
/// not conflict with each other.
pub(crate) fn before_task<'p>(
    guard: &mut SubmitGuard<'_>,
    claims: impl Iterator<Item = (&'p Part, Mode)>,
) {
    let DependencyState { collections, tree, .. } = &*guard.state;
    let (mut whole, mut individual) = (Vec::new(), Vec::new());
    for (part, mode) in claims.filter(|(_, mode)| *mode != Mode::Reserve) {
        for membership in collections.memberships_of(tree, part) {
            match membership.tensor {
                CONTENTS => whole.push((membership.proxy, mode)),
                _ => individual.push((membership, strongest_compatible(mode))),
            }
        }
    }
    release(guard, individual);
    whole.into_iter().for_each(|(proxy, mode)| gather(guard, proxy, mode));
}

pub(crate) fn before_split(guard: &mut SubmitGuard<'_>, leaf: NodeId) {
    let memberships = guard.state.collections.memberships(leaf).iter();
    release(guard, memberships.map(|&membership| (membership, Invalid)).collect());
}

/// Ends the proxy whose contents this datum is, if any. Returns its tensors, which must not be
/// dropped under the submission lock.
pub(crate) fn before_release(
    guard: &mut SubmitGuard<'_>,
    root: NodeId,
) -> Option<Arc<Vec<Handle>>> {
    let &Membership { proxy, .. } = guard.state.collections.memberships(root).first()?;
    release_all(guard, proxy);
    Some(guard.state.collections.remove(&guard.state.tree, proxy))
}

/// The strongest access that a proxy may keep on a tensor that something else uses in this mode.
fn strongest_compatible(mode: Mode) -> CacheState {
    if mode.writes() { Invalid } else { Shared }
}

fn is_poisoned(tree: &mut Tree, part: &Part) -> bool {
    tree.cell(part.root()).lock().poison.is_some()
}

/// Gives the proxy the access to all its tensors that a task with this mode needs.
fn gather(guard: &mut SubmitGuard<'_>, key: u32, mode: Mode) {
    let DependencyState { collections, tree, .. } = &mut *guard.state;
    let proxy = &collections.proxies[key as usize];
    // The table and the contents stay poisoned after a failure, so only a refill shows whether the
    // tensors have been repaired.
    let is_new = proxy.filled_by.is_none_or(|gather| {
        gather.is_finished()
            && [&proxy.table, &proxy.contents].iter().any(|each| is_poisoned(tree, each))
    });
    if is_new {
        release_all(guard, key);
    }

    let DependencyState { collections, tree, .. } = &mut *guard.state;
    let proxy = &mut collections.proxies[key as usize];
    let gained = proxy.upgrade(if mode.writes() { Exclusive } else { Shared });
    if gained.is_empty() && !is_new {
        return;
    }
    let mut claims = match is_new {
        true => vec![(proxy.table.clone(), Mode::Write), (proxy.contents.clone(), Mode::Write)],
        false => vec![(proxy.table.clone(), Mode::Update)],
    };
    for &(tensor, was) in &gained {
        let part = proxy.part(tensor).clone();
        if was == Invalid && proxy.device.is_some() {
            let leaves = tree.leaves_under(&part).into_iter();
            proxy.pins[tensor as usize].extend(leaves.map(|leaf| Pin::new(tree.cell(leaf))));
        }
        claims.push((part, mode));
    }

    let proxy = &collections.proxies[key as usize];
    if !proxy.neighbours.is_empty() {
        let leaves = Collections::leaves_of(tree, gained.iter().map(|each| proxy.part(each.0)));
        let memberships = leaves.into_iter().flat_map(|leaf| collections.memberships(leaf));
        let others = memberships.filter(|membership| membership.proxy != key);
        let others = others.map(|&membership| (membership, strongest_compatible(mode))).collect();
        release(guard, others);
    }
    let tensors = gained.iter().map(|(tensor, _)| *tensor).collect();
    let task = submit(guard, key, &claims, TableOp::Enter { tensors, is_new }, Vec::new());
    if is_new {
        guard.state.collections.proxies[key as usize].filled_by = Some(task);
    }
}

fn release_all(guard: &mut SubmitGuard<'_>, proxy: u32) {
    let tensors = 0..guard.state.collections.proxies[proxy as usize].tensors.len() as u32;
    release(guard, tensors.map(|tensor| (Membership { proxy, tensor }, Invalid)).collect());
}

/// Downgrades each of these tensors to the given state, if its state is higher.
fn release(guard: &mut SubmitGuard<'_>, mut wanted: Vec<(Membership, CacheState)>) {
    let proxies = &guard.state.collections.proxies;
    wanted.retain(|&(each, to)| proxies[each.proxy as usize].state(each.tensor) > to);
    wanted.sort_unstable();
    wanted.dedup_by_key(|(membership, _)| *membership);
    wanted
        .chunk_by(|a, b| a.0.proxy == b.0.proxy)
        .for_each(|wanted| release_from_one(guard, wanted));
}

fn release_from_one(guard: &mut SubmitGuard<'_>, wanted: &[(Membership, CacheState)]) {
    let (DependencyState { collections, tree, .. }, key) = (&mut *guard.state, wanted[0].0.proxy);
    let proxy = &mut collections.proxies[key as usize];
    let (mut claims, mut others, mut restored, mut pins) = (vec![], vec![], vec![], vec![]);
    for &(Membership { tensor, .. }, to) in wanted {
        let (was_exclusive, is_on_device) =
            (proxy.downgrade(tensor, to) == Exclusive, proxy.device.is_some());
        if to == Invalid && is_on_device {
            pins.extend(proxy.pins[tensor as usize].drain(..));
        }
        let part = proxy.part(tensor);
        let leaves = tree.leaves_under(part);
        // Only a tensor of several cells can have a gather buffer.
        if was_exclusive && is_on_device && leaves.len() > 1 {
            for cell in leaves.into_iter().map(|leaf| tree.part_of(leaf)) {
                let first = cell.rect.rows.start - part.rect.rows.start;
                restored.push((tensor, first * part.element.size()));
                claims.push((cell, Mode::Update));
            }
        } else {
            others.push((part.clone(), if was_exclusive { Mode::Update } else { Mode::Follow }));
        }
    }

    // In deterministic mode any task ends a run of fixed batches, so whether this one is submitted
    // must not depend on what has finished.
    let is_needed = guard.scheduler.settings.deterministic
        || !restored.is_empty()
        || !tree[proxy.contents.root()].is_idle()
        || is_poisoned(tree, &proxy.contents);
    if is_needed {
        // A writer must follow the collection's readers too.
        let is_for_writer = wanted.iter().any(|(_, to)| *to == Invalid);
        claims.append(&mut others);
        claims
            .push((proxy.contents.clone(), if is_for_writer { Mode::Update } else { Mode::Read }));
        submit(guard, key, &claims, TableOp::Restore(restored), pins);
    }
}

/// The task keeps `pins` until it has run.
fn submit(
    guard: &mut SubmitGuard<'_>,
    key: u32,
    claims: &[(Part, Mode)],
    op: TableOp,
    pins: Vec<Pin<Cell>>,
) -> TaskRef {
    let name = if matches!(op, TableOp::Enter { .. }) { "gather" } else { "release" }.into();
    let Proxy { device, ref host_table, .. } = guard.state.collections.proxies[key as usize];
    let mut update = TableUpdate::new(host_table.clone(), op, pins);
    let job = match device {
        Some(_) => Job::UpdateTable(Box::new(update)),
        None => Job::Run(update.body(claims.len(), &[])),
    };
    let request = Request { name, device, job, report: Report::Never, ..Request::default() };
    guard.submit(Internal::OfCollection(claims), request)
}
