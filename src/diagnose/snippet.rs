//! How each build system gives flags to some jobs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{JobCommand, Snippet};
use crate::{compilers::Input, libtool};

/// Past this many lines, it is less work to give the flags to the whole build.
const MOST_LINES: usize = 24;

/// Lines for one file of the build system.
struct Addition {
    file: PathBuf,
    /// Where they go, with `FILE` for the file's name.
    goes: String,
    lines: Vec<String>,
}

/// One snippet for each place that lines go to. There are none unless they cover every job.
pub fn of(jobs: &[JobCommand], flags: &[String], root: &Path) -> Vec<Snippet> {
    let mut snippets = Vec::<Snippet>::new();
    for job in jobs {
        let Some(new) = of_job(job, flags, root) else {
            return Vec::new();
        };
        match snippets.iter_mut().find(|it| it.goes == new.goes) {
            Some(old) if new.lines.iter().all(|line| old.lines.contains(line)) => {}
            Some(old) => old.lines.extend(new.lines),
            None => snippets.push(new),
        }
        if snippets.iter().map(|it| it.lines.len()).sum::<usize>() > MOST_LINES {
            return Vec::new();
        }
    }
    snippets
}

/// `None` if the build system is not recognised, or a name would need quoting that differs in each.
fn of_job(job: &JobCommand, flags: &[String], root: &Path) -> Option<Snippet> {
    let has = |name: &str| job.cwd.ancestors().any(|folder| folder.join(name).exists());
    let args = crate::launch::lossy(&job.args);
    if !flags.iter().all(|flag| is_plain(flag)) {
        return None;
    }
    let source = job.cwd.join(args.last()?);
    let (variable, meson_key) = match job.input() {
        Input::Objects => ("LDFLAGS", "link_args"),
        Input::Fortran => ("FFLAGS", "fortran_args"),
        _ if source.extension().is_some_and(|it| it != "c") => ("CXXFLAGS", "cpp_args"),
        _ => ("CFLAGS", "c_args"),
    };
    let Addition { file, goes, lines } = if job.input() == Input::Rust {
        cargo(job, &args, flags)?
    } else if let Some(rules) = args.iter().find_map(|arg| debian_rules(arg)) {
        // The package's build writes its makefiles anew.
        let flags = flags.join(" ");
        Addition {
            file: rules,
            goes: "To FILE, after its first line, which gives them to the other files too".into(),
            lines: vec![format!("export DEB_{variable}_MAINT_APPEND += {flags}")],
        }
    } else if has("CMakeCache.txt") {
        cmake(job, &args, &source, &flags.join(" "))?
    } else if has("meson-info") {
        meson(job, meson_key, flags)?
    } else {
        make(job, variable, flags)?
    };
    let file = file.trim_prefix(root).display().to_string();
    Some(Snippet {
        goes: goes.replacen("FILE", &format!("`{file}`"), 1),
        file,
        lines,
    })
}

fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_=+,./".contains(c))
}

/// Debian's flags map the folder of the package to `.`.
fn debian_rules(arg: &str) -> Option<PathBuf> {
    let package = arg.strip_circumfix("-ffile-prefix-map=", "=.")?;
    Some(Path::new(package).join("debian/rules")).filter(|rules| rules.exists())
}

/// Meson gives flags only to a whole target, whose objects are in a folder `NAME.p`.
fn meson(job: &JobCommand, key: &str, flags: &[String]) -> Option<Addition> {
    let output = job.output.as_deref()?;
    let folder = output
        .parent()
        .filter(|it| it.extension() == Some("p".as_ref()));
    let product = folder.map_or(output.file_name(), Path::file_stem)?;
    // The name is only shown, so it needs no quoting. A backtick would end its mark-up.
    let product = product.to_string_lossy().replace('`', "'");
    let list = Vec::from_iter(flags.iter().map(|flag| format!("'{flag}'"))).join(", ");
    Some(Addition {
        file: "meson.build".into(),
        goes: format!("To the target in FILE that makes `{product}`, for all its files"),
        lines: vec![format!("{key}: [{list}]")],
    })
}

