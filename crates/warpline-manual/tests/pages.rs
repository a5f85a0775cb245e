//! What holds for every page of the manual.

use std::path::Path;

use warpline_manual::{Block, Page, manual, repository};

/// Whether a command on the page names this file, or a file of the page includes it.
fn is_built(file: &str, blocks: &[Block]) -> bool {
    blocks.iter().any(|block| match &*block.language {
        "sh" => block.code.contains(&format!(" {file} -o ")),
        _ => block.code.contains(&format!("#include \"{file}\"")),
    })
}

#[test]
fn every_code_block_is_of_a_kind_that_is_checked() {
    // The doctest `rust_engine` compiles these.
    let rust_engine = ["src/weights.rs", "src/lib.rs", "src/bin/tuner.rs"];
    for page in manual() {
        let blocks = page.blocks();
        for block in &blocks {
            let is_checked = match (&*block.language, block.file_name()) {
                ("python" | "sh" | "console" | "toml" | "text", _) => true,
                ("c" | "cpp", Some(file)) => is_built(file, &blocks),
                ("rust,ignore", Some(file)) => {
                    page.name == "docs/tuning/engines.md" && rust_engine.contains(&file)
                }
                _ => block.is_doctest() || block.quoted_file().is_some(),
            };
            let Block { language, code } = block;
            assert!(is_checked, "{}: nothing checks this `{language}` block:\n{code}", page.name);
        }
        let prose = page.prose();
        let other = ["```", "~~~", "\n\n    "].into_iter().find(|start| prose.contains(start));
        assert_eq!(other, None, "{}: a block needs a fence at the start of a line", page.name);
    }
}

#[test]
fn quoted_code_is_in_its_file() {
    for page in manual() {
        for block in page.blocks() {
            let Some(file) = block.quoted_file() else { continue };
            let (_, quote) = block.code.split_once('\n').unwrap();
            let source = std::fs::read_to_string(repository().join(file)).unwrap();
            assert!(source.contains(quote), "{}: {file} does not have\n{quote}", page.name);
        }
    }
}

#[test]
#[cfg(unix)]
fn cargo_reads_each_manifest_and_its_dependencies_exist() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(repository(), folder.path().join("warpline")).unwrap();
    let project = folder.path().join("project");
    std::fs::create_dir_all(project.join("src/bin")).unwrap();
    std::fs::write(project.join("src/lib.rs"), "").unwrap();
    std::fs::write(project.join("src/bin/tuner.rs"), "").unwrap();
    for block in manual().iter().flat_map(Page::blocks).filter(|block| block.language == "toml") {
        // In a workspace, cargo reads the manifests of path dependencies too.
        std::fs::write(project.join("Cargo.toml"), block.code + "[workspace]").unwrap();
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
        let output = cargo.current_dir(&project).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

/// The anchor that GitHub gives each heading.
fn anchors(page: &Page) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    page.prose().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// Each link within the checkout, as a path from its root and an anchor, which may be empty.
fn links(page: &Page) -> Vec<(String, String)> {
    let link = |target: &str| {
        let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
        let path = Path::new(&page.name).with_file_name(file);
        let name = if file.is_empty() { page.name.clone() } else { path.display().to_string() };
        (name, anchor.to_owned())
    };
    let prose = page.prose();
    let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.contains("://")).map(link).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for page in manual().into_iter().chain([Page::read("CHANGELOG.md")]) {
        for (name, anchor) in links(&page) {
            assert!(repository().join(&name).exists(), "{}: there is no {name}", page.name);
            let has_heading = anchor.is_empty() || anchors(&Page::read(&name)).contains(&anchor);
            assert!(has_heading, "{}: {name} has no heading #{anchor}", page.name);
        }
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let links = links(&Page::read("README.md"));
    for page in manual().iter().filter(|page| page.name != "README.md") {
        assert!(links.iter().any(|(name, _)| *name == page.name), "{}", page.name);
    }
}
