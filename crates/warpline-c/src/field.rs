//! Montgomery conversions.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use warpline::device::{DeviceSlice, Stream};
use warpline::{AnyRegion, Place};
use warpline_curve::*;
use warpline_element::*;
use warpline_field::{Array, Canonical, DeviceArray, Element, Montgomery};
use warpline_field::{bls12_377, bls12_381, bn254, bw6_761, grumpkin};

use crate::argument::{Choice, array, choice};
use crate::data::{DATA, warpline_data};
use crate::device::{self, stream_on, warpline_device};
use crate::runtime::{place_of, warpline_place};
use crate::status::warpline_status::WARPLINE_BAD_VALUES;
use crate::status::{Failure, Result, guard, warpline_status};

#[repr(C)]
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "C makes the values")]
pub enum warpline_curve {
    WARPLINE_BN254 = 1,
    WARPLINE_BLS12_377,
    WARPLINE_BLS12_381,
    WARPLINE_BW6_761,
    WARPLINE_GRUMPKIN,
}
choice!(warpline_curve: WARPLINE_BN254..=WARPLINE_GRUMPKIN);

/// The manual's page on field conversions has the layouts.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "C makes the values")]
pub enum warpline_element {
    WARPLINE_SCALAR = 1,
    WARPLINE_G1_AFFINE,
    WARPLINE_G1_PROJECTIVE,
    WARPLINE_G2_AFFINE,
    WARPLINE_G2_PROJECTIVE,
}
choice!(warpline_element: WARPLINE_SCALAR..=WARPLINE_G2_PROJECTIVE);

#[repr(C)]
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "C makes the values")]
pub enum warpline_direction {
    WARPLINE_TO_MONTGOMERY = 1,
    WARPLINE_FROM_MONTGOMERY,
}
choice!(warpline_direction: WARPLINE_TO_MONTGOMERY..=WARPLINE_FROM_MONTGOMERY);

/// A conversion changes every element or, if a value is not below the modulus, none.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct warpline_conversion {
    pub curve: MaybeUninit<warpline_curve>,
    pub element: MaybeUninit<warpline_element>,
    pub direction: MaybeUninit<warpline_direction>,
}

enum Elements<'a> {
    Data(&'a AnyRegion<'static>, &'a [Place]),
    OnDevice { first: *mut c_void, count: usize, element_size: usize, stream: &'a Stream },
}

impl<A> From<warpline_field::Failure<A>> for Failure {
    fn from(failure: warpline_field::Failure<A>) -> Self {
        let message = failure.to_string();
        let status = match failure.error {
            warpline_field::Error::Device(error) => Self::from(error).status,
            warpline_field::Error::Runtime(error) => Self::from(error).status,
            _ => WARPLINE_BAD_VALUES,
        };
        Self::new(status, message)
    }
}

impl Elements<'_> {
    fn convert(self, conversion: warpline_conversion) -> Result {
        let (curve, element) =
            (warpline_curve::of(conversion.curve)?, warpline_element::of(conversion.element)?);
        let direction = warpline_direction::of(conversion.direction)?;
        macro_rules! of_curve {
            ($curve:ident) => {
                match element {
                    WARPLINE_SCALAR => self.convert_as::<$curve::Scalar>(direction),
                    WARPLINE_G1_AFFINE => self.convert_as::<$curve::G1Affine>(direction),
                    WARPLINE_G1_PROJECTIVE => self.convert_as::<$curve::G1Projective>(direction),
                    _ => Err(Failure::invalid("the curve has no G2")),
                }
            };
            ($curve:ident with G2) => {
                match element {
                    WARPLINE_G2_AFFINE => self.convert_as::<$curve::G2Affine>(direction),
                    WARPLINE_G2_PROJECTIVE => self.convert_as::<$curve::G2Projective>(direction),
                    _ => of_curve!($curve),
                }
            };
        }
        match curve {
            WARPLINE_BN254 => of_curve!(bn254 with G2),
            WARPLINE_BLS12_377 => of_curve!(bls12_377 with G2),
            WARPLINE_BLS12_381 => of_curve!(bls12_381 with G2),
            WARPLINE_BW6_761 => of_curve!(bw6_761 with G2),
            WARPLINE_GRUMPKIN => of_curve!(grumpkin),
        }
    }

    fn convert_as<T: Element<Form = Canonical>>(self, direction: warpline_direction) -> Result {
        use warpline_direction::*;
        let refusal = || {
            let size = size_of::<T>();
            Failure::invalid(format!(
                "the elements must be a vector of {size} bytes each, aligned to 4"
            ))
        };
        match self {
            Self::Data(region, places) => {
                fn array<T: Element>(
                    region: &AnyRegion<'static>,
                    places: &[Place],
                ) -> Option<Result<Array<'static, T>>> {
                    let mut array = Array::from_data(region.typed_vector()?);
                    Some(array.set_places(places).map(|()| array).map_err(Into::into))
                }
                match direction {
                    WARPLINE_TO_MONTGOMERY => drop(
                        array::<T>(region, places)
                            .ok_or_else(refusal)??
                            .into_montgomery()?
                            .wait()?,
                    ),
                    WARPLINE_FROM_MONTGOMERY => drop(
                        array::<T::In<Montgomery>>(region, places)
                            .ok_or_else(refusal)??
                            .into_canonical()?
                            .wait()?,
                    ),
                }
            }
            Self::OnDevice { element_size, .. } if element_size != size_of::<T>() => {
                return Err(refusal());
            }
            // SAFETY: the crate's contract.
            Self::OnDevice { first, count, stream, .. } => unsafe {
                match direction {
                    WARPLINE_TO_MONTGOMERY => drop(
                        DeviceArray::<T>::new(DeviceSlice::adopt(first.cast(), count, stream)?)
                            .into_montgomery(stream)?,
                    ),
                    WARPLINE_FROM_MONTGOMERY => drop(
                        DeviceArray::<T::In<Montgomery>>::new(DeviceSlice::adopt(
                            first.cast(),
                            count,
                            stream,
                        )?)
                        .into_canonical(stream)?,
                    ),
                }
            },
        }
        Ok(())
    }
}

/// Converts a vector of scalars or points in place, by tasks, and waits for that. The work is split among the
/// `places`. With none, the runtime chooses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_convert(
    conversion: warpline_conversion,
    data: warpline_data,
    places: *const warpline_place,
    place_count: usize,
) -> warpline_status {
    guard(|| {
        let named = |&place| {
            place_of(place)?
                .ok_or_else(|| Failure::invalid("each place must be the CPU or a device"))
        };
        // SAFETY: the crate's contract.
        let places = unsafe { array(places, place_count, "the list of places") }?.iter().map(named);
        Elements::Data(&DATA.get(data.id)?.region, &places.collect::<Result<Vec<_>>>()?)
            .convert(conversion)
    })
}

/// The same for memory of `device`, with no runtime, after the work that is queued on `stream`, a `cudaStream_t` or
/// null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_convert_on_device(
    conversion: warpline_conversion,
    device: warpline_device,
    stream: *mut c_void,
    elements: *mut c_void,
    element_size: usize,
    count: usize,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let stream = &unsafe { stream_on(&device::get(device)?, stream) }?;
        Elements::OnDevice { first: elements, count, element_size, stream }.convert(conversion)
    })
}
