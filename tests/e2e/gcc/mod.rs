//! GCC: attaching to it, searching it, and saying whose fault a failure is.

mod attaching;
mod diagnosis;
mod random_plan;
mod search;

use crate::support::{Project, planted_library};

impl Project {
    /// A Make project for GCC with a bug planted in `victim`, in `victim.c`.
    fn planted_in_gcc(major: u32, flags: &str, damage: &str) -> Self {
        let project = Self::planted(2, damage);
        project.makefile(
            &format!("gcc-{major}"),
            &format!("-O2 {flags} {}", planted(major)),
        );
        project
    }
}

/// The flag that loads the planted pass.
fn planted(major: u32) -> String {
    let library = planted_library(&format!("planted_gcc-{major}"));
    format!("-fplugin={}", library.display())
}
