//! Names the shared library, so that a program that is linked to it by path does not keep that path.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libwarpline.so");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
