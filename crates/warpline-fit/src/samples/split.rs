//! Which samples are held out.

use std::ops::Range;

use super::{Label, Part, key_of};

/// Holds out runs of neighbours, since those are often alike: the positions of one game, say.
///
/// The runs are those of all ranks' samples in a row, so they do not depend on the number of ranks.
/// Indices count from this rank's first.
#[derive(Clone, Debug)]
pub struct Split {
    run: usize,
    held_runs: HeldRuns,
    is_held: Vec<bool>,
    /// The runs of each part.
    runs: [Vec<usize>; 2],
    /// The samples of the first run that earlier ranks have.
    lead: usize,
    /// By part: the lead if its first run is that one, and its samples on this rank and on all.
    leads: [usize; 2],
    lens: [usize; 2],
    pub totals: [usize; 2],
    /// The runs of earlier ranks alone, and how many of them are held.
    earlier: usize,
    earlier_held: usize,
    /// The range of each held-out run that lies between its margins.
    counted: Vec<Range<usize>>,
    /// If groups are scattered, each run is one sample, and these are the places of the held-out
    /// ones.
    places: Option<Vec<usize>>,
}

/// Which of all ranks' whole runs are held.
#[derive(Clone, Copy, Debug)]
struct HeldRuns {
    fraction: f64,
    shift: f64,
    runs: usize,
}

impl HeldRuns {
    fn holds(self, run: usize) -> bool {
        let held_before = |run: usize| (run as f64 * self.fraction + self.shift) as usize;
        run < self.runs && held_before(run + 1) > held_before(run)
    }
}

impl Split {
    const MIN_HELD_RUNS: f64 = 8.0;
    const LONGEST_RUN: usize = 4096;
    /// Groups may share a key, so a margin needs a limit.
    const WIDEST_MARGIN: usize = 256;

    /// The held-out runs are evenly spread, so each file gives its share. The seed shifts them.
    pub fn new(own: Range<usize>, len: usize, fraction: f64, seed: u64) -> Self {
        let run = (len as f64 * fraction / Self::MIN_HELD_RUNS) as usize;
        let run = if fraction > 0.0 { run.clamp(1, Self::LONGEST_RUN) } else { len.max(1) };
        let shift = (key_of(seed, u64::MAX) >> 40) as f64 / f64::from(1 << 24);
        let held_runs = HeldRuns { fraction, shift, runs: len / run };
        let is_held = |index| held_runs.holds(index);
        let (held, mut lens) = ((0..len / run).filter(|&at| is_held(at)).count() * run, [0; 2]);
        let touched = own.start / run..own.end.div_ceil(run);
        for at in touched.clone() {
            lens[usize::from(is_held(at))] += own.end.min((at + 1) * run) - own.start.max(at * run);
        }
        let earlier = touched.start;
        let earlier_held = (0..earlier).filter(|&at| is_held(at)).count();
        let (is_held, lead) = (Vec::from_iter(touched.map(is_held)), own.start % run);
        let leads = [false, true].map(|held| if is_held.first() == Some(&held) { lead } else { 0 });
        let runs =
            [false, true].map(|held| (0..is_held.len()).filter(|&i| is_held[i] == held).collect());
        let (totals, counted) = ([len - held, held], Vec::new());
        Self {
            run,
            is_held,
            runs,
            lead,
            leads,
            lens,
            totals,
            held_runs,
            earlier,
            earlier_held,
            counted,
            places: None,
        }
    }

