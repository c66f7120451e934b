//! Edits that make the optimiser treat one line as an unoptimised build does.
//!
//! A flag such as `-fwrapv` does that for a whole file, and so cures some real miscompiles too. Each
//! edit here takes away as little as it can, and only where a check saw a rule broken.

use crate::ir::edit::{Access, without_metadata, without_words};
use crate::ir::name_at;
use crate::model::Cause;

/// The instruction, without the assumption that `cause` never happens in it.
pub fn relaxed(cause: Cause, instruction: &str) -> String {
    match cause {
        // Their last argument says whether one input gives poison.
        _ if ["@llvm.abs.", "@llvm.ctlz.", "@llvm.cttz."]
            .iter()
            .any(|it| instruction.contains(it)) =>
        {
            instruction.replace("i1 true)", "i1 false)")
        }
        Cause::SignedOverflow => without_words(instruction, &["nsw"]),
        Cause::PointerOverflow => without_bounds(instruction),
        Cause::StrictAliasing => without_metadata(instruction, &["tbaa"]),
        Cause::MisalignedAccess => unaligned(instruction),
        _ => {
            let instruction = without_metadata(instruction, &["range", "noundef", "nonnull"]);
            opaque(&without_words(&without_bounds(&instruction), &["nonnull"]))
        }
    }
}

/// Whether the edit leaves the optimiser no way to draw on `cause`. If not, a failure that stays
/// does not show that the finding is harmless.
pub fn is_complete(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::SignedOverflow
            | Cause::PointerOverflow
            | Cause::StrictAliasing
            | Cause::MisalignedAccess
    )
}

fn without_bounds(instruction: &str) -> String {
    match instruction.contains("getelementptr") {
        true => without_words(instruction, &["inbounds", "nuw", "nusw"]),
        false => instruction.to_owned(),
    }
}

/// Also serves for the line that begins a function, whose parameters may promise an alignment.
pub fn unaligned(line: &str) -> String {
    // There an alignment is part of the ABI, or is given and not assumed.
    if ["byval(", "sret(", " alloca ", " atomic "]
        .iter()
        .any(|it| line.contains(it))
    {
        return line.to_owned();
    }
    let mut parts = line.split(" align ");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        text + " align 1" + &part[name_at(part).len()..]
    })
}

/// Passes what a load gives through an empty `asm`, so that nothing is known of it. Before any pass
/// has run, each use of a variable is a load.
fn opaque(instruction: &str) -> String {
    let Some(Access {
        loaded: Some(name),
        ty,
        ..
    }) = Access::of(instruction)
    else {
        return instruction.to_owned();
    };
    let register = match ty {
        "float" => "i32",
        "double" => "i64",
        "i8" | "i16" | "i32" | "i64" | "ptr" => ty,
        _ => return instruction.to_owned(),
    };
    let [loaded, bits, hidden] =
        ["loaded", "bits", "hidden"].map(|step| format!("%\"{step} {}\"", name.trim_matches('"')));
    format!(
        "{}\n  {bits} = bitcast {ty} {loaded} to {register}\n  \
         {hidden} = call {register} asm \"\", \"=r,0\"({register} {bits}) nounwind memory(none)\n  \
         %{name} = bitcast {register} {hidden} to {ty}",
        instruction.replacen(&format!("%{name}"), &loaded, 1)
    )
}
