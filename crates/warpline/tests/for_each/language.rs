//! What a body may contain, and what it means.

#![forbid(unsafe_code)]

use warpline::kernel::Portable;
use warpline::{function, kernel};

use crate::MANY;
use crate::target::Target;

test_on!([cpu, sim, host, cuda]: a_kernel_runs_once_for_each_index);
test_on!([cpu, host, cuda]:
    integers_wrap_and_shifts_are_masked,
    the_least_narrow_integers_are_their_own_magnitudes,
    casts_saturate,
    floats_round_each_operation_and_keep_subnormals,
    min_and_max_ignore_nan,
    mathematical_methods_agree_with_rusts,
    branches_and_loops_mean_what_they_do_in_rust,
    structs_arrays_constants_and_functions_work,
    an_output_that_is_not_always_written_keeps_its_other_elements,
    names_are_the_users_own,
    a_macro_keeps_its_own_variables_and_labels,
);

#[kernel]
fn axpy(i: usize, a: f32, x: &[f32], y: &mut f32) {
    *y += a * x[i];
}

fn a_kernel_runs_once_for_each_index(target: &Target) {
    let rt = target.runtime();
    for n in [0, 1, 255, 257, 5000, MANY] {
        let (x, y) = (rt.data((0..n).map(|i| i as f32).collect()), rt.data(vec![1.0; n]));
        rt.for_each(axpy(2.0, &x, &y).place(target.place())).unwrap();
        assert!(y.to_vec().unwrap().into_iter().eq((0..n).map(|i| (1 + 2 * i) as f32)), "{n}");
    }
}

/// The value of an expression in a kernel whose parameters have these values.
macro_rules! evaluate {
    ($target:ident, $($name:ident: $type:ty = $value:expr),* => $result:ty { $($body:tt)* }) => {{
        #[kernel]
        fn evaluated(_: usize, $($name: $type,)* result: &mut $result) {
            *result = { $($body)* };
        }
        let rt = $target.runtime();
        let result = rt.zeros(1).unwrap();
        rt.for_each(evaluated($($value,)* &result).place($target.place())).unwrap();
        result.to_vec().unwrap()[0]
    }};
}

fn integers_wrap_and_shifts_are_masked(target: &Target) {
    let found = evaluate!(target, least: i32 = i32::MIN, byte: u8 = 200, short: u16 = 65535, by: u32 = 33 => [i64; 12] {
        let minus_one = least / least - 2;
        [
            (least - 1) as i64, (-least) as i64, least.abs() as i64, (least / minus_one) as i64,
            (least % minus_one) as i64, (byte + byte) as i64, (short * short) as i64, (1 << by) as i64,
            (least >> by) as i64, (byte << by) as i64, (!byte) as i64, (minus_one - 6).rem_euclid(4) as i64,
        ]
    });
    let least = i64::from(i32::MIN);
    assert_eq!(found, [-least - 1, least, least, least, 0, 144, 1, 2, least / 2, 144, 55, 1]);
}

fn the_least_narrow_integers_are_their_own_magnitudes(target: &Target) {
    let found = evaluate!(target, short: i16 = i16::MIN, byte: i8 = i8::MIN => [i32; 8] {
        [
            short.abs() as i32, (short.abs() < 0) as i32, (-short) as i32, (if short < 0 { -short } else { short }) as i32,
            short.max(0 - short) as i32, byte.abs() as i32, (byte.abs() < 0) as i32, (-byte) as i32,
        ]
    });
    assert_eq!(found, [-32768, 1, -32768, -32768, -32768, -128, 1, -128]);
}

fn casts_saturate(target: &Target) {
    let found = evaluate!(target, large: f32 = 3e30, nan: f64 = f64::NAN, odd: u64 = (1 << 24) + 1 => [i64; 9] {
        [
            large as i64, (-large) as i8 as i64, (-large) as u32 as i64, large as u8 as i64, nan as i64,
            (large / -1.1e30) as i64, odd as f32 as i64, odd as i16 as i64, (nan < 0.0 || large > 0.0) as i64,
        ]
    });
    assert_eq!(found, [i64::MAX, -128, 0, 255, 0, -2, 1 << 24, 1, 1]);
}

fn floats_round_each_operation_and_keep_subnormals(target: &Target) {
    let (a, tiny) = (1.0 + f32::EPSILON, f32::MIN_POSITIVE);
    let found = evaluate!(target, a: f32 = a, tiny: f32 = tiny => [f32; 7] {
        [a * a - a * a, a.mul_add(a, -(a * a)), tiny / 3.0, (tiny / 8.0).sqrt(), a / 0.0, 0.1 * a, -7.5 % a]
    });
    let expected = [
        0.0,
        (a - 1.0) * (a - 1.0),
        tiny / 3.0,
        (tiny / 8.0).sqrt(),
        f32::INFINITY,
        0.1 * a,
        -7.5 % a,
    ];
    assert_eq!(found.map(f32::to_bits), expected.map(f32::to_bits));
}

