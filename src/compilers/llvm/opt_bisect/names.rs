//! The names of IR passes in LLVMs whose log gives only their classes. From LLVM 22 it gives the names.

/// The name that `opt -passes=` takes, for the class of a pass in the default pipelines.
pub fn of_class(class: &str) -> Option<&'static str> {
    Some(match class {
        "ADCEPass" => "adce",
        "AggressiveInstCombinePass" => "aggressive-instcombine",
        "AlignmentFromAssumptionsPass" => "alignment-from-assumptions",
        "Annotation2MetadataPass" => "annotation2metadata",
        "ArgumentPromotionPass" => "argpromotion",
        "AssignmentTrackingPass" => "declare-to-assign",
        "BDCEPass" => "bdce",
        "CGProfilePass" => "cg-profile",
        "CallSiteSplittingPass" => "callsite-splitting",
        "CalledValuePropagationPass" => "called-value-propagation",
        "ConstantMergePass" => "constmerge",
        "ConstraintEliminationPass" => "constraint-elimination",
        "ControlHeightReductionPass" => "chr",
        "CoroAnnotationElidePass" => "coro-annotation-elide",
        "CorrelatedValuePropagationPass" => "correlated-propagation",
        "DSEPass" => "dse",
        "DeadArgumentEliminationPass" => "deadargelim",
        "DivRemPairsPass" => "div-rem-pairs",
        "EarlyCSEPass" => "early-cse",
        "EliminateAvailableExternallyPass" => "elim-avail-extern",
        "Float2IntPass" => "float2int",
        "ForceFunctionAttrsPass" => "forceattrs",
        "GVNPass" => "gvn",
        "GlobalDCEPass" => "globaldce",
        "GlobalOptPass" => "globalopt",
        "GlobalSplitPass" => "globalsplit",
        "IPSCCPPass" => "ipsccp",
        "IndVarSimplifyPass" => "indvars",
        "InferAlignmentPass" => "infer-alignment",
        "InferFunctionAttrsPass" => "inferattrs",
        "InjectTLIMappings" => "inject-tli-mappings",
        "InlinerPass" => "inline",
        "InstCombinePass" => "instcombine",
        "InstSimplifyPass" => "instsimplify",
        "JumpThreadingPass" => "jump-threading",
        "LCSSAPass" => "lcssa",
        "LICMPass" => "licm",
        "LibCallsShrinkWrapPass" => "libcalls-shrinkwrap",
        "LoopDeletionPass" => "loop-deletion",
        "LoopDistributePass" => "loop-distribute",
        "LoopFullUnrollPass" => "loop-unroll-full",
        "LoopIdiomRecognizePass" => "loop-idiom",
        "LoopInstSimplifyPass" => "loop-instsimplify",
        "LoopLoadEliminationPass" => "loop-load-elim",
        "LoopRotatePass" => "loop-rotate",
        "LoopSimplifyCFGPass" => "loop-simplifycfg",
        "LoopSimplifyPass" => "loop-simplify",
        "LoopSinkPass" => "loop-sink",
        "LoopUnrollPass" => "loop-unroll",
        "LoopVectorizePass" => "loop-vectorize",
        "LowerConstantIntrinsicsPass" => "lower-constant-intrinsics",
        "LowerExpectIntrinsicPass" => "lower-expect",
        "MemCpyOptPass" => "memcpyopt",
        "MergeFunctionsPass" => "mergefunc",
        "MergedLoadStoreMotionPass" => "mldst-motion",
        "MoveAutoInitPass" => "move-auto-init",
        "OpenMPOptCGSCCPass" => "openmp-opt-cgscc",
        "OpenMPOptPass" => "openmp-opt",
        "PostOrderFunctionAttrsPass" => "function-attrs",
        "PromotePass" => "mem2reg",
        "ReassociatePass" => "reassociate",
        "RecomputeGlobalsAAPass" => "recompute-globalsaa",
        "RelLookupTableConverterPass" => "rel-lookup-table-converter",
        "ReversePostOrderFunctionAttrsPass" => "rpo-function-attrs",
        "SCCPPass" => "sccp",
        "SLPVectorizerPass" => "slp-vectorizer",
        "SROAPass" => "sroa",
        "SimpleLoopUnswitchPass" => "simple-loop-unswitch",
        "SimplifyCFGPass" => "simplifycfg",
        "SpeculativeExecutionPass" => "speculative-execution",
        "TailCallElimPass" => "tailcallelim",
        "VectorCombinePass" => "vector-combine",
        "WarnMissedTransformationsPass" => "transform-warning",
        "WholeProgramDevirtPass" => "wholeprogramdevirt",
        _ => return None,
    })
}

/// Whether a class is a loop pass. LLVM 16 logs only a loop's label, which looks like a function.
pub fn runs_on_loops(class: &str) -> bool {
    matches!(
        class,
        "IndVarSimplifyPass"
            | "LICMPass"
            | "LoopDeletionPass"
            | "LoopFullUnrollPass"
            | "LoopIdiomRecognizePass"
            | "LoopInstSimplifyPass"
            | "LoopRotatePass"
            | "LoopSimplifyCFGPass"
            | "SimpleLoopUnswitchPass"
    )
}
