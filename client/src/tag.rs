//! The string that a compiler writes into each object that it builds under a plan.
//!
//! It passes through archivers, linkers and copies, so a file's content says which variant of which
//! module it holds. An object built with everything allowed has no tag.

use std::fmt;

use crate::{ModuleId, env, plan::Plan};

/// Every tag starts so.
pub const PREFIX: &str = "shmbisect-plan-";

/// Every tag is this long, so that objects which differ only in their tags have the same layout.
pub const LENGTH: usize = PREFIX.len() + 3 * 16 + 2;

/// Says that a file holds one variant of one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag {
    /// Stands for the build tree. A library that another tree built under a plan is not ours.
    pub owner: u64,
    /// The module.
    pub module: ModuleId,
    /// See [`variant`].
    pub variant: u64,
}

/// Names what a module was built as, or `None` if that is what an ordinary build makes.
/// `plan` is the digest of its part of the plan, and `salt` stands for any added flags.
pub fn variant(plan: u64, salt: Option<u64>) -> Option<u64> {
    static ORDINARY: std::sync::LazyLock<u64> =
        std::sync::LazyLock::new(|| Plan::default().digest());
    (salt.is_some() || plan != *ORDINARY).then(|| plan ^ salt.unwrap_or(0))
}

/// The value of [`env::TAG`] that asks a compiler for tags.
pub fn request(owner: u64, salt: Option<u64>) -> String {
    match salt {
        Some(salt) => format!("{owner:x}-{salt:x}"),
        None => format!("{owner:x}"),
    }
}

fn numbers(text: &str) -> Option<Vec<u64>> {
    let number = |word| u64::from_str_radix(word, 16).ok();
    text.split('-').map(number).collect()
}

impl Tag {
    /// The tag that the environment asks for, for a module that obeys a plan with this digest.
    pub fn requested(module: ModuleId, plan: u64) -> Option<Self> {
        let request = numbers(env::get(env::TAG)?.to_str()?)?;
        Some(Self {
            owner: *request.first()?,
            module,
            variant: variant(plan, request.get(1).copied())?,
        })
    }

    /// The tag that `bytes` start with.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes.get(..LENGTH)?).ok()?;
        let [owner, module, variant] = numbers(text.strip_prefix(PREFIX)?)?[..] else {
            return None;
        };
        Some(Self {
            owner,
            module: ModuleId(module),
            variant,
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (owner, module, variant) = (self.owner, self.module.0, self.variant);
        write!(f, "{PREFIX}{owner:016x}-{module:016x}-{variant:016x}")
    }
}

#[test]
fn a_tag_is_read_back_from_the_bytes_around_it() {
    let tag = Tag {
        owner: 1,
        module: ModuleId(u64::MAX),
        variant: 0xabc,
    };
    let text = tag.to_string();
    assert_eq!(text.len(), LENGTH);
    assert_eq!(Tag::read(format!("{text}0f").as_bytes()), Some(tag));
    assert_eq!(Tag::read(&text.as_bytes()[..LENGTH - 1]), None);
}
