//! Drawing tasks: single ones, runs of like ones, and runs that reduce into one target.

use warpline::Place;

use super::model::{Effect, Health};
use super::operands::{Held, Operands};
use super::program::{Program, Trouble};
use super::step::Output;
use super::task::{Ending, KERNELS, Manner, Via};

/// More than a reduction has buffers at any place.
const LONGEST_RUN: usize = 24;

impl Program<'_> {
    pub fn submit_one(&mut self, held: &[Held<'_>], via: Via<'_, '_>) {
        let operands = Operands::draw(held, !self.is_plain, &mut self.rng);
        let has_kernel = !self.is_plain && self.rng.u8(..4) == 0;
        let manner = self.manner(has_kernel);
        self.submit(&operands, manner, via);
    }

    /// A few tasks on overlapping parts, which are dropped at once.
    pub fn submit_on_passing_parts(&mut self, held: &[Held<'_>], via: Via<'_, '_>) {
        let whole = &held[self.rng.usize(..held.len())];
        for _ in 0..self.rng.u8(1..6) {
            let parts = whole.split(&mut self.rng);
            if !parts.is_empty() {
                self.tally.passing_parts += 1;
                self.submit_one(&parts, via);
            }
        }
    }

    /// Tasks of one kernel on equal tiles of a few data, whose pitches differ. Now and then one
    /// departs from the rest, and must not share their batch. Returns how many are for a device.
    pub fn submit_like(&mut self, held: &[Held<'_>], via: Via<'_, '_>, may_reduce: bool) -> u64 {
        let (height, width, mut tiles) = (self.rng.usize(2..7), self.rng.usize(1..4), Vec::new());
        for _ in 0..self.rng.u8(1..4) {
            tiles.extend(held[self.rng.usize(..held.len())].tiles(height, width));
        }
        self.rng.shuffle(&mut tiles);
        let output = Output::draw(may_reduce.then_some(height), &mut self.rng);
        let shared = held[self.rng.usize(..held.len())].clone();
        let shared_output = Output::reduce(shared.area.datum, &mut self.rng);
        let (form, salt, usual) = (self.rng.u8(..4), self.rng.u32(..), self.manner(true));
        let mut for_devices = 0;
        for (index, tile) in tiles.iter().enumerate().take(LONGEST_RUN) {
            let mut operands = Operands::new(salt ^ u32::from(self.rng.u8(..8) == 0), 10_000);
            operands.add_output(tile, output);
            match form {
                0 => operands.add_input(&shared, false),
                1 => operands.add_input(&tiles[tiles.len() - 1 - index], false),
                2 if may_reduce => _ = operands.add_output(&shared, shared_output),
                _ => {}
            }
            let manner = if self.rng.u8(..8) == 0 { self.manner(true) } else { usual };
            for_devices += u64::from(manner.place != Place::Cpu);
            self.submit(&operands, manner, via);
        }
        for_devices
    }

    /// Tasks at any place that reduce into the same elements, with a few others between them.
    pub fn submit_reducers(&mut self, held: &[Held<'_>], via: Via<'_, '_>) {
        let target = &held[self.rng.usize(..held.len())];
        let output = Output::reduce(target.area.datum, &mut self.rng);
        let salt = self.rng.u32(..);
        for _ in 0..self.rng.usize(2..=LONGEST_RUN) {
            let mut operands = Operands::new(salt.wrapping_add(self.rng.u32(..2)), 10_000);
            operands.add_output(target, output);
            operands.add_input(&held[self.rng.usize(..held.len())], false);
            let has_kernel = self.rng.bool();
            let manner = self.manner(has_kernel);
            self.submit(&operands, manner, via);
            if self.rng.u8(..10) == 0 {
                self.submit_one(held, via);
            }
        }
    }

    pub fn manner(&mut self, has_kernel: bool) -> Manner {
        let devices = self.rt.devices().len();
        let on_cpu = devices == 0 || self.rng.u8(..100) < self.cpu_share;
        let place = if on_cpu { Place::Cpu } else { Place::Device(self.rng.usize(..devices)) };
        let priority = [0, 0, 0, 0, 0, -1, 1, 2][self.rng.usize(..8)];
        let kernel = has_kernel.then(|| &KERNELS[self.rng.usize(..KERNELS.len())]);
        // The others have many more tasks, and would soon have no sound data left.
        let odds = if self.is_plain { 30 } else { 120 };
        let fails = self.trouble == Trouble::FailingTasks && self.rng.u8(..odds) == 0;
        let (panics, has_status) = (fails && self.rng.u8(..4) == 0, fails || self.rng.u8(..8) == 0);
        // A GPU body that panicked while it was captured would leave no graph to replay.
        let panics_on_gpu = panics && self.recording.is_none();
        let ending = Ending { fails, panics_on_cpu: panics, panics_on_gpu, has_status };
        Manner { place, priority, kernel, ending }
    }

    pub fn submit(&mut self, operands: &Operands<'_>, manner: Manner, via: Via<'_, '_>) {
        self.expect(operands.effect(), manner);
        let via = if matches!(via, Via::Scope(_)) && self.rng.bool() { Via::Runtime } else { via };
        via.submit(self.rt, self.tasks, operands, manner);
    }

    /// Numbers a task, and gives it to the model or to the recording.
    pub fn expect(&mut self, effect: Effect, manner: Manner) -> Health {
        self.tasks += 1;
        let effect = Effect {
            failure: manner.ending.fails.then_some(self.tasks),
            may_be_batched: manner.kernel.is_some() && manner.place != Place::Cpu,
            is_on_device: manner.place != Place::Cpu,
            ..effect
        };
        self.failing.extend(effect.failure);
        match &mut self.recording {
            Some(effects) => effects.push(effect),
            None => return self.model.run(&effect),
        }
        Health::SOUND
    }
}
