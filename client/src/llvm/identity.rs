//! What a module is called, and what tells it from the others of its job, in each tool.

use std::env::{args_os, current_exe};
use std::path::Path;
use std::sync::OnceLock;

use super::host::{Facts, Pipeline};
use super::{env::ROOT, inputs, names};
use crate::{Descriptor, env};

/// The stage of a module that comes from a front end.
pub const COMPILE: &str = "compile";
/// The stage of a module in a ThinLTO back end.
pub const THIN_LTO: &str = "thin-lto";
/// The stage of the one module of a full LTO link.
pub const LTO: &str = "lto";

#[derive(Clone, Copy, PartialEq, Eq)]
enum HostProgram {
    Linker,
    Rustc,
    Other,
}

static HOST: OnceLock<HostProgram> = OnceLock::new();

/// Says, before any module is opened, that this process is a linker with LLVMgold.
pub(super) fn note_gold() {
    HOST.get_or_init(|| HostProgram::Linker);
}

impl HostProgram {
    fn this() -> Self {
        *HOST.get_or_init(|| {
            let program = current_exe().unwrap_or_default();
            match program.file_name().unwrap_or_default().to_string_lossy() {
                name if name.contains("lld") => Self::Linker,
                name if name == "rustc" => Self::Rustc,
                _ => Self::Other,
            }
        })
    }
}

pub(super) struct Identity {
    name: String,
    stage: &'static str,
    target: String,
    /// Tells apart modules of one name, such as a source that is compiled twice and linked.
    origin: String,
    /// Whether other threads may be working on other modules.
    pub is_multithreaded: bool,
}

impl Identity {
    pub fn of(facts: &Facts) -> Self {
        let tool = HostProgram::this();
        let stage = stage(facts.pipeline);
        let (identifier, source) = (facts.identifier.get(), facts.source.get());
        let (name, origin) = match (tool, stage) {
            // rustc merges the others into its largest module, which varies with the plan.
            (HostProgram::Rustc, LTO) => (crate_name(), String::new()),
            (HostProgram::Rustc, _) => (
                names::codegen_unit(&identifier, &crate_name()),
                identifier.into(),
            ),
            (HostProgram::Linker, LTO) => {
                let output = env::get(env::MODULE).map(|name| name.to_string_lossy().into_owned());
                (output.unwrap_or(source.into()), String::new())
            }
            (HostProgram::Linker, _) => {
                let input = inputs::stable_name(&identifier, &inputs::temporary_folder());
                (from_root(&source), from_root(&input))
            }
            (HostProgram::Other, _) => (from_root(&source), String::new()),
        };
        Self {
            name,
            stage,
            target: facts.target.get().into(),
            origin,
            is_multithreaded: stage == THIN_LTO || (tool, stage) == (HostProgram::Rustc, COMPILE),
        }
    }

    pub fn descriptor(&self) -> Descriptor<'_> {
        Descriptor {
            name: &self.name,
            stage: self.stage,
            target: &self.target,
            identity: self.origin.as_bytes(),
        }
    }
}

pub(super) fn stage(pipeline: Pipeline) -> &'static str {
    match pipeline {
        Pipeline::FullLink => LTO,
        Pipeline::ThinLink => THIN_LTO,
        // ThinLTO's pipeline for -O0 has no extension points.
        Pipeline::Unknown if HostProgram::this() != HostProgram::Other => THIN_LTO,
        Pipeline::Unknown | Pipeline::PerModule => COMPILE,
    }
}

fn from_root(path: &str) -> String {
    let inside = env::get(ROOT).and_then(|root| Path::new(path).strip_prefix(root).ok()?.to_str());
    inside.unwrap_or(path).to_owned()
}

fn crate_name() -> String {
    let given = args_os().skip_while(|word| word != "--crate-name").nth(1);
    given.map_or("crate".into(), |name| name.to_string_lossy().into())
}
