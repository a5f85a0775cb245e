//! What [`weights!`](crate::weights) tells a tuner. Only that macro implements [`Tables`], and the
//! hidden items here are not for engines to use.

use crate::{Number, Pair, Score};

/// Declares named tables of weights: a struct that is generic over a [`Number`], and a static that
/// holds its values for play.
///
/// A table is a [`Score`], an `i32`, or nested arrays of either. Write its values as plain
/// literals, so that the tuner can replace them.
///
/// `[name]` puts the tables that follow into a group, which the tuner can freeze or bound as one.
/// `[]` puts them into none again.
///
/// ```
/// use warpline_eval::{S, Score, weights};
///
/// weights! {
///     /// In centipawns.
///     pub static WEIGHTS: Weights {
///         /// Pawn and knight.
///         material: [Score; 2] = [S(80, 110), S(320, 300)];
///
///         [king]
///         attacks: [[i32; 2]; 2] = [[1, 2], [3, 4]];
///     }
/// }
///
/// assert_eq!((WEIGHTS.material[1], WEIGHTS.attacks[1][0]), (S(320, 300), 3));
/// ```
#[macro_export]
macro_rules! weights {
    ($(#[$about:meta])* $visibility:vis static $static:ident: $struct:ident {
        $(
            $([$($group:ident)?])?
            $(#[$about_table:meta])* $table:ident: $type:ty = $values:expr;
        )+
    }) => {
        $(#[$about])*
        #[derive(Clone)]
        $visibility struct $struct<N: $crate::Number = i32> {
            $($(#[$about_table])* pub $table: <$type as $crate::tables::Table>::Of<N>,)+
        }

        $(#[$about])*
        $visibility static $static: $struct = $struct { $($table: $values,)+ };

        impl $crate::tables::Tables for $struct {
            type Of<N: $crate::Number> = $struct<N>;

            fn playing() -> &'static Self {
                &$static
            }

            fn declarations() -> ::std::vec::Vec<$crate::tables::Declaration> {
                ::std::vec![$(
                    $crate::tables::Declaration::of::<$type>(stringify!($table), &$static.$table)
                        $(.beginning_group(stringify!($($group)?)))?
                ),+]
            }

            fn filled<N: $crate::Number>(
                entries: &mut impl $crate::tables::Entries<N>,
            ) -> $struct<N> {
                $struct { $($table: <$type as $crate::tables::Table>::filled(entries),)+ }
            }
        }
    };
}

/// The struct that [`weights!`](crate::weights) declares.
pub trait Tables {
    /// The struct for a kind of number.
    type Of<N: Number>: Send + Sync + 'static;

    /// The values in the source.
    #[doc(hidden)]
    fn playing() -> &'static Self::Of<i32>;

    /// The tables, in their order.
    #[doc(hidden)]
    fn declarations() -> Vec<Declaration>;

    /// Takes the tables' entries in that order, each table's row-major.
    #[doc(hidden)]
    fn filled<N: Number>(entries: &mut impl Entries<N>) -> Self::Of<N>;
}

/// A supply of entries.
#[doc(hidden)]
pub trait Entries<N: Number> {
    /// The next entry, which is a number.
    fn number(&mut self) -> N;

    /// The next entry, which is a pair.
    fn pair(&mut self) -> N::Pair;
}

/// One table.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration {
    /// The name of its field.
    pub name: &'static str,
    /// The group that it and the tables after it are in, if that changes here. Empty for none.
    pub begins_group: Option<&'static str>,
    /// Empty for a single entry.
    pub shape: Vec<usize>,
    /// Whether its entries are pairs.
    pub has_pairs: bool,
    /// Row-major, and two for a pair.
    pub values: Vec<i32>,
}

impl Declaration {
    /// The declaration of a table with these values.
    pub fn of<T: Table>(name: &'static str, table: &T) -> Self {
        let mut declaration = Self { name: name.trim_start_matches("r#"), ..Self::default() };
        T::describe(&mut declaration);
        table.append_to(&mut declaration.values);
        declaration
    }

    /// The same, as the first of a group.
    #[must_use]
    pub fn beginning_group(self, name: &'static str) -> Self {
        Self { begins_group: Some(name.trim_start_matches("r#")), ..self }
    }
}

/// A [`Score`], an `i32`, or an array of tables.
#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "a table is a `Score`, an `i32` or arrays of either")]
pub trait Table {
    /// The table for a kind of number.
    type Of<N: Number>: Copy + Send + Sync + 'static;

    /// Sets the shape, and whether there are pairs.
    fn describe(declaration: &mut Declaration);

    /// Appends the values.
    fn append_to(&self, values: &mut Vec<i32>);

    /// Takes the entries, row-major.
    fn filled<N: Number>(entries: &mut impl Entries<N>) -> Self::Of<N>;
}

impl Table for i32 {
    type Of<N: Number> = N;

    fn describe(_: &mut Declaration) {}

    fn append_to(&self, values: &mut Vec<i32>) {
        values.push(*self);
    }

    fn filled<N: Number>(entries: &mut impl Entries<N>) -> N {
        entries.number()
    }
}

impl Table for Score {
    type Of<N: Number> = N::Pair;

    fn describe(declaration: &mut Declaration) {
        declaration.has_pairs = true;
    }

    fn append_to(&self, values: &mut Vec<i32>) {
        values.extend([self.mg(), self.eg()]);
    }

    fn filled<N: Number>(entries: &mut impl Entries<N>) -> N::Pair {
        entries.pair()
    }
}

impl<T: Table, const LEN: usize> Table for [T; LEN] {
    type Of<N: Number> = [T::Of<N>; LEN];

    fn describe(declaration: &mut Declaration) {
        declaration.shape.push(LEN);
        T::describe(declaration);
    }

    fn append_to(&self, values: &mut Vec<i32>) {
        self.iter().for_each(|table| table.append_to(values));
    }

    fn filled<N: Number>(entries: &mut impl Entries<N>) -> Self::Of<N> {
        std::array::from_fn(|_| T::filled(entries))
    }
}
