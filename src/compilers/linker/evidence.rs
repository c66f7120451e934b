//! A link's options, for the report. They are spelt for the driver, which is what a build runs, and
//! in the form that both lld and LLVMgold take.

use super::Linker;
use crate::compilers::FlagSyntax;
use crate::compilers::evidence::{last_value, level_named, select};

const LEVEL: [&str; 2] = ["--lto-O", "-plugin-opt=O"];

impl FlagSyntax for Linker {
    fn code_flags(&self, args: &[String]) -> Vec<String> {
        let starts = ["-O", "-mllvm", "-plugin-opt=-", LEVEL[0], LEVEL[1]];
        select(args, &[("-mllvm", "-mllvm=")], &starts)
    }

    fn level(&self, code_flags: &[String]) -> char {
        last_value(code_flags, &LEVEL).map_or('2', level_named)
    }

    fn at_level(&self, level: char) -> Vec<String> {
        vec![format!("-Wl,-plugin-opt=O{level}")]
    }

    fn optimiser_option(&self, option: &str) -> Vec<String> {
        vec![format!("-Wl,-plugin-opt={option}")]
    }
}
