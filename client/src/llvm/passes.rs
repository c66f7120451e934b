//! What is known of particular passes.

/// Whether an IR pass that LLVM calls optional is no action all the same.
pub(super) fn always_runs(class: &str, has_checked_loads: bool) -> bool {
    // Besides optimising virtual calls, this is the only pass that lowers those loads.
    if class == "WholeProgramDevirtPass" {
        return has_checked_loads;
    }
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

/// The name and alias of a code generation pass, given what LLVM's registry has for it.
///
/// Before LLVM 22 the gate hears only a title, and some passes are registered under another one.
/// Those that every target runs get their usual names here.
pub(super) fn codegen_names<'a>(name: &'a str, title: &'a str) -> (&'a str, &'a str) {
    let usual = match name {
        "CodeGen Prepare" => "codegenprepare",
        "Early If-Conversion" => "early-ifcvt",
        "Interleaved Access Pass" => "interleaved-access",
        "Live Range Shrink" => "lrshrink",
        "Shrink Wrapping analysis" => "shrink-wrap",
        _ => return (name, title),
    };
    (usual, name)
}
