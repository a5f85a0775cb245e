//! The one handle to elements that tasks work on.

use warpline::access::{Read, Write};
use warpline::{Data, Place, Runtime};

use crate::{Element, Form};

/// Elements that tasks work on and convert.
///
/// Unlike a [`Data`], it has no clones, and a conversion consumes it. So no handle is left that
/// names the elements by their old form.
///
/// ```
/// use warpline::{Place, Runtime};
/// use warpline_field::{Array, bls12_381::Scalar};
///
/// let rt = Runtime::builder().devices("sim:2".parse()?).build()?;
/// let mut scalars = Array::new(&rt, vec![Scalar::from(0); 100]);
/// scalars.set_places(&[Place::Device(0), Place::Device(1)])?;
/// rt.task(scalars.update()).cpu(|scalars| scalars[99] = Scalar::from(1)).submit()?;
///
/// let scalars = scalars.into_montgomery()?.wait()?;
/// assert_eq!(scalars.to_vec()?[99].limbs()[..2], [0xffff_fffe, 1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Array<'a, T> {
    pub(crate) data: Data<'a, T>,
    /// Empty leaves the choice to the runtime.
    pub(crate) places: Vec<Place>,
}

impl<T: Element> Array<'static, T> {
    /// Takes over a vector, without copying it.
    pub fn new(rt: &Runtime, elements: Vec<T>) -> Self {
        Self::from_data(rt.data(elements))
    }
}

impl<'a, T: Element> Array<'a, T> {
    /// Takes over a handle, such as a part of a vector or borrowed memory.
    ///
    /// Types cannot follow what the caller keeps: after a conversion, other handles to the elements
    /// and the owner of borrowed memory see the new form under the old type.
    pub fn from_data(data: Data<'a, T>) -> Self {
        Self { data, places: Vec::new() }
    }

    /// Gives the elements up as an ordinary handle.
    pub fn into_data(self) -> Data<'a, T> {
        self.data
    }

    /// Shares later conversions equally among `places`, in order.
    ///
    /// With none, which is the default, they run on one device that the runtime chooses, or on the
    /// CPU if it has none. A share on the CPU is spread over the workers.
    pub fn set_places(&mut self, places: &[Place]) -> warpline::Result<()> {
        for &place in places {
            let Place::Device(index) = place else { continue };
            let devices = self.data.runtime().devices().len();
            if index >= devices {
                return Err(warpline::Error::NoSuchPlace { place, devices });
            }
        }
        self.places = places.into();
        Ok(())
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.data.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// As [`Data::read`].
    pub fn read(&self) -> Read<'_, T> {
        self.data.read()
    }

    /// As [`Data::write`].
    pub fn write(&self) -> Write<'_, T> {
        self.data.write()
    }

    /// As [`Data::update`].
    pub fn update(&self) -> Write<'_, T> {
        self.data.update()
    }

    /// The elements, once the tasks that write them have finished.
    pub fn to_vec(&self) -> warpline::Result<Vec<T>> {
        self.data.to_vec()
    }

    /// A second handle to the same bits.
    pub(crate) fn retyped<M: Form>(&self) -> Array<'a, T::In<M>> {
        let data = self.data.any().typed().expect("the form does not change the layout");
        Array { data, places: self.places.clone() }
    }
}
