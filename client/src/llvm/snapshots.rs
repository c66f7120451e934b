//! One module's IR around each IR pass that runs, from which a reproducer is made.
//!
//! The folder holds `N.before.ll`, `N.after.ll`, [`INPUT`], [`CODEGEN_INPUT`], and an index with a
//! line of shell words for each N. The IR keeps its use-list order.
//!
//! Under a plan that skips single transformations, only the actions that lose some are taken.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::env::{SNAPSHOT_ACTION, SNAPSHOT_MODULE, SNAPSHOTS};
use super::{UnitKind, action_key, host::Ir};
use crate::{Action, Kind, ModuleId, Pass, Unit, env};

/// The file with the IR that the first pass was given.
pub const INPUT: &str = "input.ll";

/// The file with the IR that code generation was given.
pub const CODEGEN_INPUT: &str = "codegen.ll";

/// The file with an [`index_line`] for each snapshot.
pub const INDEX: &str = "index.v1";
const UNIT_KINDS: [UnitKind; 4] = [
    UnitKind::Module,
    UnitKind::Cgscc,
    UnitKind::Function,
    UnitKind::Loop,
];

/// One IR action that ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// The action.
    pub action: Action,
    /// The sort of IR that its pass takes.
    pub unit_kind: UnitKind,
    /// The whole module before it.
    pub before: PathBuf,
    /// The whole module after it, unless the compiler died in it.
    pub after: Option<PathBuf>,
    /// The file and first line of its function, if there is debug information.
    pub source: Option<(String, u32)>,
}

/// The file of one snapshot. Its `side` is `before` or `after`.
pub fn file(folder: &Path, number: usize, side: &str) -> PathBuf {
    folder.join(format!("{number}.{side}.ll"))
}

/// What the index says of one snapshot, with no line break. See [`Snapshot`] for the parts.
pub fn index_line(
    action: &Action,
    unit_kind: UnitKind,
    source: Option<(String, u32)>,
) -> io::Result<String> {
    let (source, line) = source.unwrap_or_default();
    let words = [
        &action.pass.name,
        &action.pass.alias,
        &action.unit.name,
        &action.instance.to_string(),
        &format!("{unit_kind:?}"),
        &source,
        &line.to_string(),
    ];
    shlex::try_join(words.map(String::as_str)).map_err(io::Error::other)
}

/// The snapshots in `folder`, in the order of their actions.
pub fn load(folder: &Path) -> io::Result<Vec<Snapshot>> {
    let damaged = || {
        io::Error::new(
            io::ErrorKind::InvalidData,
            "the index of snapshots is damaged",
        )
    };
    let words = shlex::split(&fs::read_to_string(folder.join(INDEX))?).ok_or_else(damaged)?;
    let snapshot = |(number, line): (usize, &[String])| {
        let [pass, alias, unit, instance, unit_kind, source, line] = line else {
            return None;
        };
        let unit_kind = *UNIT_KINDS
            .iter()
            .find(|known| format!("{known:?}") == *unit_kind)?;
        let line = line.parse().ok()?;
        Some(Snapshot {
            action: Action {
                pass: Pass {
                    kind: Kind::Ir,
                    name: pass.clone(),
                    alias: alias.clone(),
                },
                unit: Unit {
                    name: unit.clone(),
                    function: (unit_kind != UnitKind::Module).then(|| unit.clone()),
                },
                instance: instance.parse().ok()?,
            },
            unit_kind,
            before: file(folder, number, "before"),
            after: Some(file(folder, number, "after")).filter(|path| path.exists()),
            source: (line != 0).then(|| (source.clone(), line)),
        })
    };
    let lines = words.chunks(7).enumerate();
    lines
        .map(snapshot)
        .collect::<Option<_>>()
        .ok_or_else(damaged)
}

pub(super) struct IrDumper {
    ir: Ir,
    folder: PathBuf,
    index: File,
    taken: usize,
    only: Option<std::ffi::OsString>,
}

impl IrDumper {
    /// A dumper, if the environment asks for snapshots of `module`.
    pub fn for_module(module: ModuleId, ir: Ir) -> io::Result<Option<Self>> {
        let wanted = env::get(SNAPSHOT_MODULE).and_then(|id| id.to_str()?.parse().ok());
        let Some(folder) = env::get(SNAPSHOTS).filter(|_| wanted == Some(module)) else {
            return Ok(None);
        };
        let folder = PathBuf::from(folder);
        fs::create_dir_all(&folder)?;
        ir.write_text(&folder.join(INPUT))?;
        Ok(Some(Self {
            ir,
            index: File::create(folder.join(INDEX))?,
            folder,
            taken: 0,
            only: env::get(SNAPSHOT_ACTION),
        }))
    }

    pub fn wants(&self, action: &Action) -> bool {
        (self.only.as_ref()).is_none_or(|only| {
            *only == *action_key(&action.pass.name, &action.unit.name, action.instance)
        })
    }

    /// `symbol` is the function's name in the IR. Gives the number to pass to [`Self::after`].
    pub fn before(
        &mut self,
        action: &Action,
        unit_kind: UnitKind,
        symbol: Option<&str>,
    ) -> io::Result<usize> {
        let number = self.taken;
        self.taken += 1;
        // An earlier compilation may have got further.
        let _ = fs::remove_file(file(&self.folder, number, "after"));
        self.ir.write_text(&file(&self.folder, number, "before"))?;
        let line = index_line(
            action,
            unit_kind,
            symbol.and_then(|name| self.ir.locate(name)),
        )?;
        writeln!(self.index, "{line}")?;
        Ok(number)
    }

    pub fn after(&self, number: usize) -> io::Result<()> {
        self.ir.write_text(&file(&self.folder, number, "after"))
    }

    pub fn before_codegen(&self) -> io::Result<()> {
        self.ir.write_text(&self.folder.join(CODEGEN_INPUT))
    }
}
