//! The integer instance, and what the macro declares.

use warpline_eval::tables::{Entries, Tables};
use warpline_eval::{Number, Pair, S, Score, weights};

weights! {
    static WEIGHTS: Weights {
        grid: [[Score; 2]; 1] = [[S(1, -2), S(-3, 4)]];
        [r#loop]
        /// A table whose name is a keyword.
        r#type: i32 = 5;
        []
        none: [[i32; 3]; 0] = [];
    }
}

#[test]
fn packed_arithmetic_is_that_of_each_half() {
    let values = [-5000, -257, -1, 0, 1, 3, 256, 4999];
    let pairs = Vec::from_iter(values.iter().flat_map(|&mg| values.map(|eg| (mg, eg))));
    let halves = |score: Score| (score.mg(), score.eg());
    for &(a, b) in &pairs {
        let first = Score::new(a, b);
        assert_eq!(halves(-first), (-a, -b));
        assert_eq!(halves(first * -6), (a * -6, b * -6));
        assert_eq!(halves(first / -7), (a / -7, b / -7));
        for &(c, d) in &pairs {
            assert_eq!(halves(first + Score::new(c, d)), (a + c, b + d));
            assert_eq!(halves(first - Score::new(c, d)), (a - c, b - d));
        }
    }
}

#[test]
fn a_score_holds_the_ends_of_both_halves_in_four_bytes() {
    for (mg, eg) in [(i16::MIN, i16::MIN), (i16::MIN, i16::MAX), (i16::MAX, i16::MIN)] {
        assert_eq!((S(mg, eg).mg(), S(mg, eg).eg()), (mg.into(), eg.into()));
    }
    assert_eq!(size_of::<Weights>(), 3 * 4);
}

#[test]
fn the_integer_functions_are_the_plain_ones() {
    assert_eq!([(-3).at_least(0), 3.at_least(0), 9.at_most(5)], [0, 3, 5]);
    assert_eq!([1.select(7, 8), 0.select(7, 8)], [7, 8]);
    assert_eq!([0, 100, i32::MIN].map(|x| x.sigmoid(100, 1000)), [500, 731, 0]);
}

#[test]
fn tables_are_declared_with_their_names_shapes_and_values() {
    let declared = Weights::declarations().into_iter();
    let found = Vec::from_iter(declared.map(|t| (t.name, t.shape, t.has_pairs, t.values)));
    let expected = [
        ("grid", vec![1, 2], true, vec![1, -2, -3, 4]),
        ("type", vec![], false, vec![5]),
        ("none", vec![0, 3], false, vec![]),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_name_in_brackets_begins_a_group_and_empty_brackets_end_it() {
    let groups = Weights::declarations().into_iter().map(|table| table.begins_group);
    assert_eq!(Vec::from_iter(groups), [None, Some("loop"), Some("")]);
}

#[test]
fn tables_are_filled_in_the_order_of_their_declaration() {
    struct Count(i32);

    impl Entries<i32> for Count {
        fn number(&mut self) -> i32 {
            self.0 += 1;
            self.0
        }

        fn pair(&mut self) -> Score {
            Score::new(self.number(), 0)
        }
    }

    let filled = Weights::filled(&mut Count(0));
    assert_eq!((filled.grid, filled.r#type), ([[S(1, 0), S(2, 0)]], 3));
}
