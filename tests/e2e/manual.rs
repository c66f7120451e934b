//! The README and the manual: their commands work, and their links lead somewhere.

use std::path::{Path, PathBuf};

use crate::support::Project;

/// Blocks that begin so act on the checkout. CI itself, `tests/install.rs` and the benchmarks run them.
const ABOUT_THE_CHECKOUT: [&str; 2] = ["./dev ", "cargo "];

/// Not every example has a bug to find, so `run` may say that there is none.
const PRELUDE: &str = r#"set -ex
PATH="$PWD/bin:$PATH"
shmbisect() { command shmbisect "$@" || test "$?$1" = 1run; }
"#;

const PARSE: &str = "static int hash(int x) { return x * 31; }\n\
                     int parse(int x) { return hash(x) + 1; }\n";

const PLAN: &str = "shmbisect plan 1\nskip function=parse pass=gvn\n";

const COMPILER: &str = "#include <shmbisect.h>\n\
                        int main(void) { return shmbisect_should_run(\"unroll\"); }\n";

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let manual = walkdir::WalkDir::new(root.join("docs"))
        .into_iter()
        .flatten();
    let mut pages: Vec<_> = manual.map(|entry| entry.into_path()).collect();
    pages.retain(|page| page.extension().is_some_and(|it| it == "md"));
    pages.push(root.join("README.md"));
    pages
}

/// A project with a real bug, and with each file that the page's examples name.
fn project_for(page: &Path) -> Project {
    let mut project = Project::with_case("constraint-elim-coefficient-overflow", 0);
    project
        .set("DISTCC_HOSTS", "localhost")
        .write("parse.c", PARSE)
        .write("my.plan", PLAN)
        .write("workaround.plan", PLAN)
        .sh("mkdir bin && ln -s \"$(command -v clang-19)\" bin/clang");
    let locks = project.path("../distcc");
    project.set("DISTCC_DIR", locks.to_str().unwrap());
    let name = page.file_stem().unwrap().to_str().unwrap();
    if name == "distributed" {
        // Its sandbox hides `/tmp`, where the checkout may be.
        project.sh("cp \"$(command -v shmbisect)\" bin");
    }
    match name {
        "attaching" => project
            .write(
                "Cargo.toml",
                "[workspace]\n[package]\nname = 'app'\nedition = '2024'\n",
            )
            .write("src/main.rs", "fn main() {}\n"),
        "clients" => project.write("compiler.c", COMPILER).write("input", ""),
        "distributed" => project.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.21)\nproject(app C)\n",
        ),
        "globalisel" => project.makefile("clang-22", "-O0 -fglobal-isel -w"),
        "inlining" => project.write("steady.txt", ""),
        _ => &project,
    };
    project
}

#[test]
fn every_command_works() {
    let mut ran = std::collections::HashSet::new();
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        for rest in text.split("```sh\n").skip(1) {
            let block = rest.split_once("```").unwrap().0;
            if !ABOUT_THE_CHECKOUT
                .iter()
                .any(|start| block.starts_with(start))
                && ran.insert(block.to_owned())
            {
                project_for(&page).sh(&format!("{PRELUDE}{block}"));
            }
        }
    }
    assert!(ran.len() >= 15, "only {} blocks were found", ran.len());
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| -> String {
        let words = heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-");
        words
            .chars()
            .filter(|&c| c.is_alphanumeric() || c == '-')
            .collect()
    };
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        for rest in text.split("](").skip(1) {
            let link = rest.split_once(')').unwrap().0;
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_section = || {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == section)
            };
            let found = target.exists() && (section.is_empty() || has_section());
            assert!(
                found || link.starts_with("https:"),
                "{}: {link}",
                page.display()
            );
        }
    }
}
