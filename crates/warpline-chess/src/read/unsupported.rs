//! Kinds of file that are known, and are not read.

use super::FileFault;

const UNPACK: &str = "unpack it first, or compress it with zstd or gzip instead";

/// Signatures, what they are of, and what to do.
const UNSUPPORTED: [(&[u8], &str, &str); 7] = [
    (b"\xfd7zXZ\0", "an xz file", UNPACK),
    (b"BZh", "a bzip2 file", UNPACK),
    (b"7z\xbc\xaf", "a 7z archive", UNPACK),
    (b"PK\x03\x04", "a zip archive or a spreadsheet", "unpack it, or save it as CSV"),
    (b"BINP", "a Stockfish binpack", "convert it to text or bulletformat"),
    (b"[Event ", "a PGN file", "turn its games into positions with warpline tune extract"),
    (b"version https://git-lfs", "a Git LFS pointer", "fetch the file with git lfs pull"),
];

/// What is wrong with a file that starts with `sample`, if it is of a known kind that is not read.
pub fn unsupported(sample: &[u8]) -> Option<FileFault> {
    let is_tar = sample.get(257..).is_some_and(|rest| rest.starts_with(b"ustar"));
    let known = UNSUPPORTED.into_iter().find(|(signature, ..)| sample.starts_with(signature));
    let (_, kind, fix) = known.or(is_tar.then_some((b"", "a tar archive", UNPACK)))?;
    Some(FileFault::Foreign { kind, fix })
}
