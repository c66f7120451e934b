//! Finds which functions a traced test runs, with a one-shot breakpoint on each.
//!
//! Only the copy of the code in a process's memory is changed. Whatever cannot be read or written
//! is left unwatched, since the result is only a hint.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::sys::ptrace;
use nix::unistd::Pid;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use shmbisect_client::stable_symbol;

use super::maps::{self, Mapping};
use crate::model::Hints;
use crate::session::disk::roots::is_system;

const INT3: u8 = 0xcc;
const RET: u8 = 0xc3;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// The empty function that the dynamic linker calls, for debuggers, when it has mapped libraries.
const LOADER_HOOK: &str = "_dl_debug_state";

/// How much of a stack is searched for return addresses, and how many functions are kept.
const STACK_BYTES: usize = 32 << 10;
const STACK_FRAMES: usize = 64;

struct Function {
    /// Its place in the file.
    offset: u64,
    size: u64,
    /// With its aliases.
    names: Vec<String>,
    first_byte: u8,
    has_run: bool,
}

/// The functions of one program or library, by offset.
#[derive(Default)]
struct Image {
    functions: Vec<Function>,
    /// Whether it is the dynamic linker, whose one breakpoint stays.
    is_loader: bool,
    was_armed: bool,
}

/// The breakpoints in all traced processes.
#[derive(Default)]
pub struct Breakpoints {
    images: HashMap<PathBuf, Image>,
    /// Each thread's code, until any process maps more.
    mappings: HashMap<Pid, Vec<Mapping>>,
    stack: Vec<String>,
    signalled: Option<Pid>,
}

impl Breakpoints {
    /// Sets breakpoints in the code that a stopped process has newly mapped.
    pub fn arm(&mut self, pid: Pid) -> Option<()> {
        self.mappings.clear();
        let memory = memory(pid)?;
        for mapping in maps::of(pid).into_iter().filter(|it| it.is_code) {
            let read = |path: &PathBuf| Image::read(path).unwrap_or_default();
            let image = self.images.entry(mapping.path.clone());
            image.or_insert_with_key(read).arm(&mapping, &memory);
        }
        Some(())
    }

    /// Lets a thread that has trapped go on. `None` if the trap is the program's own.
    pub fn step_over(&mut self, pid: Pid) -> Option<()> {
        let (mut registers, memory) = (ptrace::getregs(pid).ok()?, memory(pid)?);
        let address = registers.rip.checked_sub(1)?;
        let (image, index, 0) = self.locate(pid, address)? else {
            return None;
        };
        if image.is_loader {
            // The hook only returns, so that is done for it.
            let mut caller = [0; 8];
            memory.read_exact_at(&mut caller, registers.rsp).ok()?;
            (registers.rip, registers.rsp) = (u64::from_le_bytes(caller), registers.rsp + 8);
            self.arm(pid);
        } else {
            let function = &mut image.functions[index];
            function.has_run = true;
            memory.write_all_at(&[function.first_byte], address).ok()?;
            registers.rip = address;
        }
        ptrace::setregs(pid, registers).ok()
    }

    /// Notes where a thread is as a fatal signal reaches it. Optimised code has no frame pointers, so
    /// every word on the stack that points inside a function is taken for a return address.
    pub fn note_stack(&mut self, pid: Pid) -> Option<()> {
        // A handler that raises the signal again has a stack of its own.
        if self.signalled.replace(pid) == Some(pid) {
            return None;
        }
        let (registers, mut bytes) = (ptrace::getregs(pid).ok()?, vec![0; STACK_BYTES]);
        let length = memory(pid)?.read_at(&mut bytes, registers.rsp).unwrap_or(0);
        let words = bytes[..length].as_chunks().0.iter();
        let words = words.map(|&word| (u64::from_le_bytes(word), 1));
        let mut stack = Vec::new();
        // A return address can be just past its function, and a function pointer is not one.
        for (address, back) in [(registers.rip, 0)].into_iter().chain(words) {
            if let Some((image, index, inside)) = self.locate(pid, address.wrapping_sub(back))
                && !image.is_loader
                && let function = &image.functions[index]
                && (function.has_run || back == 0)
                && inside < function.size
            {
                stack.extend(function.names.iter().cloned());
            }
        }
        self.stack.splice(..0, stack);
        self.stack.truncate(STACK_FRAMES);
        Some(())
    }

