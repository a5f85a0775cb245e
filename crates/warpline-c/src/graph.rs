//! Recording tasks, and replaying them.

use std::ffi::{c_char, c_int, c_void};

use warpline::{Graph, Recorder};

use crate::argument::{null, output, path};
use crate::data::{DATA, warpline_data};
use crate::handle::Table;
use crate::runtime::{File, RUNTIMES, warpline_runtime};
use crate::status::{Failure, call_back, guard, warpline_status};

static GRAPHS: Table<Graph> = Table::new("graph");

/// Recorded tasks, which run again at a fraction of their cost. It keeps alive all that they use.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_graph {
    pub id: u64,
}

/// Records the tasks that `submit_tasks` submits from this thread, without running them. It returns 0, or fails
/// as a body does.
///
/// A CPU body runs at each replay. A GPU body runs once, and each replay repeats the work that it queued. So what
/// is to change between replays must be data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_graph_record(
    runtime: warpline_runtime,
    submit_tasks: Option<unsafe extern "C" fn(context: *mut c_void) -> c_int>,
    context: *mut c_void,
    graph: *mut warpline_graph,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let graph = unsafe { output(graph) }?;
        let submit_tasks = submit_tasks.ok_or_else(|| null("the function that submits"))?;
        // SAFETY: as above.
        let submit = |_: &Recorder<'_>| call_back(|| unsafe { submit_tasks(context) });
        graph.id = GRAPHS.insert(RUNTIMES.get(runtime.id)?.record(submit)?);
        Ok(())
    })
}

/// Submits the recorded tasks `times` times. If they are all on one GPU, the loop runs there.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_graph_replay(graph: warpline_graph, times: u64) -> warpline_status {
    guard(|| GRAPHS.get(graph.id).map(|graph| graph.replay_times(times)))
}

/// Replays for as long as `flag`, which is one `uint32_t`, is not 0, and at most `at_most` times. The flag is
/// tested before each pass.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_graph_replay_while(
    graph: warpline_graph,
    flag: warpline_data,
    at_most: u64,
) -> warpline_status {
    guard(|| {
        let flag = DATA.get(flag.id)?.region.typed_vector();
        let flag = flag.ok_or_else(|| Failure::invalid("a loop's flag must be one uint32_t"))?;
        Ok(GRAPHS.get(graph.id)?.replay_while(&flag, at_most)?)
    })
}

/// Writes the recorded tasks and their dependencies for Graphviz.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_graph_write_dot(
    graph: warpline_graph,
    dot_path: *const c_char,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let (graph, path) =
            (GRAPHS.get(graph.id)?, unsafe { path(dot_path) }.ok_or_else(|| null("the path"))?);
        File::begin(path)?.write(|out| graph.write_dot(out))
    })
}

/// Replays that have been submitted go on.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_graph_release(graph: warpline_graph) -> warpline_status {
    guard(|| GRAPHS.release(graph.id))
}
