//! Writes a matrix in its own type, layout and byte order.

use std::io::{self, Write};

use npyz::{DType, Order, WriteOptions, WriterBuilder};

use super::CHUNK;
use crate::{DenseRef, Layout, Scalar};

pub(in crate::file) fn write_header<T: Scalar>(
    out: &mut impl Write,
    (rows, cols): (usize, usize),
    layout: Layout,
    vector: bool,
) -> io::Result<()> {
    let shape = [rows as u64, cols as u64];
    let (shape, order) = match layout {
        _ if vector && cols == 1 => (&shape[..1], Order::C),
        Layout::RowMajor => (&shape[..], Order::C),
        Layout::ColumnMajor => (&shape[..], Order::Fortran),
    };
    let byte_order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let kind = if T::IS_COMPLEX { 'c' } else { 'f' };
    let name = format!("{byte_order}{kind}{}", size_of::<T>());
    let dtype = DType::Plain(name.parse().map_err(io::Error::other)?);
    WriteOptions::new_header_only()
        .dtype(dtype)
        .shape(shape)
        .order(order)
        .writer(&mut *out)
        .write_header_only()?;
    Ok(())
}

pub(in crate::file) fn write_values<T: Scalar>(
    out: &mut impl Write,
    matrix: DenseRef<'_, T>,
    report: &mut dyn FnMut(u64),
) -> io::Result<()> {
    let (mut done, mut reported) = (0, 0);
    for chunk in matrix.lines().flat_map(|line| line.chunks(CHUNK)) {
        if done - reported >= CHUNK {
            report(done as u64);
            reported = done;
        }
        out.write_all(bytemuck::cast_slice(chunk))?;
        done += chunk.len();
    }
    Ok(())
}
