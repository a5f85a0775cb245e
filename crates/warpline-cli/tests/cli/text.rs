//! The commands on delimited text.

use crate::folder::Folder;
use crate::matrices::{Rows, npy_header};

fn contents(folder: &Folder, name: &str) -> String {
    String::from_utf8(folder.bytes(name)).unwrap()
}

#[test]
fn every_command_reads_and_writes_text() {
    let folder = Folder::new();
    folder.write("a.csv", "left,right\n0,2\n4,0\n").write("b.txt", "# b\n1.0e+00\n-6.0e+00\n");
    for (line, name, expected) in [
        ("solve a.csv b.txt", "x.csv", "-1.5\n0.5\n"),
        ("inv a.csv", "x.csv", "0.0,0.25\n0.5,0.0\n"),
        ("inv a.csv", "x.tsv", "0.0\t0.25\n0.5\t0.0\n"),
        ("matmul a.csv a.csv", "x.txt", "8.0 0.0\n0.0 8.0\n"),
    ] {
        folder.text(&format!("{line} -o {name}"));
        assert_eq!(contents(&folder, name), expected, "{line}");
    }
}

#[test]
fn one_column_and_one_row_are_vectors() {
    let folder = Folder::new();
    folder.write("a.csv", "2,0,0\n0,4,0\n0,0,-1\n");
    for b in ["1\n2\n3\n", "1,2,3\n", "0,1,2\n1,2,3\n"] {
        folder.write("b.csv", b).text("solve a.csv b.csv -o x.npy");
        assert_eq!(Rows::read(&folder, "x.npy").0, [[0.5], [0.5], [-3.0]], "{b}");
        assert!(npy_header(&folder.bytes("x.npy")).contains("'shape':(3)"));
    }
}

/// pandas writes such a row above columns that have no names.
#[test]
fn the_shapes_tell_a_first_row_of_column_numbers_from_one_of_values() {
    let folder = Folder::new();
    folder.write("plain.csv", "0,1\n2,-1\n").write("headed.csv", "0,1\n0,1\n2,-1\n");
    folder.write("b-plain.csv", "0\n3\n").write("b-headed.csv", "0\n0\n3\n");
    folder.write("swap.npy", Rows(vec![vec![0.0, 1.0], vec![1.0, 0.0]]).npy());
    for b in ["b-plain.csv", "b-headed.csv"] {
        for a in ["plain.csv", "headed.csv"] {
            folder.text(&format!("solve {a} {b} -o x.npy"));
            assert_eq!(Rows::read(&folder, "x.npy").0, [[1.5], [0.0]], "{a} {b}");
        }
        folder.text(&format!("matmul swap.npy {b} -o x.npy"));
        assert_eq!(Rows::read(&folder, "x.npy").0, [[3.0], [0.0]], "{b}");
    }
    folder.fails("matmul headed.csv swap.npy -o x.npy", &["headed.csv, line 1", "pandas"]);
}

#[test]
fn a_table_with_a_header_is_replaced_only_by_force() {
    let (folder, line) = (Folder::new(), "solve --random 3 -o data.csv");
    folder.write("data.csv", "height,weight\n180,75\n").is_misused(line, &["data.csv", "--force"]);
    folder.text(&format!("{line} --force"));
    folder.text(line);
}

#[test]
fn integers_in_text_have_an_exact_product_or_none() {
    let folder = Folder::new();
    folder.write("a.txt", "1000000001\n").fails("matmul a.txt a.txt -o c.txt", &["2^53"]);
}
