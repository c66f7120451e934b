//! rustc's options, for the report.

use super::Rustc;
use crate::compilers::evidence::{last_value, level_named, select};
use crate::compilers::{Advice, FlagSyntax};

impl FlagSyntax for Rustc {
    fn code_flags(&self, args: &[String]) -> Vec<String> {
        let starts = [
            "-O",
            "--target=",
            "-Copt-level=",
            "-Clto",
            "-Ccodegen-units=",
            "-Ctarget-",
            "-Cllvm-args=",
        ];
        select(args, &[("-C", "-C"), ("--target", "--target=")], &starts)
    }

    fn level(&self, code_flags: &[String]) -> char {
        last_value(code_flags, &["-Copt-level=", "-O"]).map_or('0', level_named)
    }

    fn at_level(&self, level: char) -> Vec<String> {
        // Level 0 would otherwise turn on checks that the program never had.
        let checks = "-Cdebug-assertions=off".into();
        vec![checks, format!("-Copt-level={level}")]
    }

    fn optimiser_option(&self, option: &str) -> Vec<String> {
        vec![format!("-Cllvm-args={option}")]
    }

    /// Cargo's profiles give one package a level, but `RUSTFLAGS` go to all.
    fn takes_flags_by_job(&self) -> bool {
        false
    }

    fn sanitizers(&self) -> &'static [Advice] {
        &[Advice::Command("cargo +nightly miri test")]
    }
}
