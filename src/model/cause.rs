//! Why a build fails.

use serde::{Deserialize, Serialize};

/// A rule that a program breaks, a liberty that a compiler may take, or a way in which one fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "`report::story::cause` puts each in words")]
pub enum Cause {
    SignedOverflow,
    PointerOverflow,
    StrictAliasing,
    UninitialisedRead,
    MisalignedAccess,
    NullPointer,
    ShiftOutOfRange,
    DivisionByZero,
    FloatCastOverflow,
    InvalidValue,
    InvalidBuiltinArgument,
    OutOfBounds,
    UseAfterLifetime,
    OverlappingCopy,
    MissingReturn,
    ReachedUnreachable,
    AsmConstraint,
    SetjmpClobber,
    BorrowViolation,
    OtherUndefined,

    Contraction,
    FastMath,

    WrongCode,
    InvalidIr,
    StaleAnalysis,
    CompilerCrash,
    CompilerHang,

    Unknown,
    #[default]
    NotExamined,
}
