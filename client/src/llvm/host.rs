//! The data and the functions that the C++ side provides. The layouts are those of `llvm/bridge.h`.

use std::borrow::Cow;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, slice};

use crate::{ffi::Str, tag::Tag};

/// A string that is valid for `'a`. Declaring one in a C signature is the promise that it is.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text<'a>(Str, PhantomData<&'a [u8]>);

impl<'a> Text<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let (data, size) = (bytes.as_ptr().cast(), bytes.len());
        Self(Str { data, size }, PhantomData)
    }

    pub fn get(self) -> Cow<'a, str> {
        // SAFETY: the type's invariant.
        unsafe { self.0.text() }
    }
}

/// What the extension points of a pipeline show it to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(dead_code, reason = "C++ makes them")]
pub enum Pipeline {
    Unknown,
    PerModule,
    ThinLink,
    FullLink,
}

/// A `shmbisect-skip` attribute or annotation.
#[repr(C)]
pub struct FunctionMark<'a> {
    pub function: Text<'a>,
    pub passes: Text<'a>,
}

/// A module, as the plugin first sees it.
#[repr(C)]
pub struct Facts<'a> {
    pub ir: *const c_void,
    /// The name that the tool knows it by.
    pub identifier: Text<'a>,
    /// The source file that it came from.
    pub source: Text<'a>,
    pub target: Text<'a>,
    /// The plan in its metadata, or nothing.
    pub stamp: Text<'a>,
    marks: *const FunctionMark<'a>,
    mark_count: usize,
    pub pipeline: Pipeline,
    /// Whether it reads virtual tables through `llvm.type.checked.load`.
    pub has_checked_loads: bool,
}

impl<'a> Facts<'a> {
    pub fn marks(&self) -> &'a [FunctionMark<'a>] {
        // SAFETY: these are the data and size of a `SmallVector`, whose data is never null.
        unsafe { slice::from_raw_parts(self.marks, self.mark_count) }
    }
}

/// The address of one of LLVM's debug counters, which are all static.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CounterId(NonZeroUsize);

#[repr(C)]
pub struct Services {
    write: unsafe extern "C" fn(*const c_void, path: Text, bitcode: bool) -> bool,
    /// Gives a function's first line, or 0, and sets its file.
    locate: unsafe extern "C" fn(*const c_void, function: Text, file: &mut Text) -> u32,
    add_tag: unsafe extern "C" fn(*const c_void, tag: Text),
    /// Gives a module the contents of a bitcode file. This and the rest are absent before LLVM 22.
    replace: Option<unsafe extern "C" fn(*const c_void, path: Text, keep: bool) -> bool>,
    /// Finds a counter, unless the user has set it.
    find_counter: Option<extern "C" fn(name: Text) -> Option<CounterId>>,
    /// Does what `-debug-counter=` would.
    set_counter: Option<extern "C" fn(setting: Text)>,
    /// Reads a counter, and starts it again from zero.
    take_count: Option<extern "C" fn(CounterId) -> i64>,
}

impl Services {
    pub fn find_counter(&self, name: &str) -> Option<CounterId> {
        self.find_counter?(Text::new(name.as_bytes()))
    }

    pub fn set_counter(&self, name: &str, chunks: &str) {
        if let Some(set) = self.set_counter {
            set(Text::new(format!("{name}={chunks}").as_bytes()));
        }
    }

    pub fn take_count(&self, counter: CounterId) -> u32 {
        let count = self.take_count.map_or(0, |take| take(counter));
        count.try_into().unwrap_or(u32::MAX)
    }
}

/// An `llvm::Module`. It is used only in calls from that module's pipeline, so it is alive.
#[derive(Clone, Copy)]
pub struct Ir {
    module: *const c_void,
    pub services: &'static Services,
}

impl Ir {
    pub fn new(module: *const c_void, services: &'static Services) -> Self {
        Self { module, services }
    }

    /// Says whether it could. No pass may have run on the module yet. With `keep`, no link will
    /// take its external definitions for dead.
    pub fn replace(self, bitcode: &Path, keep: bool) -> bool {
        let text = Text::new(bitcode.as_os_str().as_bytes());
        // SAFETY: the module is alive.
        (self.services.replace).is_some_and(|replace| unsafe { replace(self.module, text, keep) })
    }

    /// Makes the module's object hold the tag. No pass may have run on the module yet.
    pub fn add_tag(self, tag: Tag) {
        // SAFETY: the module is alive.
        unsafe { (self.services.add_tag)(self.module, Text::new(tag.to_string().as_bytes())) }
    }

    pub fn write_text(self, path: &Path) -> io::Result<()> {
        self.write(path, false)
    }

    pub fn write_bitcode(self, path: &Path) -> io::Result<()> {
        self.write(path, true)
    }

    fn write(self, path: &Path, bitcode: bool) -> io::Result<()> {
        let text = Text::new(path.as_os_str().as_bytes());
        // SAFETY: the module is alive.
        if unsafe { (self.services.write)(self.module, text, bitcode) } {
            return Ok(());
        }
        Err(io::Error::other(format!("cannot write {}", path.display())))
    }

    /// A function's file and first line, if it has debug information.
    pub fn locate(self, function: &str) -> Option<(String, u32)> {
        let (function, mut file) = (Text::new(function.as_bytes()), Text::new(b""));
        // SAFETY: the module is alive, and its context owns the file's name.
        let line = unsafe { (self.services.locate)(self.module, function, &mut file) };
        (line != 0).then(|| (file.get().into_owned(), line))
    }
}
