//! Edits of printed IR, a line at a time.

use shmbisect_client::tag;

use super::{IrModule, global_name, name_at};

/// What a tag's prefix becomes in IR that is compiled again, and so gets a new one.
pub const OLD_TAG: &str = "shmbisect-used-";
const _: () = assert!(OLD_TAG.len() == tag::PREFIX.len());

impl<'a> IrModule<'a> {
    /// The text, with each line replaced for which `new` gives another. `new` is also told the
    /// function that the line is in, which is empty outside one.
    pub fn edited(&self, mut new: impl FnMut(&'a str, &'a str) -> Option<String>) -> String {
        let (mut text, mut function) = (String::with_capacity(self.text.len()), "");
        for line in self.text.lines() {
            if line.starts_with("define ") {
                function = global_name(line).unwrap_or_default();
            } else if line.starts_with('}') {
                function = "";
            }
            text += new(function, line).as_deref().unwrap_or(line);
            text.push('\n');
        }
        text
    }
}

/// A plain load or store.
pub struct Access<'a> {
    /// The value that a load defines, without its `%`. `None` for a store.
    pub loaded: Option<&'a str>,
    pub ty: &'a str,
    pub address: &'a str,
}

impl<'a> Access<'a> {
    /// `None` for any other instruction, and for a volatile or atomic one.
    pub fn of(instruction: &'a str) -> Option<Self> {
        let text = instruction.trim_start();
        let (loaded, rest) = match text.strip_prefix("store ") {
            Some(rest) => (None, rest),
            None => {
                let name = name_at(text.strip_prefix('%')?);
                (Some(name), text[1 + name.len()..].strip_prefix(" = load ")?)
            }
        };
        let [value, address, ..] = operands(rest)[..] else {
            return None;
        };
        let end = match value.starts_with('<') {
            true => value.find('>')? + 1,
            false => value.find(' ').unwrap_or(value.len()),
        };
        let (ty, address) = (&value[..end], address.strip_prefix("ptr ")?);
        let is_plain = !["volatile", "atomic"].contains(&ty) && !address.starts_with("addrspace");
        is_plain.then_some(Self {
            loaded,
            ty,
            address,
        })
    }

    /// How many bytes it touches at least, if it is of a number, a pointer or a vector of those.
    pub fn size(&self) -> Option<u32> {
        let vector = self.ty.trim_matches(['<', '>']).split_once(" x ");
        let (count, element) = vector.unwrap_or(("1", self.ty));
        let bits = match element {
            "float" | "ptr" => 32,
            "double" => 64,
            _ => element.strip_prefix('i')?.parse().ok()?,
        };
        Some((count.parse::<u32>().ok()? * bits).div_ceil(8))
    }
}

/// The same load or store, made volatile.
pub fn volatile(access: &str) -> String {
    match access.trim_start().starts_with("store ") {
        true => access.replacen("store ", "store volatile ", 1),
        false => access.replacen(" = load ", " = load volatile ", 1),
    }
}

/// The instruction without these words, which may be flags or attributes.
pub fn without_words(instruction: &str, words: &[&str]) -> String {
    let kept = instruction.split(' ').filter(|word| !words.contains(word));
    Vec::from_iter(kept).join(" ")
}

/// The instruction without these kinds of metadata.
pub fn without_metadata(instruction: &str, kinds: &[&str]) -> String {
    let is_dropped = |part: &&str| kinds.iter().any(|kind| name_at(part) == *kind);
    let mut parts = instruction.split(", !");
    let kept = parts
        .next()
        .into_iter()
        .chain(parts.filter(|part| !is_dropped(part)));
    Vec::from_iter(kept).join(", !")
}

/// Splits at the commas that are in no brackets and no string.
pub fn operands(text: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let parts = text.split(|c| {
        is_quoted ^= c == '"';
        if !is_quoted {
            depth += i32::from("([{<".contains(c)) - i32::from(")]}>".contains(c));
        }
        c == ',' && depth == 0 && !is_quoted
    });
    parts.map(str::trim).collect()
}

/// The bytes of a string, from what stands between its quotes.
pub fn unescape(text: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let Some((&first, after)) = rest.split_first() {
        let hex = || u8::from_str_radix(str::from_utf8(after.get(..2)?).ok()?, 16).ok();
        let (byte, length) = match first {
            b'\\' if after.first() == Some(&b'\\') => (first, 2),
            b'\\' => hex().map_or((first, 1), |byte| (byte, 3)),
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes
}

/// The reverse of [`unescape`].
pub fn escape(bytes: &[u8]) -> String {
    let spell = |&byte: &u8| match byte {
        b'\\' => "\\\\".to_owned(),
        b' '..=b'~' if byte != b'"' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    bytes.iter().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_access_is_read_past_the_commas_in_its_operands() {
        let address = "getelementptr ([4 x i32], ptr @\"a,b\", i64 0, i64 2)";
        let store = format!("  store <2 x i32> <i32 1, i32 2>, ptr {address}, align 8");
        let access = Access::of(&store).unwrap();
        assert_eq!((access.address, access.size()), (address, Some(8)));
        assert!(Access::of(&volatile(&store)).is_none());
        assert_eq!(
            Access::of("  %x.y = load i1, ptr %0").unwrap().loaded,
            Some("x.y")
        );
    }

    #[test]
    fn only_the_named_metadata_goes() {
        let load = "  %1 = load i8, ptr %0, !dbg !1, !tbaa !2, !tbaa.struct !3";
        assert_eq!(
            without_metadata(load, &["tbaa"]),
            load.replace(", !tbaa !2", "")
        );
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn any_bytes_come_back_from_a_string(bytes: Vec<u8>) {
            assert_eq!(unescape(&escape(&bytes)), bytes);
        }
    }
}
