//! Slices and casts.

use safetensors::tensor::TensorView;
use safetensors::{Dtype as Stored, SafeTensors};
use warpline::{Packing, Runtime};
use warpline_weights::{Dtype, Model, Slice, bf16, f16};

use crate::samples::*;
use crate::target::Target;

test_on!([cpu, sim, cuda]:
    random_slices_are_the_stored_values_and_move_only_those,
    slices_are_cast_into_tensors_that_exist,
);

/// The start, the end and the step on each axis.
type Ranges = Vec<(usize, usize, usize)>;

/// Picks one value after the other.
fn picked(data: &[u8], shape: &[usize], ranges: &[(usize, usize, usize)]) -> Vec<u8> {
    let Some(&(start, end, step)) = ranges.first() else { return data.to_vec() };
    let each = data.len() / shape[0].max(1);
    let row = |index: usize| picked(&data[index * each..][..each], &shape[1..], &ranges[1..]);
    (start..end).step_by(step).flat_map(row).collect()
}

fn random_ranges(random: &mut fastrand::Rng, shape: &[usize]) -> Ranges {
    let mut range = |len: usize| {
        let start = if random.bool() { 0 } else { random.usize(..=len) };
        let end = if random.bool() { len } else { random.usize(start..=len) };
        (start, end, random.choice([1, 1, 1, 2, 3, 50, usize::MAX]).unwrap())
    };
    shape.iter().map(|&len| range(len)).collect()
}

fn slice_of(name: &str, ranges: &Ranges) -> Slice {
    let cut = |slice: Slice, (axis, &(start, end, step))| slice.along_by(axis, start..end, step);
    ranges.iter().enumerate().fold(Slice::of(name), cut)
}

fn bytes_of(rt: &Runtime, model: &Model) -> Vec<Vec<u8>> {
    let weights = model.load(rt, Packing::default()).unwrap();
    weights.tensors().map(|each| rt.host(each.data().read(), <[u8]>::to_vec).unwrap()).collect()
}

fn random_slices_are_the_stored_values_and_move_only_those(target: &Target) {
    let tensors: [(_, _, &[usize]); 7] = [
        ("scalar", Stored::I16, &[]),
        ("empty", Stored::F32, &[4, 0, 3]),
        ("vector", Stored::U8, &[300_001]),
        ("matrix", Stored::BF16, &[301, 1203]),
        ("wide", Stored::F64, &[5, 30_001]),
        ("cube", Stored::F32, &[17, 33, 65]),
        ("five", Stored::I8, &[6, 5, 40, 3, 9]),
    ];
    let (rt, folder, file) = (target.runtime(), Folder::new(), written(&tensors));
    let (model, reference) =
        (Model::open(folder.write("a", &file)).unwrap(), SafeTensors::deserialize(&file).unwrap());
    let mut random = fastrand::Rng::with_seed(target.seed);
    for _ in 0..12 {
        let ranges = tensors.map(|(.., shape)| random_ranges(&mut random, shape));
        let slices = tensors.iter().zip(&ranges).map(|(tensor, ranges)| slice_of(tensor.0, ranges));
        let (sliced, before) = (model.slices(slices).unwrap(), rt.stats());
        let found = bytes_of(&rt, &sliced);
        for (((name, _, shape), ranges), found) in tensors.iter().zip(&ranges).zip(&found) {
            let expected = picked(reference.tensor(name).unwrap().data(), shape, ranges);
            assert!(*found == expected, "{name} {ranges:?}");
            let lens = ranges.iter().map(|&(start, end, step)| (start..end).step_by(step).len());
            assert_eq!(sliced.get(name).unwrap().shape(), Vec::from_iter(lens));
        }
        let sent = found.concat().len() * target.devices.len();
        assert_eq!(rt.stats().since(&before).bytes_to_device, sent as u64);
    }
}

