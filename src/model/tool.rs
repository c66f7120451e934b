//! The kinds of program whose jobs are searched.

use serde::{Deserialize, Serialize};

/// The program that runs a job. `compilers::of` gives what differs between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    /// clang.
    Clang,
    /// lld, for link-time optimisation.
    Lld,
    /// rustc.
    Rustc,
    /// Any other linker.
    Ld,
    /// GCC, for C and C++.
    Gcc,
    /// GCC, for Fortran.
    Gfortran,
    /// A link that GCC's driver runs, with any link-time optimisation.
    Collect2,
    /// A C compiler that is searched by its optimisation level alone.
    Other,
}
