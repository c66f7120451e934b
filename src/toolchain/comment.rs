//! Adds a string to the `.comment` of a finished ELF file, whatever compiler made it.
//!
//! All that is new goes at the end of the file, so no section moves and no index changes.

use object::elf::{ELFMAG, ET_REL, SHF_MERGE, SHF_STRINGS, SHN_LORESERVE, SHT_PROGBITS};

const NAME: &[u8] = b".comment\0";

/// A field's offset and size, in a 32-bit file and in a 64-bit one, from the ELF specification.
type ElfField = [(usize, usize); 2];

const E_TYPE: ElfField = [(16, 2), (16, 2)];
const E_SHOFF: ElfField = [(32, 4), (40, 8)];
const E_SHENTSIZE: ElfField = [(46, 2), (58, 2)];
const E_SHNUM: ElfField = [(48, 2), (60, 2)];
const E_SHSTRNDX: ElfField = [(50, 2), (62, 2)];
const SH_NAME: ElfField = [(0, 4), (0, 4)];
const SH_TYPE: ElfField = [(4, 4), (4, 4)];
const SH_FLAGS: ElfField = [(8, 4), (8, 8)];
const SH_OFFSET: ElfField = [(16, 4), (24, 8)];
const SH_SIZE: ElfField = [(20, 4), (32, 8)];
const SH_ADDRALIGN: ElfField = [(32, 4), (48, 8)];
const SH_ENTSIZE: ElfField = [(36, 4), (56, 8)];

#[derive(Clone, Copy)]
struct Layout {
    is_64: bool,
    is_big_endian: bool,
}

impl Layout {
    /// The offsets of a field's bytes, least significant first.
    fn offsets(self, field: ElfField) -> impl Iterator<Item = usize> {
        let (start, size) = field[usize::from(self.is_64)];
        (0..size).map(move |byte| {
            start
                + if self.is_big_endian {
                    size - 1 - byte
                } else {
                    byte
                }
        })
    }

    fn get(self, bytes: &[u8], field: ElfField) -> Option<usize> {
        let mut value = [0; 8];
        for (byte, offset) in value.iter_mut().zip(self.offsets(field)) {
            *byte = *bytes.get(offset)?;
        }
        u64::from_le_bytes(value).try_into().ok()
    }

    fn set(self, bytes: &mut [u8], field: ElfField, value: usize) -> Option<()> {
        for (byte, offset) in (value as u64)
            .to_le_bytes()
            .into_iter()
            .zip(self.offsets(field))
        {
            *bytes.get_mut(offset)? = byte;
        }
        Some(())
    }

    fn contents<'a>(self, file: &'a [u8], header: &[u8]) -> Option<&'a [u8]> {
        file.get(self.get(header, SH_OFFSET)?..)?
            .get(..self.get(header, SH_SIZE)?)
    }

    /// Gives a section a longer copy of its contents.
    fn extend(self, file: &mut Vec<u8>, header: &mut [u8], more: &[u8]) -> Option<()> {
        let contents = [self.contents(file, header)?, more].concat();
        self.set(header, SH_OFFSET, file.len())?;
        self.set(header, SH_SIZE, contents.len())?;
        file.extend(contents);
        Some(())
    }
}

/// The file with `text` added. `None` if it is not an ELF file with an ordinary table of sections, or
/// is a program with no `.comment`: that has lost its objects' tags, and must still be seen to have.
pub fn with_comment(mut file: Vec<u8>, text: &str) -> Option<Vec<u8>> {
    let [class, order, ..] = *file.strip_prefix(&ELFMAG)? else {
        return None;
    };
    let elf = Layout {
        is_64: class == 2,
        is_big_endian: order == 2,
    };
    let [kind, start, size, count, names] =
        [E_TYPE, E_SHOFF, E_SHENTSIZE, E_SHNUM, E_SHSTRNDX].map(|it| elf.get(&file, it));
    let (size, count, names) = (size?, count?, names?);
    if size == 0 || names >= count || count + 1 >= usize::from(SHN_LORESERVE) {
        return None;
    }
    let table = file.get(start?..)?.get(..size * count)?;
    let mut headers = Vec::from_iter(table.chunks(size).map(<[u8]>::to_vec));

    let strings = elf.contents(&file, &headers[names])?;
    let is_comment = |header: &Vec<u8>| {
        let name = elf.get(header, SH_NAME).and_then(|at| strings.get(at..));
        name.is_some_and(|name| name.starts_with(NAME))
    };
    let index = headers.iter().position(is_comment).unwrap_or(count);
    if index == count {
        if kind? != usize::from(ET_REL.0) {
            return None;
        }
        let mut header = vec![0; size];
        for (field, value) in [
            (SH_NAME, strings.len()),
            (SH_TYPE, SHT_PROGBITS.0 as usize),
            (SH_FLAGS, (SHF_MERGE | SHF_STRINGS).0 as usize),
            (SH_ADDRALIGN, 1),
            (SH_ENTSIZE, 1),
        ] {
            elf.set(&mut header, field, value)?;
        }
        headers.push(header);
        elf.extend(&mut file, &mut headers[names], NAME)?;
    }
    elf.extend(
        &mut file,
        &mut headers[index],
        format!("\0{text}\0").as_bytes(),
    )?;

    let start = file.len().next_multiple_of(8);
    file.resize(start, 0);
    file.extend(headers.concat());
    elf.set(&mut file, E_SHOFF, start)?;
    elf.set(&mut file, E_SHNUM, headers.len())?;
    Some(file)
}
