//! Reads what the tree's model needs to know of a file that may hold code.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use memchr::memmem;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectKind, ObjectSection, ReadCache, SectionFlags, elf::SHF_ALLOC};
use shmbisect_client::ModuleId;
use shmbisect_client::tag::{self, Tag};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::has_extension;
use crate::files;
use crate::tree::{Content, FileKind};

const BITCODE: &[u8] = b"BC\xc0\xde";
const WASM: &[u8] = b"\0asm";

/// Compilers' text outputs have no magic number.
const TEXT_EXTENSIONS: [&str; 2] = ["s", "ll"];

/// Where compilers and linkers identify themselves in an ELF file, and so where tags are.
pub const COMMENT: &str = ".comment";

/// Where a clang with no plugin puts them, as if they were its command line.
const COMMAND_LINE: &str = ".GCC.command.line";

/// The trees whose tags are ours. A session has several if it was used from several folders.
pub type Owners = BTreeSet<u64>;

/// The content of a code file. A job's output `is_code` whatever it looks like.
pub fn read(path: &Path, owners: &Owners, is_code: bool) -> Option<Content> {
    let mut file = File::open(path).ok()?;
    let mut head = Vec::new();
    (&mut file).take(64).read_to_end(&mut head).ok()?;
    let kind = match object::FileKind::parse(&*head) {
        _ if head.starts_with(BITCODE) => FileKind::Object,
        _ if head.starts_with(WASM) && has_extension(path, &["o"]) => FileKind::Object,
        _ if head.starts_with(WASM) || head.starts_with(b"MZ") => FileKind::Program,
        _ if head.starts_with(&object::archive::MAGIC) => FileKind::Archive,
        // A thin archive only names its members.
        _ if head.starts_with(&object::archive::THIN_MAGIC) => return None,
        Ok(object::FileKind::Elf32 | object::FileKind::Elf64) => {
            let cache = ReadCache::new(file);
            let elf = object::File::parse(&cache).ok()?;
            match elf.kind() {
                ObjectKind::Relocatable => FileKind::Object,
                ObjectKind::Core => return None,
                _ if is_debug_file(&elf) => return None,
                // A program can be large, and most of it is debug information.
                _ if elf.sections().next().is_some() => return program(&elf, owners),
                _ => FileKind::Program,
            }
        }
        Ok(_) => match object::File::parse(&ReadCache::new(file)).map(|parsed| parsed.kind()) {
            Ok(ObjectKind::Executable | ObjectKind::Dynamic) => FileKind::Program,
            _ => FileKind::Object,
        },
        Err(_) if is_code || has_extension(path, &TEXT_EXTENSIONS) => FileKind::Object,
        Err(_) => return None,
    };
    whole(kind, std::fs::read(path).ok()?, owners)
}

/// Whether it is what `objcopy --only-keep-debug` writes, which keeps a program's tags and no code.
fn is_debug_file<'a>(elf: &object::File<'a, &'a ReadCache<File>>) -> bool {
    (elf.section_by_name(".text")).is_some_and(|text| text.file_range().is_none())
}

fn program<'a>(elf: &object::File<'a, &'a ReadCache<File>>, owners: &Owners) -> Option<Content> {
    // Installing rewrites the tables of the dynamic linker, and the build id covers the tags.
    let is_code = |section: &object::Section<'a, '_, _>| {
        let name = section.name().unwrap_or_default();
        let is_rewritten = [
            ".dyn",
            ".gnu.hash",
            ".gnu.version",
            ".hash",
            ".interp",
            ".note",
        ];
        let is_loaded = matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_ALLOC));
        is_loaded && !is_rewritten.iter().any(|start| name.starts_with(start))
    };
    let mut code = Xxh3::new();
    for section in elf.sections().filter(is_code) {
        code.update(section.data().ok()?);
    }
    let data = |name| elf.section_by_name(name).map(|it| it.data()).transpose();
    let (comment, command_line) = (data(COMMENT).ok()?, data(COMMAND_LINE).ok()?);
    let notes = [comment, command_line]
        .map(Option::unwrap_or_default)
        .concat();
    let (code, comment_hash) = (code.digest(), comment.map(|_| xxh3_64(&notes)));
    Some(Content {
        kind: FileKind::Program,
        hash: files::hash(&(code, comment_hash)),
        code,
        is_stripped: comment.is_none(),
        tags: tags(&notes, owners).1,
        members: Vec::new(),
    })
}

fn whole(kind: FileKind, mut bytes: Vec<u8>, owners: &Owners) -> Option<Content> {
    let mut members = Vec::new();
    if kind == FileKind::Archive {
        for member in ArchiveFile::parse(&*bytes).ok()?.members() {
            members.push(xxh3_64(member.ok()?.data(&*bytes).ok()?));
        }
    }
    let is_stripped = bytes.starts_with(&object::elf::ELFMAG)
        && object::File::parse(&*bytes).is_ok_and(|elf| elf.section_by_name(COMMENT).is_none());
    let (hash, (places, tags)) = (xxh3_64(&bytes), tags(&bytes, owners));
    for &place in &places {
        bytes[place..place + tag::LENGTH].fill(0);
    }
    Some(Content {
        kind,
        hash,
        code: if places.is_empty() {
            hash
        } else {
            xxh3_64(&bytes)
        },
        is_stripped,
        tags,
        members,
    })
}

/// Where our tags start, and the module and variant of each.
pub fn tags(bytes: &[u8], owners: &Owners) -> (Vec<usize>, BTreeSet<(ModuleId, u64)>) {
    let tag_at = |place: usize| {
        let tag = Tag::read(&bytes[place..]).filter(|tag| owners.contains(&tag.owner))?;
        Some((place, (tag.module, tag.variant)))
    };
    memmem::find_iter(bytes, tag::PREFIX)
        .filter_map(tag_at)
        .unzip()
}
