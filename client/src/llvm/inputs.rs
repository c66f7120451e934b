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

/// lld's name for an input, less what changes between trials: the offset in `lib.a(x.o at 1234)`,
/// and the random part of the `x-1a2b3c.o` that clang makes in `temporary` to link it at once.
pub(super) fn stable_name(input: &str, temporary: &Path) -> String {
    if let Some((place, offset)) = input.strip_suffix(')').and_then(|s| s.rsplit_once(" at "))
        && let Ok(offset) = offset.parse()
    {
        return match namesakes_before(place, offset) {
            None | Some(0) => format!("{place})"),
            Some(rank) => format!("{place} {rank})"),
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

/// An archive may hold several members of one name. Their offsets move, but their order does not.
fn namesakes_before(place: &str, offset: usize) -> Option<usize> {
    let (archive, name) = place.rsplit_once('(')?;
    // SAFETY: the linker that we run in has mapped this file too, and relies on it as much.
    let bytes = unsafe { Mmap::map(&File::open(archive).ok()?) }.ok()?;
    let members = ArchiveFile::parse(&*bytes).ok()?.members().flatten();
    let earlier = members.take_while(|member| {
        let header = member
            .header()
            .map(|header| std::ptr::from_ref(header).addr());
        header.is_some_and(|header| header - bytes.as_ptr().addr() < offset)
    });
    // A thin archive's members have whole paths, of which lld keeps the last part.
    let names = earlier.filter_map(|member| member.name().rsplit(|&byte| byte == b'/').next());
    Some(names.filter(|other| *other == name.as_bytes()).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_lose_offsets_and_random_parts() {
        let stable = |input| stable_name(input, Path::new("/tmp"));
        assert_eq!(stable("lib/a.a(x.o at 5120)"), "lib/a.a(x.o)");
        assert_eq!(stable("/tmp/my-file-09afbc.o"), "my-file.o");
        assert_eq!(stable("obj/x-09afbc.o"), "obj/x-09afbc.o");
    }
}