fn min_and_max_ignore_nan(target: &Target) {
    let found = evaluate!(target, nan: f64 = f64::NAN, two: f64 = 2.0 => [f64; 6] {
        [nan.min(two), two.min(nan), nan.max(two), f64::max(two, nan), nan.max(nan), nan.clamp(0.0, two)]
    });
    assert_eq!(found[..4], [2.0; 4]);
    assert!(found[4..].iter().all(|it| it.is_nan()));
}

fn mathematical_methods_agree_with_rusts(target: &Target) {
    macro_rules! check {
        ($type:ident, $x:ident: $len:literal [$($each:expr),*]) => {
            let found = evaluate!(target, $x: $type = 0.7 => [$type; $len] { [$($each),*] });
            let $x: $type = 0.7;
            for (found, (name, expected)) in found.into_iter().zip([$((stringify!($each), $each)),*]) {
                assert!((found - expected).abs() <= 8.0 * $type::EPSILON * expected.abs(), "{name} is {found}");
            }
        };
        ($type:ident) => {
            check!($type, x: 32 [
                x.cbrt(), x.exp(), x.exp2(), x.exp_m1(), x.ln(), x.ln_1p(), x.log(3.0), x.log2(), x.log10(),
                x.powf(2.5), x.powi(-3), x.hypot(2.0), x.sin(), x.cos(), x.tan(), x.asin(), x.acos(), x.atan(),
                x.atan2(-2.0), x.sin_cos().0, x.sin_cos().1, x.sinh(), x.cosh(), x.tanh(), x.asinh(),
                (x + 1.0).acosh(), x.atanh(), x.to_degrees(), x.to_radians(), x.recip(), x.copysign(-1.0),
                $type::from_bits(x.to_bits() + 100)
            ]);
        };
    }
    check!(f32);
    check!(f64);
}

/// Defines a function for kernels, and its twin that the macros never see.
macro_rules! twins {
    ($name:ident $twin:ident $($rest:tt)*) => {
        #[function]
        fn $name $($rest)*
        fn $twin $($rest)*
    };
}

const SPECIAL: u32 = 17;

twins!(wander plain_wander(start: u32) -> u32 {
    let (mut n, mut steps) = (start, 0u32);
    while n > 1 {
        n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    let kind = match start {
        0 => return 1234,
        1 | 2 => 1,
        SPECIAL => 2,
        small @ 3..10 if small > 5 => small,
        1000.. => 3,
        other => other % 7,
    };
    'rows: for row in (0..start % 9).rev() {
        for col in (row..=12).step_by(3) {
            match (row, col > 6) {
                (2, true) => continue 'rows,
                (1, true) => break 'rows,
                (_, false) if col == 4 => continue,
                _ => steps = (steps * 3 + col) % 10_007,
            }
        }
    }
    for last in 253..=u8::MAX {
        steps += u32::from(last);
    }
    let mut root = 0;
    let found = loop {
        root += 1;
        if root * root > start {
            break root - 1;
        }
    };
    let sign = 'sign: {
        if start > 50 && 100 / (start - 50) > 3 {
            break 'sign 5;
        }
        7
    };
    steps + 100_000 * kind + 1_000_000 * found + 100_000_000 * sign
});

fn branches_and_loops_mean_what_they_do_in_rust(target: &Target) {
    #[kernel]
    fn each(i: usize, found: &mut u32) {
        *found = wander(i as u32);
    }
    let rt = target.runtime();
    let found = rt.zeros(300).unwrap();
    rt.for_each(each(&found).place(target.place())).unwrap();
    assert_eq!(found.to_vec().unwrap(), Vec::from_iter((0..300).map(plain_wander)));
}

mod geometry {
    use warpline::function;

    #[function]
    pub fn dot(a: &[f32], b: &[f32]) -> f32 {
        let mut sum = 0.0;
        for axis in 0..a.len() {
            sum += a[axis] * b[axis];
        }
        sum
    }
}