    /// Holds out whole groups, wherever their samples lie. `groups` has those of this rank's samples,
    /// and `all_reduce` gives the sums of all ranks' values.
    pub fn scattered<E>(
        groups: impl Iterator<Item = Option<u32>>,
        fraction: f64,
        seed: u64,
        all_reduce: impl FnOnce(Vec<u64>) -> Result<Vec<u64>, E>,
    ) -> Result<Self, E> {
        let (mut is_held, mut runs, mut draws) = (Vec::new(), [Vec::new(), Vec::new()], Vec::new());
        for (sample, group) in groups.enumerate() {
            let draw = group.map(|group| key_of(seed, group.into()) >> 11);
            let draw = draw.filter(|&draw| (draw as f64) < fraction * 2f64.powi(53));
            is_held.push(draw.is_some());
            runs[usize::from(draw.is_some())].push(sample);
            draws.extend(draw);
        }
        let lens = [0, 1].map(|part| runs[part].len());
        let totals = all_reduce(lens.map(|len| len as u64).into())?;
        let places = Some(draws.into_iter().map(|draw| (draw % totals[1]) as usize).collect());
        let totals = [0, 1].map(|part| totals[part] as usize);
        Ok(Self { run: 1, is_held, runs, lens, totals, places, ..Self::new(0..0, 0, 0.0, seed) })
    }

    /// Finds the *margins* of the held-out runs: the samples at either end whose group goes on
    /// among the training samples. `group` gives that of each of this rank's samples, and
    /// `all_reduce` the sums of all ranks' values.
    pub fn find_margins<E>(
        &mut self,
        group: impl Fn(usize) -> Option<u32>,
        all_reduce: impl FnOnce(Vec<u64>) -> Result<Vec<u64>, E>,
    ) -> Result<(), E> {
        // For each end of each held-out run of any rank: the key outside it, and then those going
        // inward.
        let (run, width) = (self.run, 1 + self.run.min(Self::WIDEST_MARGIN));
        let mut keys = vec![0; self.totals[Part::Holdout as usize] / run * 2 * width];
        let mut held = self.earlier_held;
        let own = self.lead..self.lead + self.lens.iter().sum::<usize>();
        for (at, &is_held) in self.is_held.iter().enumerate() {
            let mut put = |end: usize, depth: usize, index: usize| {
                if let Some(key) =
                    keys.get_mut(end * width + depth).filter(|_| own.contains(&index))
                {
                    *key = group(index - self.lead).map_or(0, |key| u64::from(key) + 1);
                }
            };
            let (first, last, number) = (at * run, (at + 1) * run - 1, self.earlier + at);
            if is_held {
                for depth in 1..width {
                    put(2 * held, depth, first + depth - 1);
                    put(2 * held + 1, depth, last + 1 - depth);
                }
                held += 1;
                continue;
            }
            if number > 0 && self.held_runs.holds(number - 1) {
                put(2 * held - 1, 0, first);
            }
            if self.held_runs.holds(number + 1) {
                put(2 * held, 0, last);
            }
        }
        let margin =
            |keys: &[u64]| keys[1..].iter().take_while(|&&key| key != 0 && key == keys[0]).count();
        let between = |ends: &[u64]| margin(&ends[..width])..run - margin(&ends[width..]);
        let keys = if keys.is_empty() { keys } else { all_reduce(keys)? };
        self.counted = keys.chunks(2 * width).map(between).collect();
        Ok(())
    }

    /// A held-out sample's index among those of all ranks. Samples that are alike get indices that
    /// are near.
    #[inline]
    pub fn holdout_index(&self, sample: usize) -> usize {
        let (at, within) = ((self.lead + sample) / self.run, (self.lead + sample) % self.run);
        let before = self.runs[Part::Holdout as usize].partition_point(|&held| held < at);
        match &self.places {
            Some(places) => places[before],
            None => (self.earlier_held + before) * self.run + within,
        }
    }

    /// A sample in a margin counts for neither training nor holdout, so its label loses its weight.
    #[inline]
    pub fn label(&self, sample: usize, label: Label) -> Label {
        if label.group.is_none()
            || self.counted.is_empty()
            || self.part_of(sample) == Part::Training
        {
            return label;
        }
        let index = self.holdout_index(sample);
        let is_counted = self.counted[index / self.run].contains(&(index % self.run));
        if is_counted { label } else { label.weighted(0.0) }
    }

