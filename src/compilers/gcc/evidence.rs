//! GCC's options, for the diagnosis and the report.

use shmbisect_client::gcc::passes;

use super::Gcc;
use crate::compilers::evidence::select;
use crate::compilers::{Advice, Attribute, CheckFlags, FlagSyntax};
use crate::model::Cause;

const CHECKS: CheckFlags = CheckFlags {
    // GCC does not optimise on a shift into the sign bit, and `vptr` needs a runtime of its own.
    undefined: &[
        "-fno-sanitize=all",
        "-fsanitize=undefined,float-cast-overflow",
        "-fno-sanitize=vptr,shift-base,vla-bound",
        "-fno-sanitize-undefined-trap-on-error",
        "-fsanitize-recover=all",
    ],
    address: &[
        "-fno-sanitize=all",
        "-fsanitize=address",
        "-fsanitize-recover=address",
        "-fPIC",
        "-fno-plt",
    ],
    memory: &[],
    warnings: &[
        ("-Wuninitialized", Cause::UninitialisedRead),
        ("-Wmaybe-uninitialized", Cause::UninitialisedRead),
        ("-Wreturn-type", Cause::MissingReturn),
        ("-Wreturn-local-addr", Cause::UseAfterLifetime),
        ("-Wshift-count-overflow", Cause::ShiftOutOfRange),
        ("-Wnonnull-compare", Cause::NullPointer),
        ("-Waggressive-loop-optimizations", Cause::OutOfBounds),
        ("-Wclobbered", Cause::SetjmpClobber),
        // The default level misses a pointer that is passed on, and level 1 reports every cast.
        ("-Wstrict-aliasing=2", Cause::StrictAliasing),
    ],
    strict_floating_point: &["-fno-fast-math", "-ffp-contract=off"],
    native: &["-fno-lto", "-w"],
    // Most of its warnings come from the optimiser.
    only_warns: &[
        "-S",
        "-o",
        "/dev/null",
        "-fno-lto",
        "-Wno-error",
        "-fdiagnostics-plain-output",
    ],
    target: None,
    runtime: &["-fno-asynchronous-unwind-tables"],
    address_runtimes: &["libasan.so"],
    address_package: "libgcc-MAJOR-dev",
    no_crash_files: &[],
};

impl FlagSyntax for Gcc {
    fn code_flags(&self, args: &[String]) -> Vec<String> {
        let starts = ["-O", "-f", "-m", "-std=", "--param="];
        select(args, &[("--param", "--param=")], &starts)
    }

    fn optimiser_option(&self, option: &str) -> Vec<String> {
        vec![option.into()]
    }

    fn without_pass(&self, pass: &str) -> Option<&'static str> {
        // At link time, each function keeps the options that it was compiled with.
        passes::find(pass)?.flag.filter(|_| *self != Self::Link)
    }

    fn without_run(&self, pass: &str) -> Option<String> {
        (pass != shmbisect_client::LEVEL).then(|| format!("-fdisable-{pass}"))
    }

    fn against(&self, cause: Cause) -> &'static [&'static str] {
        match cause {
            Cause::SignedOverflow => &["-fwrapv"],
            Cause::PointerOverflow => &["-fwrapv-pointer"],
            Cause::StrictAliasing => &["-fno-strict-aliasing"],
            Cause::UninitialisedRead => &["-ftrivial-auto-var-init=zero"],
            Cause::NullPointer => &["-fno-delete-null-pointer-checks"],
            Cause::OutOfBounds => &["-fno-aggressive-loop-optimizations"],
            Cause::UseAfterLifetime => &["-fstack-reuse=none"],
            Cause::OverlappingCopy => &["-fno-builtin-memcpy"],
            Cause::Contraction => &["-ffp-contract=off"],
            Cause::FastMath => &[
                "-fno-finite-math-only",
                "-fno-associative-math",
                "-fno-reciprocal-math",
                "-fsigned-zeros",
                "-ffp-contract=off",
                "-fno-fast-math",
            ],
            _ => &[],
        }
    }

    fn checks(&self) -> Option<&'static CheckFlags> {
        (*self == Self::C).then_some(&CHECKS)
    }

    fn line_tables(&self, _: &[String]) -> &'static [&'static str] {
        // It never lowers a level that the build has asked for.
        &["-g"]
    }

    fn verifiers(&self, _: u32, _: bool) -> Vec<String> {
        vec!["-fchecking".into()]
    }

    fn attribute(&self, attribute: Attribute) -> Option<&'static str> {
        Some(match attribute {
            Attribute::NoInline => "__attribute__((noinline))",
            Attribute::OptNone => "__attribute__((optimize(\"O0\")))",
        })
    }

    fn sanitizers(&self) -> &'static [Advice] {
        match self {
            Self::Fortran => &[Advice::Command(
                "gfortran -fcheck=all -fsanitize=address,undefined ...",
            )],
            _ => &[
                Advice::Command("gcc -fsanitize=address,undefined -fno-sanitize-recover=all ..."),
                Advice::Text(
                    "Those miss uninitialised reads and aliasing, so also try Valgrind and \
                     `-fno-strict-aliasing`.",
                ),
            ],
        }
    }
}
