//! A plan as bytes for the region, indexed so that a compiler reads only its own rules.
//!
//! ```text
//! plan      = default window inlining:text directory:list(id:u64 offset:u32 length:u32)
//!             general:list(rule) sections:list(section)
//! section   = rule*            the rules that name one module id; the directory is sorted by id
//! rule      = position:u32 …   its place among all rules, which restores their order
//! list(x)   = bytes:u32 x*
//! ```
//!
//! Numbers are little-endian. The region's own version covers this format.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{Bound, Decision, Pattern, Plan, PlanError, Rule, Side, Window};
use crate::{Kind, ModuleId, inlining::Replay};

const DIRECTORY_ENTRY: usize = 16;

impl Plan {
    /// The bytes that [`Plan::decode`] and [`ModulePlan::decode`](super::ModulePlan::decode) read.
    pub fn encode(&self) -> Vec<u8> {
        let mut general = Vec::new();
        let mut by_module = BTreeMap::<ModuleId, Vec<u8>>::new();
        for (position, rule) in (0u32..).zip(&self.rules) {
            let section = match rule.module_id {
                Some(id) => by_module.entry(id).or_default(),
                None => &mut general,
            };
            position.put(section);
            rule.put(section);
        }

        let (mut directory, mut sections) = (Vec::new(), Vec::new());
        for (id, section) in by_module {
            id.put(&mut directory);
            length(&sections).put(&mut directory);
            length(&section).put(&mut directory);
            sections.extend(section);
        }

        let mut out = Vec::new();
        self.default.put(&mut out);
        self.window.put(&mut out);
        self.inlining.put(&mut out);
        put_list(&directory, &mut out);
        put_list(&general, &mut out);
        put_list(&sections, &mut out);
        out
    }

    /// The whole plan that was encoded.
    pub fn decode(bytes: &[u8]) -> Result<Self, PlanError> {
        decode(bytes, None)
    }
}

/// Decodes a plan, leaving out the rules that name a module other than `only`.
pub(super) fn decode(mut bytes: &[u8], only: Option<ModuleId>) -> Result<Plan, PlanError> {
    take_plan(&mut bytes, only).ok_or(PlanError::Damaged)
}

fn take_plan(input: &mut &[u8], only: Option<ModuleId>) -> Option<Plan> {
    let (default, window, inlining) = (
        Encodable::take(input)?,
        Encodable::take(input)?,
        Encodable::take(input)?,
    );
    let (directory, _) = take_list(input)?.as_chunks::<DIRECTORY_ENTRY>();
    let (general, sections) = (take_list(input)?, take_list(input)?);

    let own = match only {
        None => sections,
        Some(id) => {
            let id_of = |entry: &[u8; DIRECTORY_ENTRY]| ModuleId::take(&mut &entry[..]);
            match directory.binary_search_by_key(&Some(id), id_of) {
                Err(_) => &[],
                Ok(found) => {
                    let (_, (offset, length)) =
                        <(ModuleId, (u32, u32))>::take(&mut &directory[found][..])?;
                    sections.get(offset as usize..)?.get(..length as usize)?
                }
            }
        }
    };

    let mut rules = Vec::new();
    for mut section in [general, own] {
        while !section.is_empty() {
            rules.push(<(u32, Rule)>::take(&mut section)?);
        }
    }
    rules.sort_by_key(|(position, _)| *position);
    Some(Plan {
        default,
        rules: rules.into_iter().map(|(_, rule)| rule).collect(),
        window,
        inlining,
    })
}

fn length(bytes: &[u8]) -> u32 {
    u32::try_from(bytes.len()).expect("a plan is far smaller than 4 GiB")
}

fn put_list(bytes: &[u8], out: &mut Vec<u8>) {
    length(bytes).put(out);
    out.extend_from_slice(bytes);
}

fn take_list<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::take(input)?;
    input.split_off(..length as usize)
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

/// A value with a byte form. `take` returns `None` for bytes that `put` cannot have written.
trait Encodable: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

impl Encodable for u32 {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        take_array(input).map(Self::from_le_bytes)
    }
}

impl Encodable for ModuleId {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.0.to_le_bytes());
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        take_array(input).map(u64::from_le_bytes).map(Self)
    }
}

/// One byte: the value's position in the list, which is in the order of declaration.
macro_rules! choice {
    ($($type:ty: $values:expr;)*) => {$(
        impl Encodable for $type {
            fn put(&self, out: &mut Vec<u8>) {
                out.push(*self as u8);
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                $values.get(usize::from(*input.split_off_first()?)).copied()
            }
        }
    )*};
}

choice! {
    bool: [false, true];
    Decision: [Decision::Run, Decision::Skip];
    Side: [Side::Before, Side::After];
    Kind: Kind::ALL;
}

/// The fields, one after another.
macro_rules! record {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl Encodable for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Encodable::take(input)?),* })
            }
        }
    )*};
}

record! {
    Rule { decision, module_id, module, stage, kind, function, unit, pass, instances, transformations }
    Bound { pass, instance }
    Window { start, stop }
}

impl<T: Encodable> Encodable for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        match bool::take(input)? {
            true => T::take(input).map(Some),
            false => Some(None),
        }
    }
}

impl<A: Encodable, B: Encodable> Encodable for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl Encodable for RangeInclusive<u32> {
    fn put(&self, out: &mut Vec<u8>) {
        (*self.start(), *self.end()).put(out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Encodable::take(input).map(|(start, end)| start..=end)
    }
}

impl Encodable for Pattern {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_exact().put(out);
        put_list(self.text().as_bytes(), out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        let exact = bool::take(input)?;
        let text = str::from_utf8(take_list(input)?).ok()?;
        Some(if exact {
            Self::exact(text)
        } else {
            Self::glob(text)
        })
    }
}

impl Encodable for Replay {
    fn put(&self, out: &mut Vec<u8>) {
        put_list(self.to_string().as_bytes(), out);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        str::from_utf8(take_list(input)?).ok()?.parse().ok()
    }
}
