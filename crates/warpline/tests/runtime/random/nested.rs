//! Tasks whose bodies submit children, on parts of their own data and on data that they make.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use warpline::device::Sim;
use warpline::{Place, Runtime};

use super::model::{Area, Health};
use super::operands::{Handle, Held, Operands};
use super::program::Program;
use super::task::{Body, Manner, Via};

const MOST_LEVELS: u8 = 3;

/// A task and its descendants. The handles of all but the first only stand for their areas.
#[derive(Clone)]
struct Family {
    number: u32,
    operands: Operands<'static>,
    manner: Manner,
    /// The vectors of zeros that its body makes.
    fresh: Vec<Area>,
    children: Vec<Family>,
}

impl Program<'_> {
    pub fn submit_family(&mut self, held: &[Held<'static>]) {
        let (operands, before) = (Operands::draw(held, false, &mut self.rng), self.model.tasks);
        let (family, _) = self.draw_family(operands, MOST_LEVELS);
        // Whether the descendants are submitted depends on failures, so they count themselves.
        self.model.tasks = before + 1;
        family.submit(self.rt, &self.children);
    }

    /// Runs the family on the model as it is drawn, and also returns the health of its results.
    fn draw_family(&mut self, operands: Operands<'static>, levels: u8) -> (Family, Health) {
        let has_kernel = levels == 0 && !self.is_plain && self.rng.bool();
        let (mut manner, devices) = (self.manner(has_kernel), self.rt.devices());
        if levels > 0
            && devices.iter().any(|device| device.as_sim().is_some_and(Sim::launches_ahead))
        {
            manner.place = Place::Cpu;
        }
        self.tally.parents_on_devices += u64::from(levels > 0 && manner.place != Place::Cpu);
        let effect = operands.effect();
        let mut health = self.expect(effect.clone(), manner);
        let (number, mut known) = (self.tasks, operands.handles());
        known.retain(|held| !held.area.is_empty());
        let mut family = Family { number, operands, manner, fresh: vec![], children: vec![] };
        if levels == 0 {
            return (family, health);
        }
        for _ in 0..self.rng.u8(1..3) {
            let len = self.rng.usize(1..20);
            let (area, zeros) = (self.model.add(&vec![0; len], len, 1, len), self.rt.zeros(len));
            family.fresh.push(area.clone());
            let handle = Handle::Vector(zeros.unwrap());
            known.push(Held { handle, area, writable: true, is_borrowed: false });
        }
        for _ in 0..self.rng.u8(..5) {
            let parts: Vec<_> = known.iter().map(|held| held.some_area(&mut self.rng)).collect();
            let (operands, levels) =
                (Operands::draw(&parts, false, &mut self.rng), self.rng.u8(..levels));
            let is_fresh =
                |held: &Held| family.fresh.iter().any(|own| own.datum == held.area.datum);
            let is_child = !operands.handles().iter().all(is_fresh);
            let (child, found) = self.draw_family(operands, levels);
            family.children.push(child);
            if is_child {
                health = health.and(found);
            }
        }
        self.model.spoil(&effect.outputs, health);
        (family, health)
    }
}

impl Family {
    fn submit(self, rt: &Runtime, count: &Arc<AtomicU64>) {
        let Self { number, operands, manner, fresh, children } = self;
        if fresh.is_empty() {
            return Via::Runtime.submit(rt, number, &operands, manner);
        }
        let (mut known, inner, count) = (operands.handles(), rt.clone(), count.clone());
        let submit_children = move || {
            known.extend(fresh.into_iter().map(|area| {
                let handle = Handle::Vector(inner.zeros(area.rows.len()).unwrap());
                Held { handle, area, writable: true, is_borrowed: false }
            }));
            for mut child in children {
                let part_for = |area: &Area| known.iter().find_map(|held| held.part_for(area));
                child.operands.replace_handles(|area| part_for(area).unwrap());
                child.submit(&inner, &count);
                count.fetch_add(1, Relaxed);
            }
        };
        let body = Body(operands.step.clone(), manner.ending);
        let twin = (body.clone(), submit_children.clone());
        let task = rt.task(operands.accesses()).name(number.to_string());
        (task.place(manner.place).priority(manner.priority))
            .cpu(move |views| {
                submit_children();
                body.on_cpu(views)
            })
            .gpu(move |gpu, views| {
                twin.1();
                twin.0.on_gpu(gpu, views)
            })
            .submit()
            .unwrap();
    }
}
