//! Makes every GCC look for its programs in a folder of links to the launcher.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::attach::{Environment, Hooks, user_value};

/// The folders in which GCC's driver looks for its programs.
pub const VARIABLE: &str = "COMPILER_PATH";
/// The folder of links, inside that of the hooks.
pub const FOLDER: &str = "gcc";
pub const ASSEMBLER: &str = "as";
pub const LINKER: &str = "collect2";
pub const FORTRAN: &str = "f951";

pub fn attach(hooks: &Hooks, environment: &mut Environment) -> Result<()> {
    for program in ["cc1", "cc1plus", FORTRAN, ASSEMBLER, LINKER] {
        hooks.link(&format!("{FOLDER}/{program}"))?;
    }
    // clang reads the variable too, and must not find this `as`. GCC takes `NAME/..` out of a path
    // where there is no such folder, and clang does not.
    let mut folders = OsString::from(hooks.path().join("absent/..").join(FOLDER));
    let user = user_value(VARIABLE);
    folders.extend(user.iter().flat_map(|it| [":".as_ref(), it.as_os_str()]));
    environment
        .set(VARIABLE, folders)
        .save(VARIABLE, user.unwrap_or_default());
    Ok(())
}

/// Makes one command look in the folder of links first. A GCC that is not where it was configured to
/// be looks in its own folders before those of [`VARIABLE`].
pub fn option(folder: &Path) -> String {
    format!("-B{}/", folder.display())
}

/// Whether a word is that option.
pub fn is_option(word: &str) -> bool {
    (word.strip_prefix("-B")).is_some_and(|folder| Hooks::holds(folder.as_ref()))
}
