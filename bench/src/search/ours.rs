//! `shmbisect run`, as a user would type it.

use std::{
    fs::Permissions,
    io::{self, BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Result, ensure};
use fs_err as fs;
use serde_json::Value;
use shmbisect_client::LEVEL;

use super::{
    bug::Bug,
    home, is_cargo, is_gcc,
    measurement::{Answer, Measurement, Method, Work},
    planted::Planted,
    quote,
};
use crate::{
    shell::{output, sh, shmbisect},
    workloads::Workload,
};

/// How plans reach the compiler. See `docs/reference/compilers.md`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Control {
    Plugin,
    /// Stock flags.
    Flags,
    /// The file alone.
    Level,
}

impl Control {
    /// Shell commands that keep shmbisect from using a finer control.
    fn exports(self) -> Result<String> {
        Ok(match self {
            Self::Plugin => String::new(),
            Self::Flags => "export SHMBISECT_NO_PLUGIN=1".into(),
            // The same compiler and bug, behind a driver that takes neither the hook nor LLVM's options.
            Self::Level => {
                let folder = home().join("by-level");
                let (plain, real) = (
                    folder.join("plain-cc"),
                    output(&mut sh(&home(), "command -v clang-19"))?,
                );
                let refuse = "for word; do case $word in -v | -mllvm) exit 1 ;; esac; done";
                fs::create_dir_all(&folder)?;
                write_executable(
                    &plain,
                    &format!(
                        "#!/bin/sh\n{refuse}\nexec {} \"$@\"\n",
                        quote(real.trim_end())?
                    ),
                )?;
                let launch = format!("{} launch {}", quote(shmbisect()?)?, quote(&plain)?);
                write_executable(
                    &folder.join("clang-19"),
                    &format!("#!/bin/sh\nexec {launch} \"$@\"\n"),
                )?;
                format!("export PATH={}:\"$PATH\"", quote(&folder)?)
            }
        })
    }
}

fn write_executable(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}

/// Writes the script that searches for a bug, and passes its arguments on to `shmbisect run`.
pub fn write_script(planted: &Planted, seed: u64, way: Control) -> Result<PathBuf> {
    let workload = planted.workload;
    let text = format!(
        "#!/bin/sh -e\ncd {}\n{}\n{}\nexec {} run --build {} --test {} \"$@\"\n",
        quote(&planted.tree)?,
        planted.exports,
        way.exports()?,
        quote(shmbisect()?)?,
        quote(workload.build())?,
        quote(&planted.test)?,
    );
    let script = home().join(format!("{}-{seed}.sh", workload.name));
    write_executable(&script, &text)?;
    Ok(script)
}

/// Has shmbisect build its plugin, which a user waits for only once.
pub fn warm_up(workload: &Workload) -> Result<()> {
    let build = match is_cargo(workload) {
        true => "$RUSTC_WRAPPER rustc -O --crate-type lib a.rs",
        false if is_gcc(workload.name) => "gcc-12 -O2 -c a.c",
        false => "clang-19 -O2 -c a.c",
    };
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("a.c"), "void f(void) {}")?;
    fs::write(scratch.path().join("a.rs"), "#[no_mangle] fn f() {}")?;
    let script = format!(r#""$0" exec -- sh -c '{build}'"#);
    output(sh(scratch.path(), &script).arg(shmbisect()?)).map(drop)
}

/// The output folder stays beside the script, for a look at the trials.
pub fn search(
    planted: &Planted,
    script: &Path,
    method: Method,
    way: Control,
) -> Result<Measurement> {
    let quick = method == Method::Quick;
    let out = script.with_extension(if quick { "quick" } else { "full" });
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let mut measurement = planted.measure(method, || {
        let mut command = Command::new(script);
        command.args(quick.then_some("--quick"));
        follow(command, &out, (&planted.bug, way), |_| Ok(()))
    })?;
    if !quick {
        measurement.work.real_compile = time_real_compile(&out)?;
    }
    Ok(measurement)
}

