//! What is known of particular passes.

/// Whether an IR pass that LLVM calls optional is no action all the same.
pub(super) fn always_runs(class: &str) -> bool {
    let template = class.split('<').next().unwrap_or(class);
    matches!(
        template,
        // These only hold other passes, some of which are required: coroutines crash without them.
        "ModuleInlinerWrapperPass"
            | "DevirtSCCRepeatedPass"
            | "RepeatedPass"
            // These only look after analyses.
            | "RequireAnalysisPass"
            | "InvalidateAnalysisPass"
            | "InvalidateAllAnalysesPass"
            // These lower what the back end or ThinLTO's summary cannot take.
            | "CanonicalizeAliasesPass"
            | "CrossDSOCFIPass"
            | "InstrProfiling"
            | "InstrProfilingLoweringPass"
            | "LowerTypeTestsPass"
            | "NameAnonGlobalPass"
            // These add instrumentation, without which a test may measure nothing.
            | "GCOVProfilerPass"
            | "PGOInstrumentationGen"
            | "PGOInstrumentationGenCreateVar"
    )
}
