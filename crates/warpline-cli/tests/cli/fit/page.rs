//! `--report`.

use super::with_positions;
use crate::folder::{Folder, number};

fn page(folder: &Folder) -> String {
    String::from_utf8(folder.bytes("r.html")).unwrap()
}

/// What stands between each `open` and the next `close`.
fn between<'a>(text: &'a str, open: &str, close: &str) -> Vec<&'a str> {
    text.split(open).skip(1).map(|rest| rest.split_once(close).unwrap().0).collect()
}

/// A file of terms whose positions all use one weight.
fn terms(head: &str, weight: &str) -> String {
    let record = |result| format!("position\nresult {result}\nsum score {weight}\nend\n");
    format!("warpline-terms 1\n{head}\n{}", [1, 1, 0].map(record).concat().repeat(10))
}

#[test]
fn a_page_has_the_numbers_of_its_tune() {
    let folder = with_positions();
    let result = folder.json("tune fit a.txt --optimizer newton --epochs 3 --report r.html");
    let page = page(&folder);
    let losses = |keys: [&str; 2]| keys.map(|key| format!("{:.8}", number(&result[key])));
    let [[start, end], [held_start, held_end]] =
        [["start_loss", "loss"], ["start_holdout_loss", "holdout_loss"]].map(losses);
    let dots = between(&page, "<title>epoch ", "<");
    let expected = [(0, start), (3, end), (0, held_start), (3, held_end)];
    let expected = expected.map(|(epoch, loss)| format!("{epoch}: {loss}"));
    assert_eq!([dots[0], dots[3], dots[4], dots[7]], expected.each_ref().map(String::as_str));

    assert_eq!(page.matches("class=\"map board\"").count(), 12);
    let knight = number(&result["weights"]["tables"]["squares"][1][18][1]);
    let cell = between(&page, "title=\"squares[1][18].eg (c3): ", "</b>")[0];
    assert!(cell.ends_with(&format!("<b>{}", knight.round() as i32)), "{cell}");
    assert!(page.contains("id=\"a1\" checked") && !page.contains("NaN"));

    let changes = between(&page, "Largest changes", "</table>")[0];
    let sizes = between(changes, "<tr><td>", "</tr>")
        .into_iter()
        .map(|row| row.split("</td><td>").nth(3).unwrap().parse::<f64>().unwrap().abs());
    let sizes = Vec::from_iter(sizes);
    assert!(sizes.len() == 25 && sizes.is_sorted_by(|a, b| a >= b) && sizes[24] > 0.0);
    assert!(page.contains(result["rare"][0]["name"].as_str().unwrap()));
    assert!(page.contains(&format!("<b>unseen weights:</b> {} in no position", result["unseen"])));
}

#[cfg(unix)]
#[test]
fn names_stay_text_and_nothing_is_loaded() {
    let folder = Folder::new();
    let name = "</title><script>alert(\"x\")</script>&amp;";
    folder.write("<img>.terms", terms(&format!("name {name}\nnumbers w[2]"), "w[0]"));
    let tune = folder.command("tune fit --terms <img>.terms --k 1 --json --report r.html");
    assert!(crate::folder::finish(tune).status.success());
    let page = page(&folder);
    assert!(page.contains("&lt;script&gt;alert(&quot;x&quot;)&lt;/script&gt;&amp;amp;"));
    assert!(page.contains("&lt;img&gt;.terms") && page.contains("nothing was compared"));
    for word in ["<script", "<img", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(word), "{word}");
    }
}

#[test]
fn tables_are_drawn_by_their_shapes_and_boards_the_way_up_that_they_are_used() {
    let folder = Folder::new();
    let head =
        "numbers flat[384]\nnumbers cube[2][6][8][8]\npairs grid[2][3][4]\nnumbers huge[999]";
    let head = format!("{head}\nformula score");
    folder.write("a.terms", terms(&head, "flat[52]"));
    folder.text("tune fit --terms a.terms --no-check --k 1 --epochs 1 --report r.html");
    let page = page(&folder);
    let names = between(&page, "<figcaption>", "<");
    for name in ["flat[320..384]", "cube[1][5]", "grid[1].eg"] {
        assert!(names.contains(&name), "{name}: {names:?}");
    }
    assert_eq!(page.matches("class=\"map board\"").count(), 18);
    assert!(page.contains("id=\"a8\" checked") && page.contains("Too large to draw: huge"));
}

#[test]
fn a_page_says_where_its_curves_are_missing() {
    let folder = with_positions();
    folder.text("tune fit b.txt --epochs 0 --report r.html");
    assert!(page(&folder).contains("No epoch ran.") && page(&folder).contains("No weight moved."));
    let tune = "tune fit b.txt --lr 1 --holdout 0 --report r.html --json";
    folder.text(&format!("{tune} --epochs 2 --checkpoint c"));
    folder.text(&format!("{tune} --epochs 4 --resume c"));
    assert!(page(&folder).contains("begin at the checkpoint"));
    assert_eq!(between(&page(&folder), "<title>epoch ", ":"), ["3", "4"]);
}

#[test]
fn a_page_that_cannot_be_written_is_refused_before_the_tune() {
    let folder = with_positions();
    folder.write("a.html", folder.bytes("a.txt"));
    folder.is_misused("tune fit a.txt --report a.txt", &[".html"]);
    folder.is_misused("tune fit a.html --report a.html", &["same file"]);
    folder.fails("tune fit missing.txt --report nowhere/r.html", &["nowhere"]);
}

#[test]
fn squares_are_named_on_boards_and_in_lists_and_a_pawn_table_has_six_ranks() {
    let folder = Folder::new();
    // The first entry of the last row is a2 if the table starts at the far rank.
    for (used, first, square) in [(4, "a1", ["e2", "e7"]), (40, "a8", ["a7", "a2"])] {
        let head = "numbers pawns[48]\nnumbers safety[64]\nformula score";
        folder.write("a.terms", terms(head, &format!("pawns[{used}]")));
        folder.text(
            "tune fit --terms a.terms --no-check --k 1 --epochs 1 --holdout 0 --report r.html",
        );
        let (page, [near, far]) = (page(&folder), square);
        assert!(page.contains(&format!("id=\"{first}\" checked")));
        assert_eq!(page.matches("class=\"map board\"").count(), 1);
        let board = between(&page, "class=\"map board\"", "</figure>")[0];
        let ranks = between(board, "<div class=\"row\"><span class=\"from-a1\">", "<");
        assert_eq!(ranks, ["2", "3", "4", "5", "6", "7"]);
        for name in square {
            assert!(board.contains(&format!("title=\"pawns[{used}] ({name}): ")), "{name}");
        }
        let both =
            format!("<span class=\"from-a1\">{near}</span><span class=\"from-a8\">{far}</span>");
        assert!(page.contains(&format!("<td>pawns[{used}] ({both})</td>")));
    }
}

#[test]
fn single_weights_are_the_rows_of_one_table() {
    let folder = Folder::new();
    folder.write("a.terms", terms("pairs both 20 50\nnumbers tempo 9\nformula score", "tempo"));
    folder.text("tune fit --terms a.terms --no-check --k 1 --epochs 0 --holdout 0 --only tempo --report r.html");
    let page = page(&folder);
    let rows = between(between(&page, "single weight", "</table>")[0], "<tr><td>", "</td></tr>");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row.replace("</td><td>", " | "))),
        ["both | 20.0, 50.0 | 20.0, 50.0 | frozen, frozen | 0, 0", "tempo | 9.0 | 9.0 | +0.0 | 30"]
    );
    assert!(!page.contains("class=\"map\""));
}
