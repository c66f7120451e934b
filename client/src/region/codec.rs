//! How modules, passes and units are spelled in a region.

use std::borrow::Cow;

use shmbisect_layout::{self as layout, Compilation, Fault, MAX_NAME, NO_UNIT, Name, Result};

use super::mapping::Mapping;
use crate::{JobId, Kind, ModuleId, ModuleInfo, Pass, Unit};

/// A pass's text is its name, then its alias. Its flavour is the name's length above its kind.
const KIND_BITS: u32 = 3;

// A unit's flavour is one of these, or the handle of the unit that is its function.
const NO_FUNCTION: u32 = 0;
const OWN_FUNCTION: u32 = 1;

pub fn text(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| Fault::Damaged)
}

/// Describes a compilation: five numbers, then the name, stage and target.
pub fn write_about(module: &ModuleInfo, plan_digest: u64) -> Vec<u8> {
    let ModuleInfo {
        id,
        job,
        name,
        stage,
        target,
    } = module;
    let numbers = [
        id.0,
        job.0,
        plan_digest,
        name.len() as u64,
        stage.len() as u64,
    ]
    .map(u64::to_le_bytes);
    [
        numbers.as_flattened(),
        name.as_bytes(),
        stage.as_bytes(),
        target.as_bytes(),
    ]
    .concat()
}

/// The inverse of [`write_about`].
pub fn read_about(bytes: &[u8]) -> Option<(ModuleInfo, u64)> {
    let numbers: &[[u8; 8]; 5] = bytes.as_chunks().0.first_chunk()?;
    let [id, job, plan_digest, name_len, stage_len] = numbers.map(u64::from_le_bytes);
    let texts = str::from_utf8(&bytes[size_of_val(numbers)..]).ok()?;
    let (name, rest) = texts.split_at_checked(name_len as usize)?;
    let (stage, target) = rest.split_at_checked(stage_len as usize)?;
    let [name, stage, target] = [name, stage, target].map(String::from);
    Some((
        ModuleInfo {
            id: ModuleId(id),
            job: JobId(job),
            name,
            stage,
            target,
        },
        plan_digest,
    ))
}

pub fn intern_pass(
    mapping: &Mapping,
    compilation: Compilation,
    kind: Kind,
    name: &str,
    alias: &str,
) -> Result<u32> {
    const { assert!(MAX_NAME <= (u32::MAX >> KIND_BITS) as usize) };
    let text: Cow<str> = if alias.is_empty() {
        name.into()
    } else {
        [name, alias].concat().into()
    };
    let flavour = (name.len() as u32) << KIND_BITS | kind as u32;
    compilation.pass(
        mapping,
        Name {
            flavour,
            text: text.as_bytes(),
        },
    )
}

pub fn read_pass(mapping: &Mapping, handle: u32) -> Result<Pass> {
    let Name {
        flavour,
        text: bytes,
    } = layout::read_name(mapping, handle)?;
    let kind = *Kind::ALL
        .get(flavour as usize % (1 << KIND_BITS))
        .ok_or(Fault::Damaged)?;
    let mut name = text(bytes)?;
    let name_len = (flavour >> KIND_BITS) as usize;
    if !name.is_char_boundary(name_len) {
        return Err(Fault::Damaged);
    }
    let alias = name.split_off(name_len);
    Ok(Pass { kind, name, alias })
}

pub fn intern_unit(
    mapping: &Mapping,
    compilation: Compilation,
    name: &str,
    function: Option<&str>,
) -> Result<u32> {
    let flavour = match function {
        None => NO_FUNCTION,
        Some(function) if function == name => OWN_FUNCTION,
        Some(function) => intern_unit(mapping, compilation, function, Some(function))?,
    };
    compilation.unit(
        mapping,
        Name {
            flavour,
            text: name.as_bytes(),
        },
    )
}

pub fn read_unit(mapping: &Mapping, handle: u32) -> Result<Unit> {
    if handle == NO_UNIT {
        return Ok(Unit {
            name: String::new(),
            function: None,
        });
    }
    let Name {
        flavour,
        text: bytes,
    } = layout::read_name(mapping, handle)?;
    let name = text(bytes)?;
    let function = match flavour {
        NO_FUNCTION => None,
        OWN_FUNCTION => Some(name.clone()),
        function => Some(text(layout::read_name(mapping, function)?.text)?),
    };
    Ok(Unit { name, function })
}
