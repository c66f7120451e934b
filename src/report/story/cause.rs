//! Each cause in words.

use crate::model::Cause;

/// A cause's name, and the rule behind it, with code between backticks.
pub(super) fn words(cause: Cause) -> (&'static str, &'static str) {
    match cause {
        Cause::SignedOverflow => (
            "signed integer overflow",
            "Signed arithmetic must not overflow, and the compiler assumes that it never does. Compute in an unsigned or a wider type.",
        ),
        Cause::PointerOverflow => (
            "pointer arithmetic that leaves its object",
            "Pointer arithmetic must stay inside one object, and must not begin or end at null. Compare lengths, and not the pointers that they would give.",
        ),
        Cause::StrictAliasing => (
            "a strict aliasing violation",
            "Memory must be read as the type that it was written as, or as bytes. Copy it with `memcpy`.",
        ),
        Cause::UninitialisedRead => (
            "a use of an uninitialised variable",
            "A variable must be set before it is used, even as an argument that is ignored. Initialise it.",
        ),
        Cause::MisalignedAccess => (
            "a misaligned access",
            "An object must lie at a multiple of its type's alignment, and the compiler may use instructions that need that. Align it, or copy it with `memcpy`.",
        ),
        Cause::NullPointer => (
            "a use of a null pointer",
            "A pointer that is dereferenced, is `this`, or goes to a `nonnull` parameter must not be null, and the compiler may drop a test of it. Test it first.",
        ),
        Cause::ShiftOutOfRange => (
            "a shift count that is out of range",
            "A shift count must be at least 0, and less than the width of the type. Mask it, or handle that case separately.",
        ),
        Cause::DivisionByZero => (
            "an invalid division",
            "An integer must not be divided by zero, nor `INT_MIN` by -1. Test the divisor first.",
        ),
        Cause::FloatCastOverflow => (
            "a conversion from floating point that is out of range",
            "A value that is converted to an integer type must fit it. Clamp it first.",
        ),
        Cause::InvalidValue => (
            "a value that its type cannot have",
            "A `bool` must hold 0 or 1, and an enumeration a value in its range. Read such bytes as an integer.",
        ),
        Cause::InvalidBuiltinArgument => (
            "an invalid argument to a builtin",
            "A builtin such as `__builtin_clz` is undefined for some arguments, such as 0. Handle those separately.",
        ),
        Cause::OutOfBounds => (
            "an access out of bounds",
            "An access must stay inside its array or object, and the compiler assumes that it does.",
        ),
        Cause::UseAfterLifetime => (
            "a use of an object after its lifetime",
            "An object must not be used once its block has ended or it has been freed, since its memory is used again.",
        ),
        Cause::OverlappingCopy => (
            "a copy between overlapping memory",
            "The arguments of `memcpy` and similar functions must not overlap. Use `memmove`.",
        ),
        Cause::MissingReturn => (
            "a missing return",
            "A function with a result must return one on every path. In C++ that holds even if no caller uses it.",
        ),
        Cause::ReachedUnreachable => (
            "a point marked unreachable that is reached",
            "`__builtin_unreachable` must never be reached, and a `noreturn` function must never return.",
        ),
        Cause::AsmConstraint => (
            "inline assembly with wrong constraints",
            "An `asm` statement must declare all that it reads and writes, since the compiler does not read its text.",
        ),
        Cause::BorrowViolation => (
            "an access that breaks the rules of references",
            "Memory must not change while a shared reference to it is live, unless it is in an `UnsafeCell`. Nor may it be reached by another way while a `&mut` to it is live.",
        ),
        Cause::OtherUndefined => (
            "undefined behaviour",
            "The compiler assumes that `unsafe` code keeps the rules of the language.",
        ),
        Cause::SetjmpClobber => (
            "a variable that is lost across longjmp",
            "A local variable that changes between `setjmp` and `longjmp` must be `volatile` if it is read afterwards.",
        ),
        Cause::Contraction => (
            "a fused multiply and add",
            "The language allows `a * b + c` to be rounded once and not twice, and the compiler may do so in one build and not another. The program needs the other rounding.",
        ),
        Cause::FastMath => (
            "fast math",
            "The build's own flags allow arithmetic to be reordered, and NaN, infinity and signed zero to be ignored. The program depends on one of those.",
        ),
        Cause::WrongCode => ("wrong code", "The compiler changes what the program does."),
        Cause::InvalidIr => (
            "invalid IR",
            "A pass leaves IR that breaks LLVM's own rules.",
        ),
        Cause::StaleAnalysis => (
            "a stale analysis",
            "A pass says that an analysis still holds when it does not.",
        ),
        Cause::CompilerCrash => ("a crash", ""),
        Cause::CompilerHang => ("a hang", ""),
        Cause::Unknown => ("", "It may be the program's or the compiler's."),
        Cause::NotExamined => ("", ""),
    }
}
