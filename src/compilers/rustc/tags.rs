//! Puts tags into what rustc has written, where no plugin did. It has no option that adds a string.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endian, Endianness, FileKind};

use crate::{archive, files};

/// Adds `tags` to the `.comment` of an ELF file, or of each object in an archive. Any other file is
/// left as it is, and the tree then goes by when it was made.
pub fn add(path: &Path, tags: &[String]) -> Result<()> {
    let bytes = fs_err::read(path)?;
    let text = String::from_iter(tags.iter().map(|tag| format!("{tag}\0")));
    let tagged = match archive::members(&bytes) {
        Ok(members) => {
            let contents = members.iter().map(|(_, data)| with_comment(data, &text));
            let contents = Vec::from_iter(contents);
            let members = members.iter().zip(&contents);
            let members = members.map(|(&(name, old), new)| (name, new.as_deref().unwrap_or(old)));
            Some(archive::write(&Vec::from_iter(members))?)
        }
        Err(_) => with_comment(&bytes, &text),
    };
    let mode = fs_err::metadata(path)?.permissions().mode();
    let replaced = tagged.map_or(Ok(()), |tagged| files::replace(path, &tagged, mode & 0o777));
    replaced.with_context(|| format!("cannot tag {}", path.display()))
}

fn with_comment(bytes: &[u8], text: &str) -> Option<Vec<u8>> {
    match FileKind::parse(bytes).ok()? {
        FileKind::Elf32 => extend_comment::<FileHeader32<Endianness>>(bytes, text),
        FileKind::Elf64 => extend_comment::<FileHeader64<Endianness>>(bytes, text),
        _ => None,
    }
}

/// Moves the section to the end of the file, where it can grow and nothing else has to move.
fn extend_comment<Elf: FileHeader>(bytes: &[u8], text: &str) -> Option<Vec<u8>> {
    // An archive's members are not aligned, and a copy is.
    let mut file = bytes.to_vec();
    let header = Elf::parse(&*file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, &*file).ok()?;
    let (_, section) = sections.section_by_name(endian, b".comment")?;
    let comment = [section.data(endian, &*file).ok()?, text.as_bytes()].concat();

    // `sh_offset` and `sh_size` come after two 32-bit fields and two words.
    let word = size_of::<Elf::Word>();
    let at = std::ptr::from_ref(section).addr() - file.as_ptr().addr() + 8 + 2 * word;
    for (place, value) in [(at, file.len()), (at + word, comment.len())] {
        let mut value = value.to_le_bytes()[..word].to_vec();
        if endian.is_big_endian() {
            value.reverse();
        }
        file[place..place + word].copy_from_slice(&value);
    }
    file.extend(comment);
    Some(file)
}
