//! Finding the workspace's source files.

use std::path::{Path, PathBuf};

/// The path and text of each file with this extension under `folder`, which is relative to the
/// crate.
pub fn under(folder: impl AsRef<Path>, extension: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && name != "target" && !name.starts_with('.') {
            found.extend(under(&path, extension));
        } else if path.extension().is_some_and(|found| found == extension) {
            let text = std::fs::read_to_string(&path).unwrap();
            found.push((path, text));
        }
    }
    found
}
