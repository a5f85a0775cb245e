//! `include/warpline.h` is what cbindgen makes of this crate. `WARPLINE_WRITE_HEADER=1` brings it up to date.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_that_of_the_source() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(here.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(here.join("src/lib.rs"));
    let (path, mut generated) = (here.join("../../include/warpline.h"), Vec::new());
    builder.generate().unwrap().write(&mut generated);
    if env::var_os("WARPLINE_WRITE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(fs::read(path).unwrap() == generated, "run this test with WARPLINE_WRITE_HEADER=1");
}
