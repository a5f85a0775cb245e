//! Changing the type of floats.
//!
//! Values pass through `f32`, and round to the nearest, ties to even. So the results are PyTorch's.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::Dtype;

const BLOCK: usize = 1024;

pub(crate) fn can_cast(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64)
}

/// Both sides have as many values, of different types that [`can_cast`], and need no alignment.
pub(crate) fn cast((from, source): (Dtype, &[u8]), (to, target): (Dtype, &mut [u8])) {
    let (mut singles, mut halves) = ([0.0; BLOCK], [f16::ZERO; BLOCK]);
    let (from_bytes, to_bytes) = (from.bits() / 8, to.bits() / 8);
    for (source, target) in
        source.chunks(BLOCK * from_bytes).zip(target.chunks_mut(BLOCK * to_bytes))
    {
        let count = source.len() / from_bytes;
        let (singles, halves) = (&mut singles[..count], &mut halves[..count]);
        match from {
            Dtype::F16 => {
                decode(source, halves, f16::from_le_bytes);
                halves.convert_to_f32_slice(singles);
            }
            Dtype::BF16 => decode(source, singles, |value| {
                f32::from_bits(u32::from(u16::from_le_bytes(value)) << 16)
            }),
            Dtype::F32 => decode(source, singles, f32::from_le_bytes),
            _ => decode(source, singles, |value| f64::from_le_bytes(value) as f32),
        }
        match to {
            Dtype::F16 => {
                halves.convert_from_f32_slice(singles);
                encode(halves, target, f16::to_le_bytes);
            }
            Dtype::BF16 => encode(singles, target, |value| upper_half(value).to_le_bytes()),
            Dtype::F32 => encode(singles, target, f32::to_le_bytes),
            _ => encode(singles, target, |value| f64::from(value).to_le_bytes()),
        }
    }
}

/// As `bf16::from_f32`, whose branches keep a loop from being vectorised.
fn upper_half(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if value.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16
}

fn decode<T, const N: usize>(bytes: &[u8], values: &mut [T], one: impl Fn([u8; N]) -> T) {
    values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, bytes)| *value = one(*bytes));
}

fn encode<T: Copy, const N: usize>(values: &[T], bytes: &mut [u8], one: impl Fn(T) -> [u8; N]) {
    values.iter().zip(bytes.as_chunks_mut().0).for_each(|(value, bytes)| *bytes = one(*value));
}
