//! The commutative updates and the values of random programs.

use warpline::Place;
use warpline::access::{Read, ReadRegion, Write, WriteRegion};

use super::folds::Fold;
use super::model::Effect;
use super::operands::{Handle, Held, Operands};
use super::program::{Program, Verdict};
use super::step::{Output, Step};
use super::task::{Body, Ending, Manner, Via};

impl Program<'_> {
    /// Tasks at any place that add into the same elements. A plain task ends their run, so that a
    /// failure in it spreads no further than the model knows.
    pub fn submit_commuters(&mut self, held: &[Held<'_>]) {
        let target = &held[self.rng.usize(..held.len())];
        for _ in 0..if target.writable { self.rng.u8(2..12) } else { 0 } {
            let mut operands = Operands::new(self.rng.u32(..), 10_000);
            operands.add_output(target, Output::Reduce(Fold::Sum));
            operands.add_input(&held[self.rng.usize(..held.len())], false);
            let (manner, effect) = (self.manner(false), operands.effect());
            self.expect(effect.clone(), manner);
            self.model.spoil(&effect.outputs, self.model.health(&effect.outputs));
            self.tally.commuted += 1;

            let (vectors, regions, ..) = operands.accesses();
            let inputs: (Vec<Read<_>>, Vec<ReadRegion<_>>) = (vectors, regions);
            let none: (Vec<Write<u32>>, Vec<WriteRegion<u32>>) = Default::default();
            let sums = match &target.handle {
                Handle::Vector(y) => (vec![y.commute()], vec![]),
                Handle::Region(y) => (vec![], vec![y.commute()]),
            };
            let body = Body(operands.step.clone(), manner.ending);
            let (task, twin) =
                (self.rt.task((inputs.0, inputs.1, none.0, none.1, sums.0, sums.1)), body.clone());
            (task.name(self.tasks.to_string()).place(manner.place).priority(manner.priority))
                .cpu(move |views| body.on_cpu(views))
                .gpu(move |gpu, views| twin.on_gpu(gpu, views))
                .submit()
                .unwrap();
        }
        let (mut operands, manner) = (Operands::new(0, 0), self.manner(false));
        operands.add_input(target, false);
        self.submit(&operands, manner, Via::Runtime);
    }

    /// A task returns a value that it computes from a vector, and another updates both.
    pub fn pass_through_value(&mut self, held: &[Held<'_>]) -> Verdict {
        let held = &held[self.rng.usize(..held.len())];
        let (Handle::Vector(x), true) = (&held.handle, held.writable) else { return Ok(()) };
        let (of_x, of_value) = (held.area.clone(), self.model.add(&[0; 3], 3, 1, 3));
        let manner =
            Manner { place: Place::Cpu, priority: 0, kernel: None, ending: Ending::default() };
        self.tally.values += 1;

        let step = Step { salt: self.rng.u32(..), outputs: vec![Output::Write], cycles: 0 };
        self.expect(Effect::new(step.clone(), vec![of_x.clone()], vec![of_value.clone()]), manner);
        let task = self.rt.task(x.read()).returning(move |x| {
            let mut value = vec![0; 3];
            step.apply(&[x.to_vec()], vec![value.iter_mut().collect()]);
            Ok(value)
        });
        let value = task.submit().unwrap();

        let step = Step { salt: self.rng.u32(..), outputs: vec![Output::Update; 2], cycles: 0 };
        self.expect(Effect::new(step.clone(), vec![], vec![of_value.clone(), of_x]), manner);
        let task = self.rt.task((value.update(), x.update())).cpu(move |(value, x)| {
            step.apply(&[], vec![value.iter_mut().collect(), x.iter_mut().collect()]);
        });
        task.submit().unwrap();
        if self.rng.bool() {
            return Ok(());
        }
        let (values, health) = (self.model.values(&of_value), self.model.health([&of_value]));
        self.compare("taking a value", value.take(), values, health).map(drop)
    }
}