fn slices_are_cast_into_tensors_that_exist(target: &Target) {
    let bits = noise(4 * 600 * 1000, 4);
    let view = TensorView::new(Stored::F32, vec![600, 1000], &bits).unwrap();
    let model = Model::from_bytes(safetensors::serialize([("x", view)], None).unwrap()).unwrap();
    let values = Vec::from_iter(bits.as_chunks().0.iter().copied().map(f32::from_le_bytes));

    let rt = target.runtime();
    let (all, odd) = (rt.zeros::<bf16>(600_000).unwrap(), rt.zeros::<f16>(300_000).unwrap());
    let row = rt.data(vec![0f64; 1000]);
    let slices = [
        Slice::of("x").cast(Dtype::BF16),
        Slice::of("x").along_by(1, 1.., 2).cast(Dtype::F16).named("odd"),
        Slice::of("x").along(0, 2..).along(0, 1..=1).cast(Dtype::F64).named("row"),
    ];
    model.slices(slices).unwrap().load_into(&rt, [all.any(), odd.any(), row.any()]).unwrap();

    fn same<T: PartialOrd + Copy>(found: Vec<T>, expected: impl Iterator<Item = T>) -> bool {
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        found.into_iter().zip(expected).all(|(a, b)| a == b || is_nan(a) && is_nan(b))
    }
    assert!(same(all.to_vec().unwrap(), values.iter().copied().map(bf16::from_f32)));
    assert!(same(odd.to_vec().unwrap(), values[1..].iter().step_by(2).copied().map(f16::from_f32)));
    assert!(same(row.to_vec().unwrap(), values[3000..].iter().copied().map(f64::from)));
}

#[test]
fn values_of_less_than_a_byte_are_sliced_by_whole_bytes() {
    let file = written(&[("four", Stored::F4, &[5, 8]), ("six", Stored::F6_E2M3, &[5, 8])]);
    let reference = SafeTensors::deserialize(&file).unwrap();
    let (rt, model) = (Target::cpu().runtime(), Model::from_bytes(file.clone()).unwrap());
    for (name, row) in [("four", 4), ("six", 6)] {
        let sliced = model.slices([Slice::of(name).along_by(0, 1.., 2).along(1, 4..)]).unwrap();
        let data = reference.tensor(name).unwrap().data();
        assert_eq!(
            bytes_of(&rt, &sliced)[0],
            picked(data, &[5, row], &[(1, 5, 2), (row / 2, row, 1)])
        );
        for (range, step) in [(1..5, 1), (0..3, 1), (0..8, 2)] {
            let error = model.slices([Slice::of(name).along_by(1, range, step)]).unwrap_err();
            assert_blames(&error, "<bytes>", Some(name), "splits a byte");
        }
        assert_eq!(model.slices([Slice::of(name).along(1, 3..3)]).unwrap().bytes(), 0);
    }
}

#[test]
fn a_slice_that_the_tensor_does_not_have_is_refused() {
    let model = Model::from_bytes(written(&[("x", Stored::I32, &[2, 3])])).unwrap();
    let x = || Slice::of("x");
    for (slices, words) in [
        (vec![x().along(2, ..)], "[2, 3] has no axis 2"),
        (vec![x().along(1, 1..4)], "axis 1, of length 3, has no range 1..4"),
        (vec![x().along(0, 3..)], "no range 3..2"),
        (vec![x().along_by(0, .., 0)], "in steps of 0"),
        (vec![x().cast(Dtype::F32)], "I32 cannot be cast to F32"),
        (vec![x(), x()], "occurs twice"),
    ] {
        assert_blames(&model.slices(slices).unwrap_err(), "<bytes>", Some("x"), words);
    }
    let again = model.slices([x()]).unwrap().slices([x()]);
    assert_blames(&again.unwrap_err(), "<bytes>", Some("x"), "a slice already");
}

#[test]
fn targets_that_do_not_fit_are_left_alone() {
    let (rt, model) = (Target::cpu().runtime(), Model::from_bytes(vectors(&["a", "b"])).unwrap());
    let (fits, short) = (rt.data(vec![7f32; 3]), rt.data(vec![7f32; 2]));
    let error = model.load_into(&rt, [&fits, &short]).unwrap_err();
    assert_blames(&error, "<bytes>", Some("b"), "takes 12 bytes, and the data given for it has 8");
    assert_blames(&model.load_into(&rt, [&fits]).unwrap_err(), "<bytes>", None, "1 targets for 2");
    assert_eq!(fits.to_vec().unwrap(), [7.0; 3]);
}
