//! Why a build fails.

use serde::{Deserialize, Serialize};

/// Undefined behaviour, a floating-point licence, or a kind of compiler bug. `report::story::cause`
/// puts each in words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
