//! How each build system gives flags to one job.

use std::path::Path;

use super::{JobCommand, Snippet};
use crate::compilers::Input;

/// `None` if the build system is not recognised, or a name would need quoting that differs in each.
pub fn of(job: &JobCommand, flags: &[String], root: &Path) -> Option<Snippet> {
    let has = |name: &str| job.cwd.ancestors().any(|folder| folder.join(name).exists());
    let output = job.output.as_deref()?.trim_prefix(&job.cwd);
    let args = crate::launch::lossy(&job.args);
    let source = job.cwd.join(args.last()?);
    let is_cxx = source.extension().is_some_and(|it| it != "c");
    let is_link = job.input() == Input::Objects;
    if !flags.iter().all(|flag| is_plain(flag)) {
        return None;
    }
    let (variable, key) = match job.input() {
        Input::Objects => ("LDFLAGS", "link_args"),
        Input::Fortran => ("FFLAGS", "fortran_args"),
        _ if is_cxx => ("CXXFLAGS", "cpp_args"),
        _ => ("CFLAGS", "c_args"),
    };
    let (goes, lines) = if job.input() == Input::Rust {
        cargo(job, &args, flags)?
    } else if args.iter().any(|arg| is_from_dpkg_buildflags(arg)) {
        // The package's build writes its makefiles anew.
        (
            "To `debian/rules`, after its first line, which gives them to the other files too"
                .into(),
            vec![format!(
                "export DEB_{variable}_MAINT_APPEND += {}",
                flags.join(" ")
            )],
        )
    } else if has("CMakeCache.txt") {
        // A unity file is generated, and a precompiled header must have its users' flags.
        let is_for_target = source.iter().any(|folder| folder == "Unity")
            || args.iter().any(|arg| arg.contains("cmake_pch."));
        let source = (!is_for_target).then_some(&*source);
        cmake(output, source, is_link, flags, root)?
    } else if has("meson-info") {
        let list = Vec::from_iter(flags.iter().map(|flag| format!("'{flag}'"))).join(", ");
        (
            "To that target's arguments in `meson.build`, which gives them to its other files too"
                .into(),
            vec![format!("{key}: [{list}]")],
        )
    } else {
        let makefiles = ["GNUmakefile", "Makefile", "makefile"];
        makefiles.iter().find(|name| job.cwd.join(name).exists())?;
        // libtool compiles into `.libs`, for a target beside that.
        let target = match output
            .parent()
            .filter(|folder| folder.ends_with(".libs") && !is_link)
        {
            Some(folder) => folder
                .with_file_name(output.file_name()?)
                .with_extension("lo"),
            None => output.to_owned(),
        };
        let target = target.to_str().filter(|it| is_plain(it))?;
        // `private` keeps a link's flags from its objects, and `override` holds against the command line.
        let line = format!(
            "{target}: private override {variable} += {}",
            flags.join(" ")
        );
        (
            format!("To the end of the makefile, if its rule uses `{variable}`"),
            vec![line],
        )
    };
    Some(Snippet { goes, lines })
}

/// Debian's flags map the folder of the package to `.`.
fn is_from_dpkg_buildflags(arg: &str) -> bool {
    let package = arg.strip_circumfix("-ffile-prefix-map=", "=.");
    package.is_some_and(|it| Path::new(it).join("debian/rules").exists())
}

fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_=+,./".contains(c))
}

fn cmake(
    output: &Path,
    source: Option<&Path>,
    is_link: bool,
    flags: &[String],
    root: &Path,
) -> Option<(String, Vec<String>)> {
    let flags = flags.join(" ");
    let line = if is_link {
        let name = output.file_name()?.to_str()?.split('.').next()?;
        let target = if output.extension().is_some() {
            name.trim_prefix("lib")
        } else {
            name
        };
        is_plain(target).then(|| format!("target_link_options({target} PRIVATE {flags})"))?
    } else {
        let mut folders = output.iter().filter_map(|it| it.to_str());
        let target = folders
            .find_map(|it| it.strip_suffix(".dir"))
            .filter(|it| is_plain(it))?;
        if let Some(source) = source {
            let source = source.canonicalize().ok()?;
            let top = source
                .ancestors()
                .filter(|it| {
                    it.join("CMakeLists.txt").exists()
                        && (it.starts_with(root) || root.starts_with(it))
                })
                .last()?;
            let source = source.trim_prefix(top).to_str().filter(|it| is_plain(it))?;
            format!(
                "set_property(SOURCE ${{CMAKE_SOURCE_DIR}}/{source} TARGET_DIRECTORY {target} APPEND PROPERTY COMPILE_OPTIONS {flags})"
            )
        } else {
            format!("target_compile_options({target} PRIVATE \"SHELL:{flags}\")")
        }
    };
    Some(("To the end of the top `CMakeLists.txt`".into(), vec![line]))
}

fn cargo(job: &JobCommand, args: &[String], flags: &[String]) -> Option<(String, Vec<String>)> {
    let level = flags
        .iter()
        .find_map(|flag| flag.strip_prefix("-Copt-level="))?;
    // A package's name may differ from its crate's, so it is read from the manifest above the source.
    let source = job.cwd.join(args.iter().find(|arg| arg.ends_with(".rs"))?);
    let manifest = source
        .ancestors()
        .find_map(|it| std::fs::read_to_string(it.join("Cargo.toml")).ok())?;
    let manifest: toml::Table = manifest.parse().ok()?;
    let package = manifest
        .get("package")?
        .get("name")?
        .as_str()
        .filter(|it| is_plain(it))?;
    let lines = vec![
        format!("[profile.release.package.{package}]"),
        format!("opt-level = {level}"),
    ];
    Some((
        "To the workspace's `Cargo.toml`, for the profile that you build".into(),
        lines,
    ))
}
