//! clang's options, for the report.

use super::Clang;
use crate::compilers::evidence::{last_value, level_named, select};
use crate::compilers::{Advice, Attribute, FlagSyntax};

/// clang's own flag for turning a pass off.
const PASS_FLAGS: [(&str, &str); 7] = [
    ("loop-vectorize", "-fno-vectorize"),
    ("slp-vectorizer", "-fno-slp-vectorize"),
    ("loop-unroll", "-fno-unroll-loops"),
    ("loop-unroll-full", "-fno-unroll-loops"),
    ("tailcallelim", "-fno-optimize-sibling-calls"),
    ("inline", "-fno-inline"),
    ("global-isel", "-fno-global-isel"),
];

impl FlagSyntax for Clang {
    fn code_flags(&self, args: &[String]) -> Vec<String> {
        let separate = [
            ("--target", "--target="),
            ("-target", "--target="),
            ("--std", "-std="),
            ("-mllvm", "-mllvm="),
        ];
        select(args, &separate, &["-O", "-f", "-m", "-std=", "--target="])
    }

    fn level(&self, code_flags: &[String]) -> char {
        match last_value(code_flags, &["-O"]) {
            None => '0',
            Some("" | "g") => '1',
            Some(value) => level_named(value),
        }
    }

    fn at_level(&self, level: char) -> Vec<String> {
        vec![format!("-O{level}")]
    }

    fn optimiser_option(&self, option: &str) -> Vec<String> {
        vec!["-mllvm".into(), option.into()]
    }

    fn without_pass(&self, pass: &str) -> Option<&'static str> {
        let found = PASS_FLAGS.iter().find(|(name, _)| *name == pass);
        found.map(|(_, flag)| *flag)
    }

    fn fewer_features(&self, architecture: &str, code_flags: &[String]) -> Option<&'static str> {
        let wide = last_value(code_flags, &["-march=", "-mavx"]).is_some();
        match architecture {
            "x86_64" if wide => Some("-mno-avx"),
            "x86_64" => Some("-mno-sse2"),
            "aarch64" => Some("-march=armv8-a+nosimd"),
            _ => None,
        }
    }

    fn attribute(&self, attribute: Attribute) -> Option<&'static str> {
        Some(match attribute {
            Attribute::NoInline => "__attribute__((noinline))",
            Attribute::OptNone => "__attribute__((optnone))",
        })
    }

    fn sanitizers(&self) -> &'static [Advice] {
        &[
            Advice::Command("clang -fsanitize=address,undefined -fno-sanitize-recover=all ..."),
            Advice::Text(
                "Those miss uninitialised reads and aliasing, so also try `-fsanitize=memory` and \
                 `-fno-strict-aliasing`.",
            ),
        ]
    }

    fn beyond_actions(&self) -> &'static [Advice] {
        &[Advice::Text(
            "To test the instruction selector, build with `-fglobal-isel` or `-fno-global-isel`.",
        )]
    }
}
