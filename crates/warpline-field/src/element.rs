//! What is converted: field elements, and points that are made of them.

use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::arithmetic::{Pass, TargetForm};

pub(crate) mod sealed {
    use crate::arithmetic::Arithmetic;

    pub trait Sealed {}

    pub trait Field {
        fn arithmetic() -> &'static Arithmetic;
    }
}

/// How limbs stand for a value: [`Canonical`] or [`Montgomery`].
pub trait Form: sealed::Sealed + Copy + Debug + Eq + Hash + Send + Sync + 'static {}

/// The limbs hold the value x itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Canonical {}

/// The limbs hold x·R mod p, where R = 2^(32 × limbs).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Montgomery {}

impl sealed::Sealed for Canonical {}
impl sealed::Sealed for Montgomery {}
impl Form for Canonical {}
impl Form for Montgomery {}

/// A prime field of one of the curves.
///
/// ```
/// use warpline_field::{Field, bls12_381::Fq};
///
/// assert_eq!((Fq::MODULUS.len(), Fq::MODULUS[0]), (12, 0xffff_aaab));
/// ```
pub trait Field: sealed::Field + Copy + Debug + Eq + Hash + Send + Sync + 'static {
    /// An array of `u32`, the least significant first.
    type Limbs: Pod + Debug + Eq + Hash + Send + Sync + AsRef<[u32]> + AsMut<[u32]>;

    /// The prime p.
    const MODULUS: Self::Limbs;
}

/// A scalar or a point: one or more values of one field, in one form, with no padding.
///
/// ```
/// use warpline_field::{Element, bn254, bw6_761};
///
/// assert_eq!(<bn254::G2Affine>::COORDINATES, 4);
/// assert_eq!(<bw6_761::G2Affine>::COORDINATES, 2);
/// ```
pub trait Element: sealed::Sealed + Pod + Debug + Eq + Send + Sync {
    /// The prime field of its coordinates.
    type Field: Field;
    /// The form that they are in.
    type Form: Form;
    /// The same element in the form `M`.
    type In<M: Form>: Element<Field = Self::Field, Form = M, In<Self::Form> = Self>;

    /// How many values of the prime field it holds.
    const COORDINATES: usize = size_of::<Self>() / size_of::<<Self::Field as Field>::Limbs>();
}

impl Pass {
    /// The pass for elements of type `T`.
    pub fn over<T: Element>(target: TargetForm) -> Self {
        Self::new(<T::Field as sealed::Field>::arithmetic(), target)
    }
}

/// A value of the prime field `F`, in the form `M`. It is laid out as its limbs.
///
/// ```
/// use warpline_field::bn254::Scalar;
///
/// let x: Scalar = Scalar::from_limbs([5, 1, 0, 0, 0, 0, 0, 0]);
/// assert_eq!(x, Scalar::from((1 << 32) + 5));
/// assert_eq!(bytemuck::cast::<_, [u64; 4]>(x), [(1 << 32) + 5, 0, 0, 0]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Fp<F: Field, M: Form = Canonical>(F::Limbs, PhantomData<M>);

impl<F: Field, M: Form> Fp<F, M> {
    /// Takes limbs that are in the form `M` already. Only a conversion checks their range.
    pub const fn from_limbs(limbs: F::Limbs) -> Self {
        Self(limbs, PhantomData)
    }

    /// The limbs, the least significant first.
    pub const fn limbs(&self) -> &F::Limbs {
        &self.0
    }
}

impl<F: Field> From<u64> for Fp<F> {
    fn from(value: u64) -> Self {
        let mut limbs = F::Limbs::zeroed();
        limbs.as_mut()[..2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
        Self::from_limbs(limbs)
    }
}

// SAFETY: it is transparent over limbs, which are `Pod`.
unsafe impl<F: Field, M: Form> Zeroable for Fp<F, M> {}
// SAFETY: as above.
unsafe impl<F: Field, M: Form> Pod for Fp<F, M> {}

impl<F: Field, M: Form> sealed::Sealed for Fp<F, M> {}
impl<F: Field, M: Form> Element for Fp<F, M> {
    type Field = F;
    type Form = M;
    type In<N: Form> = Fp<F, N>;
}

macro_rules! composite {
    ($(#[$doc:meta])* $name:ident { $($(#[$part_doc:meta])* $part:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(C)]
        pub struct $name<C> {
            $($(#[$part_doc])* pub $part: C,)*
        }

        // SAFETY: its fields are of one `Pod` type, so `repr(C)` leaves no padding.
        unsafe impl<C: Element> Zeroable for $name<C> {}
        // SAFETY: as above.
        unsafe impl<C: Element> Pod for $name<C> {}

        impl<C: Element> sealed::Sealed for $name<C> {}
        impl<C: Element> Element for $name<C> {
            type Field = C::Field;
            type Form = C::Form;
            type In<M: Form> = $name<C::In<M>>;
        }
    };
}

composite! {
    /// The value c0 + c1·u of a quadratic extension, laid out in that order.
    Fp2 {
        /// The constant term.
        c0,
        /// The coefficient of u.
        c1
    }
}

composite! {
    /// A point laid out as x, y.
    ///
    /// There is no flag for infinity. Write it as (0, 0), which is on none of the curves and is the
    /// same in both forms.
    ///
    /// ```
    /// use warpline_field::bn254::G1Affine;
    ///
    /// let generator = G1Affine { x: 1.into(), y: 2.into() };
    /// assert_eq!(bytemuck::cast::<G1Affine, [u64; 8]>(generator), [1, 0, 0, 0, 2, 0, 0, 0]);
    /// ```
    Affine {
        /// The first coordinate.
        x,
        /// The second coordinate.
        y
    }
}

composite! {
    /// A point laid out as x, y, z. Homogeneous and Jacobian coordinates convert alike.
    ///
    /// Infinity is any point whose z is 0, which is the same in both forms.
    Projective {
        /// The first coordinate.
        x,
        /// The second coordinate.
        y,
        /// The denominator.
        z
    }
}