/// Runs the culprit's job by itself, from the command that the search saved.
fn time_real_compile(out: &Path) -> Result<Option<f64>> {
    let report: Value = serde_json::from_slice(&fs::read(out.join("report.json"))?)?;
    let Some(module) = report["culprits"][0]["action"]["module"].as_str() else {
        return Ok(None);
    };
    for entry in fs::read_dir(out.join("session/commands"))? {
        let job: Value = serde_json::from_slice(&fs::read(entry?.path())?)?;
        let [tool, program, cwd, subject] =
            ["tool", "program", "cwd", "subject"].map(|key| job[key].as_str().unwrap_or_default());
        if ["clang", "gcc"].contains(&tool)
            && Path::new(cwd)
                .join(subject)
                .canonicalize()
                .is_ok_and(|it| it.ends_with(module))
        {
            let args: Vec<String> = serde_json::from_value(job["args"].clone())?;
            let started = Instant::now();
            output(
                Command::new(program)
                    .args(args)
                    .args(["-o", "/dev/null"])
                    .current_dir(cwd),
            )?;
            return Ok(Some(started.elapsed().as_secs_f64()));
        }
    }
    Ok(None)
}

/// A clean build under `shmbisect exec`, which records every action and saves the bitcode.
pub fn attached_build(healthy: &Planted, jobs: u64) -> Result<Measurement> {
    let out = tempfile::tempdir_in(home())?;
    let (shmbisect, out) = (quote(shmbisect()?)?, quote(out.path())?);
    let build = healthy.workload.build();
    healthy.measure(Method::Attached, || {
        healthy.run(&format!("{shmbisect} --out {out} exec -- {build}"))?;
        Ok(Work::new(jobs, Answer::None))
    })
}

/// Runs a search to its end, and checks its report. `ending` gets the coordinator's process id
/// once that has closed its output, and before it is reaped.
pub fn follow(
    mut command: Command,
    out: &Path,
    (bug, way): (&Bug, Control),
    ending: impl FnOnce(u32) -> Result<()>,
) -> Result<Work> {
    let (reader, writer) = io::pipe()?;
    command.arg("--out").arg(out);
    let started = Instant::now();
    let mut child = (command.stdout(writer.try_clone()?).stderr(writer)).spawn()?;
    // The command holds the pipe open.
    drop(command);

    let (mut printed, mut answered_after) = (String::new(), None);
    for line in BufReader::new(reader).lines() {
        let (line, seconds) = (line?, started.elapsed().as_secs_f64());
        let is_answer =
            line.contains("PlantedPass") || way == Control::Level && line.contains(LEVEL);
        if is_answer || line.contains("planted") || line.contains(super::bug::GCC_PASS) {
            answered_after.get_or_insert(seconds);
        }
        printed += &format!("{seconds:7.2} {line}\n");
    }
    ending(child.id())?;
    let status = child.wait()?;
    ensure!(
        matches!(status.code(), Some(0 | 1)),
        "shmbisect failed ({status}):\n{printed}"
    );
    fs::write(out.join("printed.txt"), printed)?;

    let report: Value = serde_json::from_slice(&fs::read(out.join("report.json"))?)?;
    let action = &report["culprits"][0]["action"];
    let fault = &report["diagnoses"][0]["fault"];
    let [pass, function, module] =
        ["pass", "function", "module"].map(|key| action[key].as_str().unwrap_or_default());
    Ok(Work {
        compiles: serde_json::from_value(report["cost"]["compiles"].clone())?,
        answer: match action {
            Value::Null => Answer::Wrong(report["outcome"].to_string()),
            _ if fault == "program" || fault == "floating-point" => {
                Answer::Wrong(format!("the fault is put down to {fault}"))
            }
            _ if way == Control::Level && pass == LEVEL && bug.is_in(module) => Answer::Right,
            _ => bug.judge(pass, function, module),
        },
        answered_after,
        real_compile: None,
    })
}