fn make(job: &JobCommand, variable: &str, flags: &[String]) -> Option<Addition> {
    let makefiles = ["GNUmakefile", "makefile", "Makefile"].map(|name| job.cwd.join(name));
    let file = makefiles.into_iter().find(|path| path.exists())?;
    let output = job.cwd.join(job.output.as_deref()?);
    let target = libtool::target(&output).unwrap_or(output);
    let target = target
        .trim_prefix(&job.cwd)
        .to_str()
        .filter(|it| is_plain(it))?;
    // libtool drops the flags that it does not know from a library's link.
    let spell = |flag: &String| match target.ends_with(".la") && !flag.starts_with("-Wl,") {
        true => format!("-Wc,{flag}"),
        false => flag.clone(),
    };
    let flags = Vec::from_iter(flags.iter().map(spell)).join(" ");
    Some(Addition {
        file,
        goes: format!("To the end of FILE, if its rule uses `{variable}`"),
        // `private` keeps a link's flags from its objects, and `override` holds against the command line.
        lines: vec![format!("{target}: private override {variable} += {flags}")],
    })
}

/// The line goes in the file that defines the target. Under `subdirs()`, no other can name it.
fn cmake(job: &JobCommand, args: &[String], source: &Path, flags: &str) -> Option<Addition> {
    let output = job.cwd.join(job.output.as_deref()?);
    let is_link = job.input() == Input::Objects;
    let (build_folder, target) = match is_link {
        true => linked_target(job, args, &output)?,
        false => cmake_target(&output)?,
    };
    // No other file of every generator's says which source folder a build folder stands for.
    let script = std::fs::read_to_string(build_folder.join("cmake_install.cmake")).ok()?;
    let folder = (script.lines().next()?).strip_prefix("# Install script for directory: ")?;
    let folder = Path::new(folder).canonicalize().ok()?;

    // A unity file is generated, and a precompiled header must have its users' flags.
    let is_for_target = source.iter().any(|folder| folder == "Unity")
        || args.iter().any(|arg| arg.contains("cmake_pch."));
    let line = if is_link {
        format!("target_link_options({target} PRIVATE {flags})")
    } else if is_for_target {
        format!("target_compile_options({target} PRIVATE \"SHELL:{flags}\")")
    } else {
        let source = pathdiff::diff_paths(source.canonicalize().ok()?, &folder)?;
        let source = source.to_str().filter(|it| is_plain(it))?;
        format!("set_property(SOURCE {source} APPEND PROPERTY COMPILE_OPTIONS {flags})")
    };
    Some(Addition {
        file: folder.join("CMakeLists.txt"),
        goes: "To the end of FILE".into(),
        lines: vec![line],
    })
}

/// The build folder and the name in `FOLDER/CMakeFiles/NAME.dir/x.o`.
fn cmake_target(object: &Path) -> Option<(PathBuf, String)> {
    object.ancestors().find_map(|folder| {
        let name = folder.file_name()?.to_str()?.strip_suffix(".dir")?;
        let above = folder.parent().filter(|it| it.ends_with("CMakeFiles"))?;
        is_plain(name).then_some((above.parent()?.to_owned(), name.to_owned()))
    })
}

/// A target's file may have any name, so its objects say which it is. Where some are an object
/// library's, only that name is left to go by.
fn linked_target(job: &JobCommand, args: &[String], output: &Path) -> Option<(PathBuf, String)> {
    let objects = args.iter().filter(|arg| arg.ends_with(".o"));
    let mut targets = BTreeSet::from_iter(objects.filter_map(|it| cmake_target(&job.cwd.join(it))));
    let stem = output.file_prefix()?.to_str()?;
    if targets.len() > 1 {
        targets.retain(|(_, name)| name == stem || name == stem.trim_prefix("lib"));
    }
    targets.pop_first()
}

fn cargo(job: &JobCommand, args: &[String], flags: &[String]) -> Option<Addition> {
    let level = flags
        .iter()
        .find_map(|flag| flag.strip_prefix("-Copt-level="))?;
    // A package's name may differ from its crate's, so it is read from the manifest above the source.
    let source = job.cwd.join(args.iter().find(|arg| arg.ends_with(".rs"))?);
    let manifest = source
        .ancestors()
        .find_map(|it| std::fs::read_to_string(it.join("Cargo.toml")).ok())?;
    let manifest: toml::Table = manifest.parse().ok()?;
    let package = manifest.get("package")?.get("name")?.as_str();
    let package = package.filter(|it| is_plain(it))?;
    Some(Addition {
        file: "Cargo.toml".into(),
        goes: "To the workspace's FILE, for the profile that you build".into(),
        lines: vec![
            format!("[profile.release.package.{package}]"),
            format!("opt-level = {level}"),
        ],
    })
}
