//! Tells a matrix from other text, by the start of the file.

use warpline_io::Input;

use super::cells::Cells;
use super::records::Records;
use super::separator;
use super::value::is_number;

/// Whether `start` has rows of numbers, all of one length, and besides them only comments.
pub(in crate::file) fn is_only_numbers(start: &[u8]) -> bool {
    let mut records = Records::new(Box::new(whole_cells(start)), None);
    let (mut cells, mut width) = (None, None);
    loop {
        match records.advance() {
            Ok(true) => {}
            Ok(false) => return width.is_some(),
            Err(_) => return false,
        }
        let text = records.text();
        let cells =
            cells.get_or_insert_with(|| Cells::new(separator::of_record(text).unwrap_or(b' ')));
        let is_numbers =
            cells.split(text).is_ok() && cells.len() > 0 && cells.iter().all(is_number);
        if !is_numbers || *width.get_or_insert(cells.len()) != cells.len() {
            return false;
        }
    }
}

/// Drops the line that the end of `start` may have cut or, if that is the first, its last cell.
fn whole_cells(start: &[u8]) -> &[u8] {
    if start.len() < Input::START {
        return start;
    }
    let last_of = |ends: &[u8]| start.iter().rposition(|byte| ends.contains(byte));
    &start[..last_of(b"\r\n").or_else(|| last_of(b",;\t ")).unwrap_or(0)]
}
