//! The rule, against a device whose memory is a list of blocks.

use super::*;

/// A task is its id and the bytes that it needs.
type Task = (u64, usize);

#[derive(Clone, Copy)]
struct Block {
    bytes: usize,
    next_user: u64,
    is_pinned: bool,
    is_dirty: bool,
}

const CLEAN: Block = Block { bytes: 1, next_user: u64::MAX, is_pinned: false, is_dirty: false };
const PINNED: Block = Block { is_pinned: true, ..CLEAN };

#[derive(Default)]
struct Model {
    budget: usize,
    blocks: Vec<Block>,
    /// Tasks up to this one are due.
    due: u64,
    changes: u64,
    is_writing_back: bool,
    /// Tasks lose their memory before their launch.
    loses_memory: bool,
    served: Vec<u64>,
    failed: Vec<u64>,
    /// How often all blocks were looked at.
    scans: usize,
    recalls: usize,
}

impl DeviceMemory for Model {
    type Task = Task;

    fn usage(&self) -> Usage {
        Usage {
            budget: self.budget,
            in_use: self.blocks.iter().map(|block| block.bytes).sum(),
            changes: self.changes,
        }
    }

    fn is_due(&self, task: u64) -> bool {
        task <= self.due
    }

    fn prefetch_next(&mut self) -> bool {
        false
    }

    fn retry(&mut self, (id, bytes): Task) -> Option<(Task, usize)> {
        let lacking = (self.usage().in_use + bytes).saturating_sub(self.budget);
        if lacking == 0 {
            self.blocks.extend((!self.loses_memory).then_some(Block {
                bytes,
                next_user: id,
                ..CLEAN
            }));
            self.served.push(id);
        }
        (lacking > 0).then_some(((id, bytes), lacking))
    }

    fn evict(&mut self, _bytes: usize, which: Evictable) -> Evicted {
        self.scans += 1;
        let first = if let Evictable::NeededAfter(id) = which { id } else { 0 };
        match self.blocks.iter().position(|block| !block.is_pinned && block.next_user > first) {
            None => Evicted::Nothing,
            Some(index) if self.blocks[index].is_dirty => {
                self.is_writing_back = true;
                Evicted::AfterWriteBack
            }
            Some(index) => {
                self.blocks.remove(index);
                Evicted::Freed
            }
        }
    }

    fn can_evict(&mut self) -> bool {
        self.scans += 1;
        self.blocks.iter().any(|block| !block.is_pinned)
    }

    fn is_writing_back(&self) -> bool {
        self.is_writing_back
    }

    fn begin_round(&mut self) {}

    fn recall_transfers(&mut self) {
        self.recalls += 1;
    }

    fn fail(&mut self, tasks: Vec<Task>) {
        self.failed.extend(tasks.iter().map(|task| task.0));
    }
}

/// A device that these blocks fill, and these tasks wait for.
fn full(blocks: &[Block], tasks: &[Task]) -> (Model, MemoryPressure<Task>) {
    let mut pressure = MemoryPressure::default();
    tasks.iter().for_each(|&task| pressure.block(task.0, task, true));
    (Model { budget: blocks.len(), blocks: blocks.to_vec(), ..Model::default() }, pressure)
}

#[test]
fn in_order_a_task_evicts_only_what_is_needed_after_it() {
    let (mut model, mut pressure) =
        full(&[Block { next_user: 1, ..CLEAN }, CLEAN], &[(2, 1), (3, 1), (9, 0)]);
    model.due = 3;
    pressure.serve_in_order(&mut model);
    assert_eq!(model.served, [2]);
    assert_eq!(Vec::from_iter(model.blocks.iter().map(|block| block.next_user)), [1, 2]);
    assert!(!pressure.has_news() && !pressure.is_empty());
}

#[test]
fn a_stalled_device_serves_the_oldest_task_with_an_earlier_ones_memory() {
    let (mut model, mut pressure) = full(&[Block { next_user: 1, ..CLEAN }], &[(3, 1), (2, 1)]);
    assert!(pressure.serve_out_of_order(&mut model, false));
    assert_eq!(model.served, [2]);
}

