//! The object swap for Cargo, one crate at a time.
//!
//! rustc refuses a crate whose dependency has been rebuilt with other flags, but the linker does
//! not care. So each step swaps `.rlib` files and repeats the link command, and Cargo and the
//! crates downstream never run again.

use std::{
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use fs_err as fs;

use super::{Build, Unit, search_limit};
use crate::search::measurement::Work;
use crate::search::{planted::Planted, quote};

/// A `RUSTC_WRAPPER` that notes each crate's command, in the order that they start: a crate comes
/// after its dependencies. It skips all optional passes, which unlike `opt-level=0` leaves each
/// generic function in the crate that had it.
const WRAPPER: &str = r#"#!/bin/bash
here=${0%/*}
case ${CARGO_CRATE_NAME:-build_script} in build_script*) exec "$@" ;; esac
{
  declare -p "${!CARGO_PKG_@}" ${OUT_DIR:+OUT_DIR}
  echo "cd ${PWD@Q} && exec ${*@Q} \"\$@\""
} >"$here/$CARGO_CRATE_NAME.sh"
for word; do
  [[ $last == --out-dir ]] && folder=$word
  [[ $word == extra-filename=* ]] && suffix=${word#*=}
  last=$word
done
echo "$CARGO_CRATE_NAME $suffix $folder" >>"$here/crates"
set -- "$@" -Clto=off '-Cllvm-args=-opt-bisect-limit=0 -opt-bisect-verbose=false'
[[ $CARGO_BIN_NAME ]] && exec "$@" -Csave-temps --print "link-args=$here/link"
exec "$@"
"#;

pub struct Cargo<'a> {
    planted: &'a Planted,
    scratch: &'a Path,
    /// The user's build, under the wrapper.
    build: String,
    /// The program, as rustc writes it.
    program: PathBuf,
}

impl<'a> Cargo<'a> {
    pub fn new(planted: &'a Planted, scratch: &'a Path) -> Result<Self> {
        let wrapper = scratch.join("wrapper");
        fs::write(&wrapper, WRAPPER)?;
        fs::set_permissions(&wrapper, Permissions::from_mode(0o755))?;
        let build = planted.workload.build();
        Ok(Self {
            planted,
            scratch,
            build: format!("RUSTC_WRAPPER={} {build}", quote(wrapper)?),
            program: PathBuf::new(),
        })
    }

    /// Puts the program where the test looks, as Cargo would.
    fn publish(&self) -> Result<()> {
        let tested = self.planted.tree.join(self.planted.workload.test);
        fs::remove_file(&tested)?;
        Ok(fs::hard_link(&self.program, tested)?)
    }
}

impl Build for Cargo<'_> {
    fn good(&mut self) -> Result<Vec<Unit>> {
        self.planted.run(&self.build)?;
        let mut units = Vec::new();
        for line in fs::read_to_string(self.scratch.join("crates"))?.lines() {
            let [name, hash, folder] = Vec::from_iter(line.splitn(3, ' '))[..] else {
                bail!("a crate has no output folder");
            };
            let folder = Path::new(folder);
            self.program = folder.join(format!("{name}{hash}"));
            let script = quote(self.scratch.join(format!("{name}.sh")))?;
            let outputs =
                ["rlib", "rmeta"].map(|kind| folder.join(format!("lib{name}{hash}.{kind}")));
            units.push(Unit {
                module: format!("{name}-cgu.0"),
                command: format!("bash {script}"),
                // The program is last, so no swap ever needs its bad objects.
                outputs: outputs.into_iter().filter(|path| path.exists()).collect(),
            });
        }
        Ok(units)
    }

    fn link(&self) -> Result<()> {
        (self.planted).run(&fs::read_to_string(self.scratch.join("link"))?)?;
        self.publish()
    }

    /// One codegen unit gives one thread, without which a limit means nothing.
    fn search_unit(&self, unit: &Unit) -> Result<Work> {
        search_limit(self.planted, unit, |limit| {
            self.compile_and_link(unit, limit)
        })
    }
}

impl Cargo<'_> {
    fn compile_and_link(&self, unit: &Unit, limit: Option<usize>) -> Result<String> {
        let flags = match limit {
            Some(limit) => format!("-opt-bisect-limit={limit} -opt-bisect-verbose=false"),
            None => "-opt-bisect-limit=-1".to_owned(),
        };
        let command = &unit.command;
        let log = (self.planted).run(&format!(
            "{command} -Ccodegen-units=1 '-Cllvm-args={flags}' 2>&1"
        ))?;
        match unit.outputs.is_empty() {
            true => self.publish()?,
            false => self.link()?,
        }
        Ok(log)
    }
}