    pub fn len(&self, part: Part) -> usize {
        self.lens[part as usize]
    }

    pub fn part_of(&self, sample: usize) -> Part {
        if self.is_held[(self.lead + sample) / self.run] { Part::Holdout } else { Part::Training }
    }

    /// The index among all samples of one of a part's.
    #[inline]
    pub fn sample(&self, part: Part, index: usize) -> usize {
        let index = self.leads[part as usize] + index;
        self.runs[part as usize][index / self.run] * self.run + index % self.run - self.lead
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_share_no_sample_and_the_held_ones_lie_in_runs() {
        for (len, fraction) in [(1, 0.5), (10, 0.5), (1000, 0.0), (64_001, 0.1), (900_000, 0.05)] {
            let split = Split::new(0..len, len, fraction, 7);
            let of = |part| Vec::from_iter((0..split.len(part)).map(|i| split.sample(part, i)));
            let (held, mut all) = (of(Part::Holdout), of(Part::Training));
            assert!(held.iter().all(|&sample| split.part_of(sample) == Part::Holdout));
            assert!((held.len() as f64 - fraction * len as f64).abs() <= split.run as f64);
            assert!(held.windows(2).filter(|pair| pair[0] + 1 != pair[1]).count() < 12);
            all.extend(held);
            all.sort_unstable();
            assert!(all.into_iter().eq(0..len));
        }
    }

    #[test]
    fn no_judged_sample_shares_its_group_with_a_training_one_on_any_ranks() {
        let label = |sample: usize| Label::new(0.0).grouped((sample / 7 % 2) as u32);
        let counted = |cuts: &[usize]| {
            let shares = Vec::from_iter(cuts.windows(2).map(|ends| ends[0]..ends[1]));
            let with = |own: &Range<usize>, all_reduce: &mut dyn FnMut(Vec<u64>) -> Vec<u64>| {
                let mut split = Split::new(own.clone(), 1000, 0.2, 7);
                let group = |sample| label(own.start + sample).group;
                split.find_margins(group, |keys| Ok::<_, ()>(all_reduce(keys))).unwrap();
                split
            };
            let mut all = Vec::new();
            for own in &shares {
                with(own, &mut |keys| {
                    all.resize(keys.len(), 0);
                    all.iter_mut().zip(&keys).for_each(|(sum, key)| *sum += key);
                    keys
                });
            }
            Vec::from_iter(shares.iter().flat_map(|own| {
                let split = with(own, &mut |_| all.clone());
                own.clone().filter(move |&sample| {
                    split.part_of(sample - own.start) == Part::Holdout
                        && split.label(sample - own.start, label(sample)).weight > 0.0
                })
            }))
        };
        let whole = Split::new(0..1000, 1000, 0.2, 7);
        let is_held = |sample| sample >= 1000 || whole.part_of(sample) == Part::Holdout;
        let expected = (0..1000).filter(|sample| (sample / 7 * 7..).take(7).all(is_held));
        assert!(counted(&[0, 1000]).into_iter().eq(expected));
        for cut in 0..=1000 {
            assert_eq!(counted(&[0, cut, cut, 1000]), counted(&[0, 1000]), "{cut}");
        }
    }

    #[test]
    fn ranks_hold_out_the_samples_that_one_process_would() {
        for (fraction, part) in [(0.0, Part::Training), (0.3, Part::Training), (0.3, Part::Holdout)]
        {
            let of = |own: Range<usize>| {
                let split = Split::new(own.clone(), 1000, fraction, 7);
                let samples = Vec::from_iter((0..split.len(part)).map(|i| split.sample(part, i)));
                assert!(samples.iter().all(|&sample| split.part_of(sample) == part));
                samples.into_iter().map(move |sample| own.start + sample)
            };
            for cut in 0..=1000 {
                assert!(of(0..cut).chain(of(cut..cut)).chain(of(cut..1000)).eq(of(0..1000)));
            }
        }
    }
}
