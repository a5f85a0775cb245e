//! The types that a kernel can use.

use std::mem::offset_of;

use super::cuda::Source;

/// A type that kernels can use: an integer of up to 64 bits, a float, a `bool`, an array or a tuple of up to
/// four of them, or a struct with `#[derive(Portable)]`.
///
/// To be the element of data, a struct must also be a `bytemuck::Pod`.
///
/// ```
/// use warpline::kernel::Portable;
///
/// #[derive(Clone, Copy, Portable)]
/// struct Line {
///     slope: f32,
///     offset: f32,
/// }
///
/// #[warpline::kernel]
/// fn draw(i: usize, line: Line, y: &mut f32) {
///     *y = line.slope * i as f32 + line.offset;
/// }
///
/// let rt = warpline::Runtime::new()?;
/// let y = rt.zeros(3)?;
/// rt.for_each(draw(Line { slope: 2.0, offset: 1.0 }, &y))?;
/// assert_eq!(y.to_vec()?, [1.0, 3.0, 5.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Safety
///
/// Only the derive macro may implement it.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use the type `{Self}`",
    note = "use integers of up to 64 bits, floats, `bool`, arrays, tuples of up to four, and structs with \
            `#[derive(warpline::kernel::Portable)]`"
)]
pub unsafe trait Portable: Copy + Send + Sync + 'static {
    /// Gives the name of a type in C++ that has the same layout.
    #[doc(hidden)]
    fn declare(source: &mut Source) -> String;

    /// Writes the value as it lies in memory, but for any padding.
    #[doc(hidden)]
    fn store(&self, bytes: &mut [u8]);
}

macro_rules! scalars {
    ($($type:ident)*) => {$(
        // SAFETY: `types.cuh` has a type of this name.
        unsafe impl Portable for $type {
            fn declare(_: &mut Source) -> String {
                stringify!($type).into()
            }

            #[inline(always)]
            fn store(&self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(self));
            }
        }
    )*};
}

scalars!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

// SAFETY: it is refused wherever its size would matter.
unsafe impl Portable for () {
    fn declare(_: &mut Source) -> String {
        "Unit".into()
    }

    fn store(&self, _: &mut [u8]) {}
}

// SAFETY: an `Array` of C++ holds only its elements.
unsafe impl<T: Portable, const N: usize> Portable for [T; N] {
    fn declare(source: &mut Source) -> String {
        source.require_size::<Self>();
        format!("Array<{}, {N}>", source.type_name::<T>())
    }

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        self.iter().enumerate().for_each(|(at, it)| it.store(&mut bytes[at * size_of::<T>()..]));
    }
}

macro_rules! tuple {
    ($($name:ident $index:tt)*) => {
        // SAFETY: each field is declared and stored at its offset.
        unsafe impl<$($name: Portable),*> Portable for ($($name,)*) {
            fn declare(source: &mut Source) -> String {
                let fields = vec![$(source.field::<$name>(concat!("f_", $index), offset_of!(Self, $index))),*];
                source.structure::<Self>("Tuple", fields)
            }

            #[inline]
            fn store(&self, bytes: &mut [u8]) {
                $(self.$index.store(&mut bytes[offset_of!(Self, $index)..]);)*
            }
        }
    };
}

tuple!(A 0);
tuple!(A 0 B 1);
tuple!(A 0 B 1 C 2);
tuple!(A 0 B 1 C 2 D 3);
