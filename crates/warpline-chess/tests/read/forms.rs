//! Each text form, as its writers write it.

use warpline_chess::{Form, Position};

use crate::files::{A, read, rows, text, usual};

#[track_caller]
fn reads_as(form: Form, scored: bool, templates: &[&str]) {
    for template in templates {
        let data = read(text(template));
        assert_eq!(rows(&data), usual(scored), "{template}");
        let file = &data.files[0];
        assert_eq!((file.positions, file.wins, file.draws, file.losses), (3, 1, 1, 1));
        assert_eq!(
            (file.form, file.scored, file.skipped),
            (form, 3 * u64::from(scored), 0),
            "{template}"
        );
    }
}

#[test]
fn results_in_brackets() {
    let plain = ["<A> [0.0]\n<B> [0.5]\n<C> [1.0]", "<a> [0]\n<b>[1/2-1/2]\n<c> [ 1-0 ];\n"];
    reads_as(Form::Brackets, false, &plain);
    reads_as(Form::Brackets, true, &["<A> [0.0] -105\n<B> [0.5] 0\n<C> [1.0] +230\n"]);
}

#[test]
fn epd_opcodes() {
    let plain = [
        "<a> c9 \"0-1\";\n<b> c9 \"1/2-1/2\";\n<c> c9 \"1-0\";\n",
        "<A> c9 0-1\n<b> bm O-O; c9 \"0.5\"; id \"x\";\n<c> c0 \"a; c9 0-1\"; c9 \"1-0\";\n",
        "<A>; b2b3 - pgn=0.0 len=80\n<B>; a8a7 - pgn=0.5 len=9\n<C>; e2e4 - pgn=1.0 len=173\n",
        "<a> c0 x; c1 0-1;\n<b> c2 \"1/2-1/2\";\n<c> c0 \"0-1\"; c9 \"1-0\";\n",
    ];
    reads_as(Form::Epd, false, &plain);
    let scored = "<a> ce -105; c9 \"0-1\";\n<b> ce 0; c9 \"1/2-1/2\";\n<c> c9 \"1-0\"; ce 230;\n";
    reads_as(Form::Epd, true, &[scored]);
}

#[test]
fn an_epd_score_is_the_movers() {
    let position: Position = text("<b> ce 40; c9 \"0-1\";").parse().unwrap();
    assert_eq!((position.score(), position.result()), (Some(-40), 0.0));
}

#[test]
fn fields_between_semicolons_bars_or_spaces() {
    reads_as(Form::Semicolons, false, &["<A>;b\n<B>;d\n<C>;w\n", "<a>; 0\n<b>; 0,5\n<c>; 1;\n"]);
    let bars = [
        "<A> | -105 | 0.0\n<B> | 0 | 0.5\n<C> | 230 | 1.0\n",
        "<a>|-105|0\n<b>|0|1/2\n<c>|230|[1.0]\n",
        "<A> | 0.0 | -105\n<B> | 0.5 | 0\n<C> | 1.0 | 230\n",
    ];
    reads_as(Form::Bars, true, &bars);
    let words = [
        "<A> 0-1\n<B> 1/2-1/2\n<C> 1-0\n",
        "<a> Black\n<b> DRAW\n<c> white\n",
        "<A> loss\n<B> \"draw\";\n<C> win\n",
        "<A> 0\n<B> 0.5\n<C> 1\n",
        "<a> 0.0\n<b> 5.0e-01\n<c> 1.000\n",
    ];
    reads_as(Form::Spaces, false, &words);
    reads_as(Form::Spaces, true, &["<A> -105 [0.0]\n<B> 0 [0.5]\n<C> 230 [1.0]\n"]);
}

