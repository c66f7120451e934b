//! The files that one of clang's compiles has read.

use std::path::Path;
use std::time::SystemTime;

use super::DriverArgs;
use super::step::StepFiles;
use crate::cache::{Inputs, inputs};
use crate::launch::is_stream;

/// `includes` is the graph that `-dependency-dot` wrote.
pub fn read(
    driver: &DriverArgs,
    options: &[String],
    files: &StepFiles,
    includes: &Path,
    started: SystemTime,
) -> Inputs {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    // Reading a stream would take its contents from whoever they are for.
    if [&files.source]
        .into_iter()
        .chain(&files.depfile)
        .any(|it| is_stream(it.as_ref()))
    {
        return Inputs::default();
    }
    let mut paths = vec![files.source.clone()];
    paths.extend(
        files
            .depfile
            .iter()
            .flat_map(|path| inputs::prerequisites(&read(path.as_ref()))),
    );

    // The graph's labels have lost the sysroot, which is `/` unless a flag says otherwise.
    let sysroots: Vec<_> = ["", "/"]
        .into_iter()
        .chain(driver.values("--sysroot"))
        .chain(driver.values("-isysroot"))
        .collect();
    let graph = read(includes);
    let mut complete = graph.ends_with("}\n");
    for label in graph
        .lines()
        .filter_map(|line| line.split_once("label=\"")?.1.strip_suffix("\"];"))
    {
        let before = paths.len();
        paths.extend(
            sysroots
                .iter()
                .map(|root| format!("{root}{label}"))
                .filter(|path| is_file(path)),
        );
        complete &= paths.len() > before;
    }
    // A forced include is in the graph only if it includes something itself.
    for forced in ["-include", "--include", "-imacros", "--imacros"]
        .into_iter()
        .flat_map(|name| driver.values(name))
    {
        complete &= is_file(forced) || paths.iter().any(|path| path.ends_with(forced));
        paths.extend(
            [".pch", ".gch"]
                .map(|suffix| format!("{forced}{suffix}"))
                .into_iter()
                .filter(|path| is_file(path)),
        );
    }
    // Profiles, ignore lists, precompiled headers and other plugins.
    let named = options
        .iter()
        .filter_map(|option| option.rsplit('=').next());
    paths.extend(named.filter(|path| is_file(path)).map(String::from));

    Inputs::read(paths, Vec::new(), started).incomplete_unless(complete)
}

fn is_file(path: &str) -> bool {
    Path::new(path).is_file()
}
