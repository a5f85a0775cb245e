//! The runtime's methods that move many tensors at once. They are implemented in
//! [`bulk`](crate::bulk).

use warpline_device::Direction;

use super::data::AnyData;
use super::host::run_here;
use super::runtime::Runtime;
use crate::bulk::Load;
use crate::cluster::RunOn;
use crate::graph::Mode;
use crate::{Buffer, Collection, Error, Existing, Packing, Result, Stored, bulk};

impl Runtime {
    /// Makes many tensors resident on the first device, at the speed of the bus, and waits for
    /// that. Without a device, it leaves them on the host. Returns them all, in order.
    ///
    /// The tensors share a few large blocks of memory, each of which is freed when its last tensor
    /// is dropped. Those that are empty, resident or named twice are skipped. The first tensors are
    /// copied while the iterator produces the rest.
    ///
    /// It is ordered like a task that reads each tensor. If it fails, they are all unchanged. In a
    /// [recording](Self::record) it waits for nothing, and each tensor's copy becomes a node of the
    /// graph. A replay is then ordered like a write, and may poison the tensors if it fails.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let weights: Vec<_> = (0..1000).map(|i| rt.data(vec![i as f32; 100])).collect();
    /// let mask = rt.data(vec![1u8; 7]);
    /// rt.upload(weights.iter().map(|weight| weight.any()).chain([mask.any()]))?;
    /// assert_eq!((rt.stats().device_allocations, rt.stats().copies), (1, 1));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn upload<'a>(
        &self,
        tensors: impl IntoIterator<Item: Into<AnyData<'a>>>,
    ) -> Result<Collection<'a>> {
        self.upload_with(tensors, Packing::default())
    }

    /// [`upload`](Self::upload), with a custom [`Packing`].
    pub fn upload_with<'a>(
        &self,
        tensors: impl IntoIterator<Item: Into<AnyData<'a>>>,
        packing: Packing,
    ) -> Result<Collection<'a>> {
        bulk::upload(self, tensors.into_iter().map(Into::into), packing)
    }

    /// Brings many tensors to the host, packed as [`upload`](Self::upload) sends them, and waits
    /// for that. It is ordered like a task that reads them all, and the devices keep their copies.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let all = rt.upload((0..500).map(|i| rt.data(vec![i; 4])))?;
    /// rt.task(all.update())
    ///     .place(warpline::Place::Device(0))
    ///     .cpu(|mut all| (0..all.len()).for_each(|i| all.get_mut::<i32>(i)[0] = -1))
    ///     .submit()?;
    /// rt.download(&all)?;
    /// assert_eq!(all[9].typed::<i32>().unwrap().to_vec()?, [-1, 9, 9, 9]);
    /// assert_eq!(rt.stats().copies, 2);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn download<'a>(&self, tensors: impl IntoIterator<Item: Into<AnyData<'a>>>) -> Result<()> {
        let tensors: Vec<AnyData<'a>> = tensors.into_iter().map(Into::into).collect();
        let claims: Vec<_> = tensors.iter().map(|tensor| (&tensor.handle, Mode::Read)).collect();
        run_here(self.scheduler(), RunOn::All, &claims, |_| ()).map(drop)
    }

    /// Creates tensors from the bytes that `read` supplies, and waits until they are all resident.
    ///
    /// `read` fills a buffer with the source's bytes starting at an offset. Several threads call it
    /// at once, straight into pinned memory, so reading overlaps the transfer and the host keeps no
    /// copy. A call covers a part of a tensor, or several that follow each other in `tensors` and
    /// in the source. A part starts a multiple of 4 KiB into its tensor. The buffer starts with arbitrary bytes, which may be left over from other
    /// data. Like a body, `read` may not wait for the runtime. If it fails, this returns its error
    /// and keeps nothing.
    ///
    /// ```
    /// use warpline::{Error, Packing, Runtime, Stored};
    ///
    /// let rt = Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let file = [1, 0, 2, 0, 7];
    /// let tensors = [Stored::new::<[u8; 2]>(0, 2), Stored::new::<u8>(4, 1)];
    /// let tensors = rt.load(tensors, Packing::default(), |offset, buffer| {
    ///     buffer.copy_from_slice(&file[offset as usize..][..buffer.len()]);
    ///     Ok::<_, Error>(())
    /// })?;
    /// assert_eq!(tensors[1].typed::<u8>().unwrap().to_vec()?, [7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn load<E: From<Error> + Send>(
        &self,
        tensors: impl IntoIterator<Item = Stored>,
        packing: Packing,
        read: impl Fn(u64, &mut [u8]) -> Result<(), E> + Sync,
    ) -> Result<Collection<'static>, E> {
        Load::run(self, tensors, packing, read, |load| load.collection())
    }

    /// [`load`](Self::load) for other code, such as PyTorch, which may use and change the tensors
    /// on any stream from the moment that this returns.
    ///
    /// They are never evicted, and count against no budget. If the device is full, this
    /// [trims](Self::trim) the runtime before it gives up.
    ///
    /// ```
    /// use warpline::{Error, Packing, Runtime, Stored};
    ///
    /// let rt = Runtime::builder().devices("cpu".parse()?).build()?;
    /// let buffers = rt.load_buffers([Stored::new::<u8>(0, 3)], Packing::default(), |_, buffer| {
    ///     buffer.fill(7);
    ///     Ok::<_, Error>(())
    /// })?;
    /// drop(rt);
    /// // SAFETY: the buffer is on the host, and has these bytes.
    /// assert_eq!(unsafe { *(buffers[0].address() as *const [u8; 3]) }, [7, 7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn load_buffers<E: From<Error> + Send>(
        &self,
        tensors: impl IntoIterator<Item = Stored>,
        packing: Packing,
        read: impl Fn(u64, &mut [u8]) -> Result<(), E> + Sync,
    ) -> Result<Vec<Buffer>, E> {
        Load::run(self, tensors, packing, read, |load| load.buffers())
    }

    /// [`load`](Self::load) into tensors that exist, each given with its offset in the source. It
    /// takes no other memory on a device.
    ///
    /// A datum is written like a task's output: on a device that has it, or else at the
    /// [default place](Self::default_place). If this fails, the tensors hold arbitrary bytes.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let (file, tensor) = ([1, 2, 3, 4], rt.zeros::<u8>(2)?);
    /// rt.load_into([(1, &tensor)], |offset, buffer| {
    ///     buffer.copy_from_slice(&file[offset as usize..][..buffer.len()]);
    ///     Ok::<_, warpline::Error>(())
    /// })?;
    /// assert_eq!(tensor.to_vec()?, [2, 3]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn load_into<'a, E: From<Error> + Send>(
        &self,
        tensors: impl IntoIterator<Item = (u64, impl Into<Existing<'a>>)>,
        read: impl Fn(u64, &mut [u8]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let tensors = tensors.into_iter().map(|(offset, tensor)| (offset, tensor.into()));
        // SAFETY: an upload passes buffers that are its own to write.
        let read = |offset, buffer: *mut [u8]| read(offset, unsafe { &mut *buffer });
        bulk::transfer_existing(self, Direction::Upload, tensors, read)
    }

    /// Passes the tensors' bytes to `write`, each at its offset, and waits for that. It is ordered
    /// like a task that reads them.
    ///
    /// Several threads call `write` at once and in any order, with a tensor or a part of one. From a
    /// device the bytes come through pinned memory, and the host keeps no copy. Like a body, `write`
    /// may not wait for the runtime. If it fails, this returns its error.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let tensors = rt.upload([rt.data(vec![1u8, 2]), rt.data(vec![3])])?;
    /// let file = std::sync::Mutex::new([0; 4]);
    /// rt.store([(0, &tensors[0]), (3, &tensors[1])], |offset, bytes| {
    ///     file.lock().unwrap()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    ///     Ok::<_, warpline::Error>(())
    /// })?;
    /// assert_eq!(*file.lock().unwrap(), [1, 2, 0, 3]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn store<'a, E: From<Error> + Send>(
        &self,
        tensors: impl IntoIterator<Item = (u64, impl Into<Existing<'a>>)>,
        write: impl Fn(u64, &[u8]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let tensors = tensors.into_iter().map(|(offset, tensor)| (offset, tensor.into()));
        // SAFETY: a download passes buffers that nothing writes meanwhile.
        let write = |offset, bytes: *mut [u8]| write(offset, unsafe { &*bytes });
        bulk::transfer_existing(self, Direction::Download, tensors, write)
    }
}
