//! Running one job on many items.

use warpline::{Place, Result, Runtime};

/// A task for each item. Returns the outcomes in the items' order.
pub fn parallel_map<I: Send, T: Send>(
    rt: &Runtime,
    name: &'static str,
    items: impl ExactSizeIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Result<Vec<T>> {
    let (mut results, work) = (Vec::from_iter((0..items.len()).map(|_| None)), &work);
    rt.scope(|scope| {
        items.zip(&mut results).try_for_each(|(item, result)| {
            let task = scope.task(()).name(name).place(Place::Cpu);
            task.cpu(move |()| *result = Some(work(item))).submit()
        })
    })?;
    Ok(results.into_iter().flatten().collect())
}
