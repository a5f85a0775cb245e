//! Naming weights.

use warpline_fit::{Error, Parameters};

fn tables() -> Parameters {
    let mut parameters = Parameters::new();
    parameters.scalars("misc", "tempo", &[], |_| 9.0).unwrap();
    parameters.pairs("board", "squares", &[2, 12], |index| [index as f64, -1.0]).unwrap();
    parameters.scalars("misc", "scale", &[2], |_| 64.0).unwrap();
    parameters
}

#[test]
fn a_name_covers_a_group_a_table_or_a_part_of_one() {
    let find = |name| tables().find(name).unwrap();
    assert_eq!(find("misc"), [0, 49, 50]);
    assert_eq!(find("squares"), Vec::from_iter(1..49));
    assert_eq!(find("squares[1]"), Vec::from_iter(25..49));
    assert_eq!(find("squares[0][1]"), [3, 4]);
    assert_eq!(find("board.eg"), Vec::from_iter((2..49).step_by(2)));
    for index in 0..51 {
        assert_eq!(tables().find(&tables().name_of(index).unwrap()).unwrap(), [index]);
    }
    assert_eq!(tables().name_of(51), None);
}

#[test]
fn a_pattern_covers_all_that_it_matches() {
    let find = |name| tables().find(name).unwrap();
    assert_eq!(find("*"), Vec::from_iter(0..51));
    assert_eq!(find("m*"), find("misc"));
    assert_eq!(find("*e*o"), [0]);
    assert_eq!(find("s???e"), [49, 50]);
    assert_eq!(find("*.eg"), find("squares.eg"));
    assert_eq!(find("squares[*][8].*"), [17, 18, 41, 42]);
    assert_eq!(find("s*[1]"), Vec::from_iter((25..49).chain([50])));
    assert_eq!(find("squares[0][0, 11].mg"), [1, 23]);
    for name in ["[10..12]", "[10..=11]", "[10-11]", "[10:12]", "[10..]", "[10,11,11]"] {
        assert_eq!(tables().find(&format!("squares[..1]{name}")).unwrap(), [21, 22, 23, 24]);
    }
}

#[test]
fn all_but_some_names_can_be_frozen() {
    let mut parameters = tables();
    parameters.freeze("scale[0]").unwrap();
    let before = parameters.clone();
    assert!(parameters.freeze_except(&["tempo", "none"]).is_err() && parameters == before);
    parameters.freeze_except(&["misc", "squares[0][0].eg"]).unwrap();
    assert_eq!(Vec::from_iter((0..51).filter(|&at| !parameters.is_frozen(at))), [0, 2, 50]);
}

#[test]
fn a_name_that_covers_nothing_is_an_error() {
    for name in [
        "",
        "square",
        "squares[2]",
        "squares[0][1",
        "squares[",
        "tempo.mg",
        "tempo[0]",
        "misc[0]",
        "squares.",
        "x*",
        "tempo?",
        "*[2][0]",
        "squares[*][*][*]",
        "squares[0][4..13]",
        "squares[0][1,12]",
        "squares[0][4..4]",
        "squares[0][5-4]",
        "squares[0][-1]",
        "squares[]",
        "squares[0]x",
        "squares[0..=18446744073709551615]",
    ] {
        assert!(matches!(tables().freeze(name), Err(Error::UnknownName { .. })), "{name}");
    }
}

#[test]
fn unsound_tables_and_bounds_change_nothing() {
    let mut parameters = tables();
    for (group, name) in
        [("misc", "tempo"), ("misc", "board"), ("tempo", "new"), ("misc", "a.b"), ("", "new")]
    {
        assert!(matches!(
            parameters.scalars(group, name, &[1], |_| 0.0),
            Err(Error::BadName { .. })
        ));
    }
    assert!(parameters.scalars("misc", "new", &[1], |_| f64::NAN).is_err());
    assert!(parameters.pairs("misc", "new", &[usize::MAX, 2], |_| [0.0; 2]).is_err());
    assert!(parameters.bound("tempo", 1.0..=f64::NAN).is_err());
    assert!(parameters.set_values(&[0.0; 50]).is_err());
    assert!(parameters.set_values(&[f64::INFINITY; 51]).is_err());
    assert_eq!(parameters, tables());
}

#[test]
fn new_values_keep_to_the_bounds_and_move_a_frozen_weight() {
    let mut parameters = tables();
    parameters.bound("scale", 1.0..=f64::INFINITY).unwrap();
    parameters.freeze("tempo").unwrap();
    parameters.set_values(&[0.0; 51]).unwrap();
    assert_eq!((parameters.limits(0), parameters.values()[50]), ([0.0; 2], 1.0));
}
