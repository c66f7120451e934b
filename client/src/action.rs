//! The names of things: jobs, modules, passes, units and actions.

use std::{fmt, num::ParseIntError, str::FromStr};

/// The unit of a pass that runs on the whole module.
pub const MODULE_UNIT: &str = "[module]";

/// The code generation pass that stands for the whole optimising back end. Where it is skipped,
/// code is generated as at `-O0`.
pub const BACK_END: &str = "back-end";

/// The pass that stands for a module's `-O` level. Where it is skipped, the module is compiled at
/// `-O0`, so no other pass optimises it.
pub const LEVEL: &str = "optimisation-level";

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(
            feature = "serde",
            derive(serde::Serialize, serde::Deserialize),
            serde(into = "String", try_from = "String")
        )]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:016x}", self.0)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;
            fn from_str(text: &str) -> Result<Self, ParseIntError> {
                u64::from_str_radix(text, 16).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = ParseIntError;
            fn try_from(text: String) -> Result<Self, ParseIntError> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> String {
                id.to_string()
            }
        }
    };
}

hex_id! {
    /// Identifies a job in every trial and every checkout. Zero: no launcher started this compiler.
    JobId
}

hex_id! {
    /// Identifies a module in every trial and every checkout.
    ModuleId
}

/// One module at one stage of one job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ModuleInfo {
    /// Tells this module from all others.
    pub id: ModuleId,
    /// The job that compiles it.
    pub job: JobId,
    /// What people call it: a source path, or a codegen unit. May be empty.
    pub name: String,
    /// Where in the pipeline it is: `compile`, `thin-lto`, `lto`, or a client's own word.
    pub stage: String,
    /// The target triple, if the client has one.
    pub target: String,
}

/// What sort of step an action is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
pub enum Kind {
    /// A pass over LLVM IR.
    Ir,
    /// A code generation pass.
    Codegen,
    /// The inlining of one call site.
    Inline,
    /// GlobalISel's selection of one function.
    Gisel,
    /// A client's own key.
    Custom,
}

impl Kind {
    /// Each kind, at the position that is its number in a region and in the C interface.
    pub(crate) const ALL: [Self; 5] = [
        Self::Ir,
        Self::Codegen,
        Self::Inline,
        Self::Gisel,
        Self::Custom,
    ];

    /// The word for this kind in plans and reports.
    pub fn word(self) -> &'static str {
        match self {
            Self::Ir => "ir",
            Self::Codegen => "codegen",
            Self::Inline => "inline",
            Self::Gisel => "gisel",
            Self::Custom => "custom",
        }
    }
}

/// A pass, as a compiler names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Pass {
    /// The kind of its actions.
    pub kind: Kind,
    /// The name that `opt -passes=` takes, wherever LLVM supplies one.
    pub name: String,
    /// Another name that plans may use, such as the C++ class. May be empty.
    pub alias: String,
}

impl Pass {
    /// Whether this is [`BACK_END`].
    pub fn is_back_end(&self) -> bool {
        self.kind == Kind::Codegen && self.name == BACK_END
    }

    /// Whether this is [`LEVEL`].
    pub fn is_level(&self) -> bool {
        self.kind == Kind::Ir && self.name == LEVEL
    }
}

/// What a pass runs on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Unit {
    /// Unique in its module. Loops and SCCs go by their function's name.
    pub name: String,
    /// The mangled name of the function that it is, or is part of.
    pub function: Option<String>,
}

/// One skippable step of a module.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Action {
    /// The pass that runs.
    pub pass: Pass,
    /// What it runs on.
    pub unit: Unit,
    /// Which run of that pass on that unit, from 1. A free-form key has none, and holds 0.
    pub instance: u32,
}

impl Action {
    /// The [`LEVEL`] action of a module.
    pub fn level() -> Self {
        Self::on_module(Kind::Ir, LEVEL)
    }

    /// The [`BACK_END`] action of a module.
    pub fn back_end() -> Self {
        Self::on_module(Kind::Codegen, BACK_END)
    }

    fn on_module(kind: Kind, name: &str) -> Self {
        Self {
            pass: Pass {
                kind,
                name: name.into(),
                alias: String::new(),
            },
            unit: Unit {
                name: MODULE_UNIT.into(),
                function: None,
            },
            instance: 1,
        }
    }
}

#[test]
fn kinds_are_listed_by_number() {
    assert_eq!(Kind::ALL.map(|kind| kind as u32), [0, 1, 2, 3, 4]);
}