#[test]
fn csv_without_a_header() {
    let plain =
        ["<A>,0\n<B>,0.5\n<C>,1\n", "0-1,<A>\n1/2-1/2,<B>\n1-0,<C>\n", "<a>\t0\n<b>\t.5\n<c>\t1"];
    reads_as(Form::Csv, false, &plain);
    let scored = [
        "sep=,\n0,-105,<A>\n0.5,0,<B>\n1,230,<C>\n",
        "<A>,-105,0.0\n<B>,0,0.5\n<C>,230,1.0\n",
        "\"<A>\",\"0\",\"-105\"\n\"<B>\",\"0,5\",\"0\"\n\"<C>\",\"1\",\"230\"\n",
    ];
    reads_as(Form::Csv, true, &scored);
}

#[test]
fn a_header_names_the_columns_in_any_order() {
    let scored = [
        "fen,score,result\n<A>,-105,0\n<B>,0,0.5\n<C>,230,1\n",
        "Game Result;Eval (cp);FEN\n0;-105;<A>\n0,5;0;<B>\n1;230;<C>\n",
        ",FEN,note,wdl,cp\n0,<A>,\"a, \"\"b\"\"\",0,-105\n1,<B>,,0.5,0\n2,<C>,it's,1,230\n",
        "\tscore\tfen\toutcome\n7\t-105\t<a>\tb\n\t0\t<b>\td\n9\t230\t<c>\tw\n",
        "Exported 1/2/2024\nsep=,\n\nfen,eval,label,\n<A>,-105,0,\n<B>,0,0.5,\n<C>,230,1,\n",
        "fen,cp,wdl\n<A>,-105,0\nfen,cp,wdl\n<B>,0,0.5\n<C>,230,1\n",
    ];
    reads_as(Form::Csv, true, &scored);
    reads_as(Form::Csv, false, &["fen,ply,result,cp\n<A>,1,0,\n<B>,2,0.5,NA\n<C>,3,1\n"]);
}

#[test]
fn lines_that_explain_themselves_may_be_mixed() {
    let mixed = ["<A> [0.0]\n<b> c9 \"1/2-1/2\";\n<C>;w\n", "<A> [0.0]\n<B>,0.5\n<C> | | 1.0\n"];
    reads_as(Form::Brackets, false, &mixed);
}

#[test]
fn scores_with_a_point_are_pawns_throughout_their_file() {
    let position: Position = text("<A> | 1.05 | 0.0").parse().unwrap();
    assert_eq!((position.result(), position.score()), (0.0, Some(105)));
    let scores = |template| {
        let data = read(text(template));
        let scores: Vec<_> = data.positions.iter().flat_map(Position::score).collect();
        (scores, data.files[0].scores_in_pawns)
    };
    assert_eq!(scores("<A>;-1,05;0\n<B>;2;0,5\n<C>;0,3;1\n"), (vec![-105, 200, 30], true));
    assert_eq!(scores("<A>,-105.0,0\n<B>,2.0,0.5\n<C>,30.0,1\n"), (vec![-105, 2, 30], false));
    assert_eq!(scores("<A> [0.0] -100000\n<B> [0.5] 32768\n"), (vec![-32767, 32767], false));
}

#[test]
fn a_result_may_lie_between_a_loss_and_a_win() {
    let data = read(text("<A> [0.25]\n<A> [0.75]\n<A> [0.8]"));
    assert_eq!(rows(&data), [0.25, 0.75, 0.8].map(|result| (A.into(), result, None)));
    assert_eq!((data.files[0].wins, data.files[0].draws, data.files[0].losses), (2, 0, 1));
}

#[test]
fn castling_rights_keep_their_rooks() {
    let rights = |board: &str, rights: &str| {
        let position: Position = format!("{board} w {rights} - 7 [1.0]").parse().unwrap();
        position.fen().split(' ').nth(2).unwrap().to_owned()
    };
    assert_eq!(rights("1r1k2r1/8/8/8/8/8/8/1R1K2R1", "GBgb"), "KQkq");
    assert_eq!(rights("rr1k2rr/8/8/8/8/8/8/RR1K2RR", "GAhb"), "GQkb");
    assert_eq!(rights("rr1k2rr/8/8/8/8/8/8/RR1K2RR", "Kq"), "Kq");
    assert_eq!(rights("r6r/4k3/8/8/8/8/8/4K2R", "KQkq"), "K");
}
