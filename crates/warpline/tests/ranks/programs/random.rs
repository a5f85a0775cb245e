//! Seeded random programs give, on every rank, the result of running their steps one by one.
//!
//! `WARPLINE_TEST_ROUNDS` multiplies the number of programs, for a longer search.

use fastrand::Rng;
use warpline::cluster::Traffic;
use warpline::device::Device;
use warpline::{Builder, Devices, Place, Result, Runtime};

use super::serial::model::{Health, Model};
use super::serial::operands::{Handle, Held, Operands};
use super::serial::step::Output;
use crate::launch::{Rank, on_ranks};

const ACTIONS: usize = 200;
const PROGRAMS: u64 = 12;

struct Program<'r> {
    rt: &'r Runtime,
    rng: Rng,
    model: Model,
    held: Vec<Held<'static>>,
    /// The largest side of a region.
    side: usize,
    /// The number of the task that fails, if one does.
    doomed: Option<u64>,
}

fn run(rank: &Rank, seed: u64, fails: bool) -> Traffic {
    let mut rng = Rng::with_seed(seed);
    let devices = (0..rng.u64(1..=2))
        .map(|index| Device::sim(seed * 64 + rank.number as u64 * 2 + index))
        .inspect(|device| device.as_sim().unwrap().launch_ahead());
    let builder = Runtime::builder().devices(Devices::Given(devices.collect()));
    let builder = builder.threads(rng.usize(1..=3)).window([1, 3, 16, 8192][rng.usize(..4)]);
    // Small data travels in offers, also under a budget. Large data may go straight to devices.
    let (side, budget) =
        [(10, None), (10, Some(16 << 10)), (120, None), (120, None)][seed as usize % 4];
    let builder =
        budget.into_iter().fold(builder.deterministic(rng.bool()), Builder::device_memory);
    let rt = rank.build(builder, seed % 4 == 3).unwrap();
    let doomed = fails.then(|| rng.u64(..ACTIONS as u64 / 2));
    let mut program = Program { rt: &rt, rng, model: Model::default(), held: vec![], side, doomed };
    match program.run() {
        Ok(()) => assert!(!fails, "seed {seed}: a failure was lost"),
        Err(error) => assert!(fails && error.to_string().contains("doom"), "seed {seed}: {error}"),
    }
    rt.traffic()
}

impl Program<'_> {
    fn run(&mut self) -> Result<()> {
        (0..4).try_for_each(|_| self.make())?;
        (0..ACTIONS).try_for_each(|_| self.act())?;
        (0..self.held.len()).try_for_each(|index| self.read(index))?;
        self.rt.barrier()
    }

    fn act(&mut self) -> Result<()> {
        let any = self.rng.usize(..self.held.len());
        match self.rng.u8(..100) {
            0..5 => self.held.extend(self.held[any].split(&mut self.rng)),
            5..8 => self.make()?,
            8..16 if self.held.len() > 4 => drop(self.held.swap_remove(any)),
            16..19 => self.read(any)?,
            19..23 => self.on_host()?,
            23..28 => match &self.held[any].handle {
                Handle::Vector(vector) => vector.drop_copies()?,
                Handle::Region(region) => region.drop_copies()?,
            },
            28 => self.rt.wait()?,
            29..33 => {
                let output = Output::reduce(any, &mut self.rng);
                for _ in 0..self.rng.u8(2..8) {
                    let mut operands = Operands::new(self.rng.u32(..), 0);
                    operands.add_output(&self.held[any], output);
                    operands.add_input(&self.held[self.rng.usize(..self.held.len())], false);
                    self.submit(&operands)?;
                }
            }
            _ => {
                let operands = Operands::draw(&self.held, true, &mut self.rng);
                self.submit(&operands)?;
            }
        }
        Ok(())
    }

    fn make(&mut self) -> Result<()> {
        let Self { rt, rng, side, .. } = self;
        let (is_vector, is_blank, owner) = (rng.bool(), rng.u8(..3) == 0, rng.usize(..rt.ranks()));
        let (rows, cols) = (rng.usize(*side / 2..*side), rng.usize(*side / 2..*side));
        let (rows, cols) = if is_vector { (rows * cols, 1) } else { (rows, cols) };
        let values = Vec::from_iter((0..rows * cols).map(|_| rng.u32(..) * u32::from(!is_blank)));
        let area = self.model.add(&values, rows, cols, rows);
        let handle = match (is_vector, is_blank) {
            (true, true) => Handle::Vector(rt.zeros_on(owner, rows)?),
            (true, false) => Handle::Vector(rt.data_on(owner, rows, || values)?),
            (false, true) => Handle::Region(rt.zeros_region_on(owner, rows, cols)?),
            (false, false) => Handle::Region(rt.region_on(owner, rows, cols, || values)?),
        };
        self.held.push(Held { handle, area, writable: true, is_borrowed: false });
        Ok(())
    }

    fn submit(&mut self, operands: &Operands<'_>) -> Result<()> {
        let Self { rt, rng, .. } = self;
        let (step, is_doomed) = (operands.step.clone(), self.doomed == Some(self.model.tasks));
        let place =
            rng.usize(..=rt.devices().len()).checked_sub(1).map_or(Place::Cpu, Place::Device);
        let task = rt.task(operands.accesses()).place(place).priority(rng.i32(-1..=1));
        let task = if rng.u8(..6) == 0 { task.on_rank(rng.usize(..rt.ranks())) } else { task };
        self.model.run(&operands.effect());
        task.cpu(move |views| {
            step.on_cpu(views);
            if is_doomed { Err("doom".into()) } else { Ok(()) }
        })
        .submit()
    }

    fn on_host(&mut self) -> Result<()> {
        let operands = Operands::draw(&self.held, true, &mut self.rng);
        let (accesses, step) = (operands.accesses(), &operands.step);
        match self.rng.usize(..2 * self.rt.ranks()).checked_sub(self.rt.ranks()) {
            Some(rank) => _ = self.rt.host_on(rank, accesses, |views| step.on_cpu(views))?,
            None => self.rt.host(accesses, |views| step.on_cpu(views))?,
        }
        self.model.apply(&operands.effect(), Health::SOUND);
        Ok(())
    }

    /// A read that succeeds is right, also after a failure.
    fn read(&mut self, index: usize) -> Result<()> {
        let held = &self.held[index];
        assert!(held.to_vec()? == self.model.values(&held.area), "{:?} is wrong", held.area);
        Ok(())
    }
}

fn run_all(fails: bool) {
    let rounds = std::env::var("WARPLINE_TEST_ROUNDS").map_or(1, |text| text.parse().unwrap());
    for (round, ranks) in (0..rounds).flat_map(|round| (2..=4).map(move |ranks| (round, ranks))) {
        on_ranks(ranks, move |rank| {
            let seeds =
                (0..PROGRAMS).map(|index| 1_000_000 * ranks as u64 + round * PROGRAMS + index);
            let traffic: Vec<_> = seeds.map(|seed| run(rank, seed, fails)).collect();
            let is_direct = |traffic: &Traffic| traffic.bytes_direct > 0;
            assert!(fails || round > 0 || traffic.iter().any(is_direct));
        });
    }
}

#[test]
fn programs_on_two_to_four_ranks_give_the_serial_result() {
    run_all(false);
}

#[test]
fn a_failure_anywhere_in_a_program_reaches_every_rank_and_no_wrong_value_does() {
    run_all(true);
}
