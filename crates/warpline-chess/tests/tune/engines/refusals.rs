//! Terms that are refused, each with its line and its cause.

use super::read;

const HEAD: &str = "warpline-terms 1\npairs p[2][2]\nnumbers n\n";

#[track_caller]
fn assert_refused(text: &str, line: usize, cause: &str) {
    let message = read(text).map(drop).expect_err(cause).to_string();
    let place = format!("0.terms, line {line}: ");
    assert!(message.contains(&place) && message.contains(cause), "{message}\nlacks {place}{cause}");
}

#[test]
fn a_bad_head() {
    for (text, line, cause) in [
        ("", 1, "there is nothing"),
        ("\nMy Engine 1.0 by me", 2, "is `My Engine 1.0 by me`"),
        ("warpline-terms 2", 1, "version `2`"),
        ("warpline-terms 1\nposition", 2, "declares no weights"),
        ("warpline-terms 1\nview black", 2, "`white` or `mover`"),
        ("warpline-terms 1\nname a\nname b", 3, "`name` comes twice"),
        ("warpline-terms 1\npairs a\nnumbers a", 3, "`a` comes twice"),
        ("warpline-terms 1\npairs a[2] 1 2 3", 2, "has 3 values, and its shape needs 4"),
        ("warpline-terms 1\npairs a[-1]", 2, "a table, such as"),
        ("warpline-terms 1\nnumbers a nan", 2, "a finite number, and found `nan`"),
        ("warpline-terms 1\nnumbers a[99999999999999999999][4]", 2, "beyond the limits"),
        ("warpline-terms 1\nformula a\nnumbers a", 3, "must come before the formula"),
        ("warpline-terms 1\ngroup king a b", 2, "one name, for the tables that follow"),
        ("warpline-terms 1\ngroup king.mg", 2, "found `king.mg`"),
        ("warpline-terms 1\ngroup a\nnumbers a", 3, "`a` names both a group and a table"),
        ("warpline-terms 1\nnumbers a\ngroup a", 3, "`a` names both"),
        ("warpline-terms 1\ngroup a\nnumbers b\ngroup\nnumbers a", 5, "`a` names both"),
        ("warpline-terms 1\nweights a", 2, "found `weights a`"),
    ] {
        assert_refused(text, line, cause);
    }
}

#[test]
fn a_bad_formula() {
    let (deep, long) = ("(".repeat(100_000), "n+".repeat(100_000));
    for (formula, cause) in [
        ("", "a number, a name or `(`, and found nothing"),
        ("n n", "an operator or the end"),
        ("(n", "an operator or `)`"),
        ("a = n", "an operator or `;`"),
        ("n > 0", "found `> 0`"),
        ("1.2.3", "a finite number"),
        ("max(n)", "no function `max` of 1 arguments"),
        ("p[0]", "needs `p[0].mg`"),
        ("s + s.mg", "needs `s.mg`"),
        ("n.eg", "`n` is a number"),
        ("q[1]", "`q` is not a weight"),
        (&deep, "nested over 128 deep"),
        (&long, "over 65,536 operations"),
    ] {
        assert_refused(&format!("{HEAD}formula {formula}"), 4, cause);
    }
}

#[test]
fn a_bad_record() {
    let fen = "4k3/8/8/8/8/8/8/4K3 w - - 0 1";
    let labelled = format!("end\nposition {fen} [0.0]\nresult 1\nformula n");
    for (lines, line, cause) in [
        ("sum score p[2][0]", 6, "`p[2][0]` is no entry of `p[2][2]`"),
        ("sum score p[0][2]", 6, "`p[0][2]` is no entry"),
        ("sum score p", 6, "`p` is no entry"),
        ("sum score 5", 6, "`5` is no entry of the tables, which have 5"),
        ("sum score n=2", 6, "a term, such as"),
        ("sum score n:", 6, "a finite number, and found nothing"),
        ("sum score n:1/0", 6, "a finite number"),
        ("sum score n:1e39", 6, "a finite number"),
        ("sum 0:1", 6, "a name"),
        ("result 1", 6, "`result` comes twice"),
        ("evaluation 3", 6, "found `evaluation 3`"),
        ("sum score\nconst phase 17", 4, "such as 17/24"),
        ("sum score", 4, "no `sum phase` or `const phase`"),
        ("sum scroe", 4, "no `scroe`"),
        ("formula a\nconst a 1\nconst b 1", 4, "no sum or constant `b`"),
        ("formula a\nconst a 1\nsum a", 4, "`a` comes twice"),
        ("formula a\nsum a p[0]", 4, "needs `a.mg`"),
        ("position", 4, "has no `end`"),
        ("formula n\nend\nposition\nformula n", 8, "no `result`"),
        (&format!("formula n\n{labelled}"), 8, "not the label of its FEN"),
        ("formula n\nend\nposition 8/8 w\nresult 1\nformula n", 8, "8/8"),
    ] {
        assert_refused(&format!("{HEAD}position\nresult 1\n{lines}\nend\n"), line, cause);
    }
    assert_refused(&format!("{HEAD}position\nresult 1\nformula n\n"), 4, "has no `end`");
    assert_refused(
        &format!("{HEAD}view mover\nposition\nresult 1\nformula n\nend"),
        5,
        "needs a FEN",
    );
}

#[test]
fn an_endless_line_and_a_file_without_records() {
    assert_refused(&format!("{HEAD}{}", "1".repeat(20 << 20)), 1, "16 MiB");
    assert!(read(HEAD).unwrap_err().to_string().ends_with("0.terms: the file has no positions"));
}