/// Rust reorders its fields, and pads them.
#[derive(Clone, Copy, Portable)]
struct Force {
    is_on: bool,
    strength: f64,
    axis: u8,
    centre: (i16, [f32; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Portable, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Particle {
    at: [f32; 3],
    hits: u32,
}

const WEIGHTS: [f32; 3] = [1.0, 10.0, 100.0];
const CALM: Force = Force { is_on: false, strength: 0.5, axis: 2, centre: (-3, [0.0; 3]) };

#[function]
fn push(particle: &mut Particle, Force { strength, axis, .. }: Force) -> (bool, u32) {
    particle.at[axis as usize] += strength as f32;
    particle.hits += 1;
    (axis > 0, particle.hits)
}

fn structs_arrays_constants_and_functions_work(target: &Target) {
    #[kernel]
    fn advance(i: usize, force: Force, scales: &[f32], particle: &mut Particle, score: &mut f32) {
        use geometry::dot;
        const AXES: usize = 3;
        let (is_sideways, hits) = push(particle, Force { axis: (i % AXES) as u8, ..force });
        if force.is_on && is_sideways {
            push(particle, CALM);
        }
        let mut moved = [0.0; AXES];
        for axis in 0..AXES {
            moved[axis] = particle.at[axis] - force.centre.1[axis];
        }
        (moved[0], moved[1]) = (moved[1], moved[0]);
        let offset: f32;
        offset = f32::from(force.centre.0 + CALM.centre.0);
        *score = dot(&moved, &WEIGHTS) + geometry::dot(scales, scales) + offset + hits as f32;
    }
    let rt = target.runtime();
    let force = Force { is_on: true, strength: 2.0, axis: 9, centre: (5, [1.0, 0.0, 0.0]) };
    let particles = rt.data(vec![Particle { at: [1.0; 3], hits: 4 }; 2]);
    let (scales, scores) = (rt.data(vec![3.0, 4.0]), rt.zeros(2).unwrap());
    rt.for_each(advance(force, &scales, &particles, &scores).place(target.place())).unwrap();
    let expected =
        [Particle { at: [3.0, 1.0, 1.0], hits: 5 }, Particle { at: [1.0, 3.0, 1.5], hits: 6 }];
    assert_eq!(particles.to_vec().unwrap(), expected);
    assert_eq!(scores.to_vec().unwrap(), [121.0 + 32.0, 153.0 + 32.0]);
}

fn an_output_that_is_not_always_written_keeps_its_other_elements(target: &Target) {
    #[kernel]
    fn mark(
        i: usize,
        branch: &mut u32,
        arm: &mut u32,
        looped: &mut u32,
        part: &mut [u32; 2],
        late: &mut u32,
    ) {
        if i == 1 {
            *branch = 1;
        }
        match i {
            0 => {}
            _ => *arm = 1,
        }
        for _ in 0..i {
            *looped = 1;
        }
        part[i] = 1;
        if i == 0 {
            return;
        }
        *late = 1;
    }
    let rt = target.runtime();
    let ([branch, arm, looped, late], part) =
        ([(); 4].map(|()| rt.data(vec![7, 7])), rt.data(vec![[7, 7]; 2]));
    rt.for_each(mark(&branch, &arm, &looped, &part, &late).place(target.place())).unwrap();
    assert_eq!([branch, arm, looped, late].map(|it| it.to_vec().unwrap()), [[7, 1]; 4]);
    assert_eq!(part.to_vec().unwrap(), [[1, 7], [7, 1]]);
}

fn names_are_the_users_own(target: &Target) {
    #[kernel]
    fn r#double(int: usize, fault: u32, größe: &[u32], result: &mut u32) {
        let (frame, r#type) = (fault, größe[int]);
        let int = int + 1;
        let fault = frame + größe[int];
        assert!(fault > 0, "\"$1$\" \\ */ stays text");
        *result = fault * r#type;
    }
    let rt = target.runtime();
    let (sizes, result) = (rt.data(vec![2, 3, 4]), rt.zeros(2).unwrap());
    rt.for_each(double(10, &sizes, &result).place(target.place())).unwrap();
    assert_eq!(result.to_vec().unwrap(), [26, 42]);
}

fn a_macro_keeps_its_own_variables_and_labels(target: &Target) {
    macro_rules! doubled {
        ($name:ident, $label:tt, $value:expr) => {
            evaluate!(target, é: u32 = 5 => u32 {
                let ($name, _ue9_) = (é, 100);
                let (scale, mut sum) = (2, _ue9_ - é);
                $label: for _ in 0..3 {
                    'pass: loop {
                        sum += $value * scale;
                        if sum > 0 {
                            break $label;
                        }
                        break 'pass;
                    }
                }
                sum
            })
        };
    }
    assert_eq!(doubled!(scale, 'pass, scale + 1), 95 + 12);
}
