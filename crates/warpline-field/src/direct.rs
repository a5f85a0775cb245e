//! A conversion on a stream, with no runtime.

use std::any::Any;
use std::ops::Deref;
use std::{fmt, slice};

use warpline::device::{DeviceError, DeviceMut, DeviceSlice, Stream};

use crate::arithmetic::{Pass, TargetForm};
use crate::{Canonical, Element, Error, Failure, Montgomery};

/// A [`DeviceSlice`] that is converted directly, on a stream.
///
/// ```
/// use warpline::device::Device;
/// use warpline_field::{DeviceArray, bn254::Scalar};
///
/// let device = Device::sim(7);
/// let (stream, mut slice) = (device.stream()?, device.alloc(3)?);
/// slice.upload(&stream, &[Scalar::from(1); 3])?;
///
/// let scalars = DeviceArray::new(slice).into_montgomery(&stream)?;
/// assert_eq!(scalars.download(&stream)?[2].limbs()[0], 0x4fff_fffb);
///
/// let slice = scalars.into_canonical(&stream)?.into_slice().unwrap();
/// assert_eq!(slice.download(&stream)?, [Scalar::from(1); 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct DeviceArray<T> {
    slice: DeviceSlice<T>,
    /// The original slice while it has the type of the other form. `slice` is then an alias of it.
    owner: Option<Box<dyn Any + Send + Sync>>,
    /// Kept between conversions, since freeing device memory waits for the whole device.
    report: Option<DeviceSlice<u64>>,
}

impl<T: Element> DeviceArray<T> {
    /// Takes over a slice, without copying it.
    ///
    /// [`DeviceSlice::adopt`] makes one of a range, of a lease's view or of another library's
    /// memory. The owner of that goes on naming the elements by their old form.
    pub fn new(slice: DeviceSlice<T>) -> Self {
        Self { slice, owner: None, report: None }
    }

    /// The slice that [`new`](Self::new) took, if the elements are in its form.
    pub fn into_slice(self) -> Result<DeviceSlice<T>, Self> {
        if self.owner.is_none() { Ok(self.slice) } else { Err(self) }
    }

    /// The elements as a kernel's output.
    pub fn view_mut(&mut self) -> DeviceMut<'_, T> {
        self.slice.view_mut()
    }

    /// Converts the elements to Montgomery form after the work queued on `stream`, and waits for
    /// that.
    pub fn into_montgomery(
        self,
        stream: &Stream,
    ) -> Result<DeviceArray<T::In<Montgomery>>, Failure<Self>>
    where
        T: Element<Form = Canonical>,
    {
        self.convert(stream, Pass::over::<T>(TargetForm::Montgomery))
    }

    /// Converts the elements from Montgomery form after the work queued on `stream`, and waits for
    /// that.
    pub fn into_canonical(
        self,
        stream: &Stream,
    ) -> Result<DeviceArray<T::In<Canonical>>, Failure<Self>>
    where
        T: Element<Form = Montgomery>,
    {
        self.convert(stream, Pass::over::<T>(TargetForm::Canonical))
    }

    fn convert<U: Element>(
        mut self,
        stream: &Stream,
        pass: Pass,
    ) -> Result<DeviceArray<U>, Failure<Self>> {
        if let Err(error) = stream.device().check_owns(self.device().id()) {
            return Err(Failure::unchanged(error, self));
        }
        if !self.is_empty() {
            if let Err(error) = self.queue(stream, pass) {
                // The report may be about to be zeroed.
                let _ = stream.synchronize();
                return Err(Failure::unchanged(error, self));
            }
            match self.finish(stream, pass) {
                Ok(Ok(())) => {}
                Ok(Err(out_of_range)) => return Err(Failure::unchanged(out_of_range, self)),
                Err(error) => {
                    // The pass must be over before its memory is freed.
                    let _ = stream.synchronize();
                    return Err(Failure::lost(error));
                }
            }
        }
        self.retyped(stream).map_err(Failure::lost)
    }

    /// The same bits in the other form.
    fn retyped<U: Element>(self, stream: &Stream) -> Result<DeviceArray<U>, DeviceError> {
        let Self { slice, owner, report } = self;
        if let Some(owner) = owner {
            let slice = *owner.downcast().expect("there are two forms");
            return Ok(DeviceArray { slice, owner: None, report });
        }
        // SAFETY: the alias never leaves the array, which keeps the slice alive and unused.
        let alias = unsafe { DeviceSlice::adopt(slice.address() as *mut U, slice.len(), stream) }?;
        Ok(DeviceArray { slice: alias, owner: Some(Box::new(slice)), report })
    }

    /// After an error, no pass has been queued. Otherwise the stream must be waited for before the
    /// array is used or dropped.
    fn queue(&mut self, stream: &Stream, pass: Pass) -> Result<(), DeviceError> {
        let (address, len) = (self.address(), self.len());
        let report = match &mut self.report {
            Some(report) => report,
            none => none.insert(stream.device().alloc_workspace(1)?),
        };
        if stream.device().is_cuda() {
            // SAFETY: the array has both to itself until the stream has been waited for.
            return unsafe { pass.launch(stream, &self.slice.view_mut(), 0, &report.view_mut()) };
        }
        let report = report.address();
        // SAFETY: as above, and a simulated device's addresses are the host's.
        stream.simulate(move || unsafe {
            *(report as *mut u64) = pass.run(slice::from_raw_parts_mut(address as *mut T, len), 0);
        })
    }

    /// Waits for the queued pass, and undoes it if it met a bad value.
    fn finish(&mut self, stream: &Stream, pass: Pass) -> Result<Result<(), Error>, DeviceError> {
        let report = self.report.as_ref().expect("a queued pass has a report").download(stream)?;
        let checked = Error::check::<T>(report[0]);
        if checked.is_err() {
            self.queue(stream, pass.reversed())?;
            stream.synchronize()?;
        }
        Ok(checked)
    }
}

impl<T> Deref for DeviceArray<T> {
    type Target = DeviceSlice<T>;

    fn deref(&self) -> &DeviceSlice<T> {
        &self.slice
    }
}

impl<T> fmt::Debug for DeviceArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceArray")
            .field("device", self.device())
            .field("len", &self.len())
            .finish()
    }
}
