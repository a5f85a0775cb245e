//! Which weights lie on boards, and on which squares.

use std::ops::Range;

use warpline_fit::{Parameters, Table};

/// How a table is made of boards.
#[derive(Clone, Copy)]
pub struct Boards {
    /// How many of its last dimensions they take.
    pub dims: usize,
    /// The entries of each: 64, or 48 without the ranks that no pawn stands on.
    pub size: usize,
}

impl Boards {
    pub fn of(table: &Table) -> Option<Self> {
        let name = table.name.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let is_by_square = has(&["psq", "pcsq", "pst", "square"]);
        let (dims, size) = match table.shape[..] {
            // These go by a count, whatever their length.
            _ if has(&["safety", "danger", "mobility"]) && !is_by_square => return None,
            [.., 64 | 384 | 768] => (1, 64),
            [.., 48] => (1, 48),
            [.., 6, 8, 8] => (2, 64),
            [.., 8, 8] if is_by_square => (2, 64),
            [.., 6, 8] if is_by_square && has(&["pawn"]) => (2, 48),
            _ => return None,
        };
        Some(Self { dims, size })
    }

    /// The rows of a full board that come before a board's first.
    pub fn first_row(self) -> usize {
        (64 - self.size) / 16
    }
}

/// Names weights with their squares.
pub struct Squares<'a> {
    parameters: &'a Parameters,
    /// The weights of each table of boards, with the numbers in an entry.
    tables: Vec<(Range<usize>, usize, Boards)>,
    /// Whether the boards begin with the far rank.
    pub starts_at_a8: bool,
}

impl<'a> Squares<'a> {
    /// Engines count squares from a1 or from a8. Pieces stand mostly in their own half, so the half
    /// of the boards that more positions depend on, by `usage`, is White's.
    pub fn new(parameters: &'a Parameters, usage: &[u64]) -> Self {
        let tables = parameters.tables().iter().filter_map(|table| {
            Some((table.range.clone(), 1 + usize::from(table.has_pairs), Boards::of(table)?))
        });
        let squares = Self { parameters, tables: tables.collect(), starts_at_a8: false };
        let mut halves = [0; 2];
        for weight in squares.tables.iter().flat_map(|(weights, ..)| weights.clone()) {
            halves[squares.place(weight).map_or(0, |place| place / 32)] += usage[weight];
        }
        Self { starts_at_a8: halves[1] > halves[0], ..squares }
    }

    /// `squares[1][18].eg (c3)` for `squares[1][18].eg`. Any other name stays as it is.
    pub fn with_square(&self, name: &str) -> String {
        match self.parameters.find(name).as_deref() {
            Ok(&[weight]) => self.name(weight, self.starts_at_a8),
            _ => name.into(),
        }
    }

    /// With its square, if it has one.
    pub fn name(&self, weight: usize, starts_at_a8: bool) -> String {
        let name = self.parameters.name_of(weight).unwrap_or_default();
        match self.square(weight, starts_at_a8) {
            Some(square) => format!("{name} ({square})"),
            None => name,
        }
    }

    pub fn square(&self, weight: usize, starts_at_a8: bool) -> Option<String> {
        let square = self.place(weight)? ^ if starts_at_a8 { 56 } else { 0 };
        Some(format!("{}{}", char::from(b'a' + square as u8 % 8), square / 8 + 1))
    }

    /// Its index on a full board.
    fn place(&self, weight: usize) -> Option<usize> {
        let at = self.tables.partition_point(|(weights, ..)| weights.end <= weight);
        let (weights, width, boards) = self.tables.get(at)?;
        Some(weight.checked_sub(weights.start)? / width % boards.size + 8 * boards.first_row())
    }
}
