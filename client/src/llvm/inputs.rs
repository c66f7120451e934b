//! Names a linker's bitcode inputs so that the names survive a rebuild.

use std::fs::File;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::read::archive::ArchiveFile;

/// Where clang makes temporary files. LLVM reads more variables than Rust's `temp_dir` does.
pub(super) fn temporary_folder() -> PathBuf {
    let given = ["TMPDIR", "TMP", "TEMP", "TEMPDIR"]
        .into_iter()
        .find_map(std::env::var_os);
    given.map_or("/tmp".into(), PathBuf::from)
}

/// A linker's name for an input, less what changes between trials: the offset of an archive's member,
/// and the random part of the `x-1a2b3c.o` that clang makes in `temporary` to link it at once.
pub(super) fn stable_name(input: &str, temporary: &Path) -> String {
    if let Some((archive, (name, rank))) = lld_member(input).or_else(|| gold_member(input)) {
        return match rank {
            0 => format!("{archive}({name})"),
            _ => format!("{archive}({name} {rank})"),
        };
    }
    if let Ok(file) = Path::new(input).strip_prefix(temporary)
        && let Some((stem, random)) = file.to_str().and_then(|file| file.rsplit_once('-'))
        && let Some(random) = random.strip_suffix(".o")
        && random.len() == 6
        && random.bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        return format!("{stem}.o");
    }
    input.to_owned()
}

/// A member's name, and how many earlier ones have that name too. Their offsets move, but their
/// order does not.
type RankedMember = (String, usize);

/// Reads lld's `lib.a(x.o at 1234)`, whose offset is that of the member's header.
fn lld_member(input: &str) -> Option<(&str, RankedMember)> {
    let (place, offset) = input.strip_suffix(')')?.rsplit_once(" at ")?;
    let (archive, name) = place.rsplit_once('(')?;
    let member = member_at(archive, offset.parse().ok()?);
    Some((archive, member.unwrap_or((name.into(), 0))))
}

/// Reads LLVMgold's `lib.a.llvm.1234.x.c`, whose offset is that of the member's data.
fn gold_member(input: &str) -> Option<(&str, RankedMember)> {
    let (archive, rest) = input.rsplit_once(".llvm.")?;
    let offset = rest.split_once('.')?.0.parse().ok()?;
    Some((archive, member_at(archive, offset)?))
}

/// The last member that begins at or before `offset`.
fn member_at(archive: &str, offset: usize) -> Option<RankedMember> {
    // SAFETY: the linker that we run in has mapped this file too, and relies on it as much.
    let bytes = unsafe { Mmap::map(&File::open(archive).ok()?) }.ok()?;
    let members = ArchiveFile::parse(&*bytes).ok()?.members().flatten();
    let members = members.take_while(|member| {
        let header = member
            .header()
            .map(|header| std::ptr::from_ref(header).addr());
        header.is_some_and(|header| header - bytes.as_ptr().addr() <= offset)
    });
    // A thin archive's members have whole paths, of which lld keeps the last part.
    let names = members.filter_map(|member| member.name().rsplit(|&byte| byte == b'/').next());
    let names = Vec::from_iter(names);
    let (name, earlier) = names.split_last()?;
    let rank = earlier.iter().filter(|other| *other == name).count();
    Some((String::from_utf8_lossy(name).into(), rank))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_lose_offsets_and_random_parts() {
        let stable = |input| stable_name(input, Path::new("/tmp"));
        assert_eq!(stable("lib/a.a(x.o at 5120)"), "lib/a.a(x.o)");
        assert_eq!(stable("x.llvm.19.o"), "x.llvm.19.o");
        assert_eq!(stable("/tmp/my-file-09afbc.o"), "my-file.o");
        assert_eq!(stable("obj/x-09afbc.o"), "obj/x-09afbc.o");
    }
}
