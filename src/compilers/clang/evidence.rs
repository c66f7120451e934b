//! clang's options, for the report.

use std::path::Path;

use super::Clang;
use crate::compilers::evidence::{last_value, select};
use crate::compilers::{Advice, Attribute, CheckFlags, FlagSyntax};
use crate::model::Cause;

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

const CHECKS: CheckFlags = CheckFlags {
    // clang does not optimise on a shift into the sign bit, and `vptr` needs a runtime of its own.
    undefined: &[
        "-fno-sanitize=all",
        "-fsanitize=undefined",
        "-fno-sanitize=function,vptr,shift-base,vla-bound",
        "-fno-sanitize-trap=all",
        "-fsanitize-recover=all",
    ],
    address: &[
        "-fno-sanitize=all",
        "-fsanitize=address",
        "-fsanitize-recover=address",
        "-fPIC",
        "-fno-plt",
    ],
    memory: &[
        "-O0",
        "-fsanitize=kernel-memory",
        "-fsanitize-memory-param-retval",
    ],
    warnings: &[
        ("-Wuninitialized", Cause::UninitialisedRead),
        ("-Wsometimes-uninitialized", Cause::UninitialisedRead),
        ("-Wreturn-type", Cause::MissingReturn),
        ("-Wreturn-stack-address", Cause::UseAfterLifetime),
        ("-Wshift-count-overflow", Cause::ShiftOutOfRange),
        ("-Wnull-dereference", Cause::NullPointer),
        ("-Wtautological-undefined-compare", Cause::NullPointer),
        ("-Wundefined-bool-conversion", Cause::NullPointer),
    ],
    strict_floating_point: &["-fno-fast-math", "-ffp-contract=off"],
    native: &["-fno-lto", "-fno-whole-program-vtables", "-w"],
    only_warns: &[
        "-fsyntax-only",
        "-Wno-error",
        "-Wno-everything",
        "-fno-color-diagnostics",
        "-fno-caret-diagnostics",
        "-fdiagnostics-format=clang",
    ],
    target: Some("--target="),
    runtime: &["-fno-addrsig"],
    address_runtimes: &["libclang_rt.asan-ARCH.so", "libclang_rt.asan.so"],
    address_package: "libclang-rt-MAJOR-dev",
    no_crash_files: &["-fno-crash-diagnostics"],
};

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

    fn against(&self, cause: Cause) -> &'static [&'static str] {
        match cause {
            Cause::SignedOverflow => &["-fwrapv"],
            Cause::PointerOverflow => &["-fno-strict-overflow"],
            Cause::StrictAliasing => &["-fno-strict-aliasing"],
            Cause::UninitialisedRead => &["-ftrivial-auto-var-init=zero"],
            Cause::NullPointer => &["-fno-delete-null-pointer-checks"],
            Cause::FloatCastOverflow => &["-fno-strict-float-cast-overflow"],
            Cause::MissingReturn => &["-fno-strict-return"],
            Cause::OverlappingCopy => &["-fno-builtin-memcpy"],
            Cause::Contraction => &["-ffp-contract=off"],
            Cause::FastMath => &[
                "-fhonor-nans",
                "-fhonor-infinities",
                "-fno-finite-math-only",
                "-fno-associative-math",
                "-fno-reciprocal-math",
                "-fsigned-zeros",
                "-fno-approx-func",
                "-ffp-contract=off",
                "-fno-fast-math",
            ],
            _ => &[],
        }
    }

    fn checks(&self) -> Option<&'static CheckFlags> {
        Some(&CHECKS)
    }

    fn line_tables(&self, args: &[String]) -> &'static [&'static str] {
        let sets_level = |arg: &&String| {
            ["-g", "-g0", "-g1", "-g2", "-g3", "-gmlt"].contains(&arg.as_str())
                || ["-ggdb", "-glldb", "-gdwarf-", "-gline-"]
                    .iter()
                    .any(|it| arg.starts_with(it))
        };
        match args.iter().rfind(sets_level) {
            Some(last) if !last.ends_with('0') => &[],
            // By this mark the plugin knows to leave the names of call sites as they were.
            _ => &[
                "-gline-tables-only",
                "-Xclang",
                "-dwarf-debug-flags",
                "-Xclang",
                "shmbisect-line-tables",
            ],
        }
    }

    fn verifiers(&self, major: u32, after_each: bool) -> Vec<String> {
        let ir = match after_each {
            true => "-Xclang=-llvm-verify-each",
            false => "-fverify-intermediate-code",
        };
        let flags = ["-mllvm", "-verify-scev"]
            .into_iter()
            .chain((major >= 17).then_some(ir));
        flags.map(Into::into).collect()
    }

    fn attribute(&self, attribute: Attribute) -> Option<&'static str> {
        Some(match attribute {
            Attribute::NoInline => "__attribute__((noinline))",
            Attribute::OptNone => "__attribute__((optnone))",
        })
    }

    fn reading(&self, file: &Path, copy: &Path) -> Vec<String> {
        let pair = format!("{};{}", file.display(), copy.display());
        ["-Xclang", "-remap-file", "-Xclang", &pair]
            .map(Into::into)
            .into()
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