    pub fn into_hints(self) -> Hints {
        let mut hints = Hints {
            stack: self.stack,
            ..Hints::default()
        };
        let watched = self.images.into_iter();
        for (path, image) in watched.filter(|(_, it)| it.was_armed && !it.is_loader) {
            hints.watched.insert(path);
            for function in image.functions {
                for name in function.names {
                    match function.has_run {
                        true => hints.ran.entry(name).or_default().insert(function.size),
                        false => hints.idle.insert(name),
                    };
                }
            }
        }
        hints
    }

    /// The last function that starts at or before an address, and how far before.
    fn locate(&mut self, pid: Pid, address: u64) -> Option<(&mut Image, usize, u64)> {
        let code = || Vec::from_iter(maps::of(pid).into_iter().filter(|it| it.is_code));
        let mut mappings = self.mappings.entry(pid).or_insert_with(code).iter();
        let mapping = mappings.find(|it| it.addresses.contains(&address))?;
        let offset = address - mapping.addresses.start + mapping.offset;
        let image = self.images.get_mut(&mapping.path)?;
        let index = (image.functions.partition_point(|it| it.offset <= offset)).checked_sub(1)?;
        let inside = offset - image.functions[index].offset;
        Some((image, index, inside))
    }
}

impl Image {
    /// `None` for a file that is not to be watched, or that has lost most of its symbols.
    fn read(path: &Path) -> Option<Self> {
        let is_loader = path.file_name()?.as_encoded_bytes().starts_with(b"ld-");
        if is_system(path) && !is_loader {
            return None;
        }
        let cache = ReadCache::new(File::open(path).ok()?);
        let elf = object::File::parse(&cache).ok()?;
        if elf.architecture() != Architecture::X86_64 {
            return None;
        }
        let symbols = match is_loader {
            true => elf.dynamic_symbols(),
            false => elf.symbols(),
        };
        let function = |symbol: object::Symbol<'_, '_, _>| {
            let name = symbol.name().ok()?;
            let section = elf.section_by_index(symbol.section_index()?).ok()?;
            let inside = symbol.address().checked_sub(section.address())?;
            let code = section.data().ok()?.get(usize::try_from(inside).ok()?..)?;
            let is_wanted = match is_loader {
                true => name == LOADER_HOOK && code.trim_prefix(&ENDBR64).starts_with(&[RET]),
                false => !code.starts_with(&[INT3]),
            };
            is_wanted.then_some(Function {
                offset: section.file_range()?.0 + inside,
                size: symbol.size(),
                names: vec![stable_symbol(name).to_owned()],
                first_byte: *code.first()?,
                has_run: false,
            })
        };
        let is_function = |it: &object::Symbol<_>| it.kind() == SymbolKind::Text && it.size() > 0;
        let mut functions = Vec::from_iter(symbols.filter(is_function).filter_map(function));
        functions.sort_by_key(|function| function.offset);
        functions.dedup_by(|alias, first| {
            let is_alias = alias.offset == first.offset;
            if is_alias {
                first.names.append(&mut alias.names);
            }
            is_alias
        });
        Some(Self {
            functions,
            is_loader,
            was_armed: false,
        })
    }

    /// Sets a breakpoint on each function in the mapping that no process has run yet.
    fn arm(&mut self, mapping: &Mapping, memory: &File) -> Option<()> {
        let address = |function: &Function| {
            let address = mapping.addresses.start + function.offset.checked_sub(mapping.offset)?;
            (!function.has_run && mapping.addresses.contains(&address)).then_some(address)
        };
        let addresses = Vec::from_iter(self.functions.iter().filter_map(address));
        let (&first, &last) = addresses.first().zip(addresses.last())?;
        let mut byte = [0];
        memory.read_exact_at(&mut byte, first).ok()?;
        if byte != [INT3] {
            // One write is far quicker than one for each function.
            let mut code = vec![0; usize::try_from(last - first + 1).ok()?];
            memory.read_exact_at(&mut code, first).ok()?;
            for address in addresses {
                code[(address - first) as usize] = INT3;
            }
            memory.write_all_at(&code, first).ok()?;
            self.was_armed = true;
        }
        Some(())
    }
}

fn memory(pid: Pid) -> Option<File> {
    let path = format!("/proc/{pid}/mem");
    File::options().read(true).write(true).open(path).ok()
}