#[test]
fn a_task_that_cannot_fit_does_not_hold_up_one_that_can() {
    let (mut model, mut pressure) = full(&[PINNED, CLEAN], &[(1, 2), (2, 1)]);
    assert!(pressure.serve_out_of_order(&mut model, false));
    assert_eq!((model.served, model.failed), (vec![2], vec![]));
}

#[test]
fn a_write_back_is_progress_even_at_rest() {
    let (mut model, mut pressure) = full(&[Block { is_dirty: true, ..CLEAN }], &[(1, 1)]);
    assert!(pressure.serve_out_of_order(&mut model, true) && model.is_writing_back);
    (model.blocks[0], model.is_writing_back) = (CLEAN, false);
    assert!(pressure.serve_out_of_order(&mut model, true));
    assert_eq!((model.served, model.failed), (vec![1], vec![]));
}

#[test]
fn while_the_runtime_works_a_task_waits_for_a_release_without_looking_at_all_blocks() {
    let (mut model, mut pressure) = full(&[PINNED], &[(1, 1)]);
    assert!(!pressure.serve_out_of_order(&mut model, false));
    let scans = model.scans;
    for id in 2..100 {
        assert!(!pressure.serve_out_of_order(&mut model, false));
        pressure.block(id, (id, 1), false);
    }
    assert!(model.recalls > 0 && model.failed.is_empty());
    assert_eq!(model.scans, scans);

    (model.blocks[0], model.changes) = (CLEAN, 1);
    assert!(pressure.serve_out_of_order(&mut model, false));
    assert_eq!(model.served, [1]);
}

#[test]
fn memory_that_other_code_frees_is_found() {
    let (mut model, mut pressure) = full(&[PINNED], &[(1, 9), (2, 1)]);
    assert!(!pressure.serve_out_of_order(&mut model, false));
    model.budget = 2;
    assert!((0..2).any(|_| pressure.serve_out_of_order(&mut model, false)));
    assert_eq!(model.served, [2]);
}

#[test]
fn a_new_task_that_fits_is_served_while_an_older_one_waits() {
    let (mut model, mut pressure) = full(&[PINNED], &[(1, 2)]);
    model.budget = 2;
    assert!(!pressure.serve_out_of_order(&mut model, false));
    pressure.block(2, (2, 1), false);
    assert!(pressure.serve_out_of_order(&mut model, false));
    assert_eq!(model.served, [2]);
}

#[test]
fn tasks_fail_only_after_two_rounds_at_rest_in_a_row() {
    let (mut model, mut pressure) = full(&[PINNED], &[(1, 1), (2, 1)]);
    for is_at_rest in [true, false, true] {
        assert!(!pressure.serve_out_of_order(&mut model, is_at_rest));
    }
    assert!(pressure.serve_out_of_order(&mut model, true) && pressure.is_empty());
    assert_eq!(model.failed, [1, 2]);
}

#[test]
fn a_task_that_keeps_losing_its_memory_fails_in_the_end() {
    let (mut model, mut pressure) = full(&[CLEAN], &[]);
    model.loses_memory = true;
    for _ in 0..100 {
        if pressure.is_empty() && model.failed.is_empty() {
            pressure.block(1, (1, 1), false);
        }
        pressure.serve_out_of_order(&mut model, true);
    }
    assert_eq!((model.served.len(), model.failed), (2 * MAX_SERVINGS, vec![1]));
}

#[test]
fn earlier_tasks_do_not_keep_taking_the_memory_of_one_that_is_served_out_of_order() {
    let (mut model, mut pressure) = full(&[CLEAN], &[(1, 2)]);
    model.due = 1;
    for is_kept in [false, true] {
        pressure.block(2, (2, 1), false);
        assert!(pressure.serve_out_of_order(&mut model, false));
        pressure.note(Change::CopyEnded);
        pressure.serve_in_order(&mut model);
        assert_eq!(model.blocks.len(), usize::from(is_kept));
    }
    pressure.note(Change::TaskLeft);
    pressure.serve_in_order(&mut model);
    assert!(model.blocks.is_empty());
}
