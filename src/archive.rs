//! Reads and writes `ar` archives of objects: static libraries, and rustc's rlibs.

use std::io::Cursor;

use anyhow::{Result, ensure};
use ar_archive_writer::{DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};
use object::FileKind;
use object::read::archive::{ArchiveFile, ArchiveKind};

/// A member's name and contents.
pub type Member<'a> = (&'a str, &'a [u8]);

/// The members of an archive that [`write`] could make again.
pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>> {
    let archive = ArchiveFile::parse(bytes)?;
    ensure!(
        archive.kind() == ArchiveKind::Gnu && !archive.is_thin(),
        "an unusual archive"
    );
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member?;
        let data = member.data(bytes)?;
        // The index could not list the symbols of anything else, such as bitcode.
        FileKind::parse(data)?;
        members.push((str::from_utf8(member.name())?, data));
    }
    Ok(members)
}

/// An archive with an index of its symbols.
pub fn write(members: &[Member]) -> Result<Vec<u8>> {
    let member = |&(name, data): &Member| {
        NewArchiveMember::new(Vec::from(data), &DEFAULT_OBJECT_READER, name.into())
    };
    let (members, mut bytes) = (Vec::from_iter(members.iter().map(member)), Vec::new());
    let kind = ar_archive_writer::ArchiveKind::Gnu;
    write_archive_to_stream(&mut Cursor::new(&mut bytes), &members, kind, false, None)?;
    Ok(bytes)
}
