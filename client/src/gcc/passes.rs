//! The passes of GCC that can be skipped, under the names that `-fdump-passes` gives them.
//!
//! GCC does not say which those are. A pass that is not listed always runs, so a new release is never
//! made to skip what it needs. Left out are the passes that lower code or hold others, and those
//! whose results later ones rely on, such as `tree-alias`, `tree-objsz`, `tree-fab` and `rtl-bbro`.

/// An optional pass.
#[derive(Clone, Copy, Debug)]
pub struct OptionalPass {
    /// Its name, less the number of each run.
    pub family: &'static str,
    /// The stock flag that turns it off.
    pub flag: Option<&'static str>,
    /// The debug counter of its transformations.
    pub(super) counter: Option<&'static str>,
    pub(super) skipping: Skipping,
}

/// How a pass is skipped.
#[derive(Clone, Copy, Debug)]
pub(super) enum Skipping {
    /// It does not run.
    Gate,
    /// The same, but it always runs on a function with an immediate operand or a call that must
    /// fold away, as intrinsics and `_FORTIFY_SOURCE` have.
    UnlessConstantsNeeded,
    /// It runs with this option off, since it also has work that is not optional: inlining
    /// `always_inline` functions, or removing the second copy of an if-converted loop.
    WithoutFlag(&'static str),
    /// It runs, and leaves alone the calls in each function whose action is skipped.
    ByCaller,
}

/// The name that all runs of a pass share.
pub fn family(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// The entry for a run of a pass, such as `tree-dse2`.
pub fn find(name: &str) -> Option<&'static OptionalPass> {
    let family = family(name);
    OPTIONAL.iter().find(|pass| pass.family == family)
}

const fn pass(family: &'static str) -> OptionalPass {
    OptionalPass {
        family,
        flag: None,
        counter: None,
        skipping: Skipping::Gate,
    }
}

impl OptionalPass {
    const fn flag(mut self, flag: &'static str) -> Self {
        self.flag = Some(flag);
        self
    }

    const fn counter(mut self, counter: &'static str) -> Self {
        self.counter = Some(counter);
        self
    }

    const fn skipped(mut self, skipping: Skipping) -> Self {
        self.skipping = skipping;
        self
    }
}

/// Each of them, for any release that has it.
#[rustfmt::skip]
pub const OPTIONAL: &[OptionalPass] = &[
    pass("tree-einline").flag("-fno-early-inlining").skipped(Skipping::WithoutFlag("fearly-inlining")),
    pass("tree-ccp").flag("-fno-tree-ccp").counter("ccp").skipped(Skipping::UnlessConstantsNeeded),
    pass("tree-forwprop").flag("-fno-tree-forwprop"),
    pass("tree-ethread").flag("-fno-thread-jumps").counter("registered_jump_thread"),
    pass("tree-thread").flag("-fno-thread-jumps").counter("registered_jump_thread"),
    pass("tree-threadfull").flag("-fno-thread-jumps").counter("registered_jump_thread"),
    pass("tree-esra").flag("-fno-tree-sra").counter("tree_sra"),
    pass("tree-sra").flag("-fno-tree-sra").counter("tree_sra"),
    pass("tree-fre").flag("-fno-tree-fre"),
    pass("tree-evrp").flag("-fno-tree-vrp"),
    pass("tree-vrp").flag("-fno-tree-vrp"),
    pass("tree-mergephi"),
    pass("tree-dse").flag("-fno-tree-dse").counter("dse"),
    pass("tree-dce").flag("-fno-tree-dce"),
    pass("tree-cddce").flag("-fno-tree-dce"),
    pass("tree-phiopt").flag("-fno-ssa-phiopt"),
    pass("tree-phiprop").flag("-fno-tree-phiprop"),
    pass("tree-modref").flag("-fno-ipa-modref"),
    pass("tree-local-pure-const").flag("-fno-ipa-pure-const"),
    pass("tree-tailr").flag("-fno-optimize-sibling-calls"),
    pass("tree-tailc").flag("-fno-optimize-sibling-calls").counter("tail_call"),
    pass("tree-iftoswitch").counter("if_to_switch"),
    pass("tree-switchconv").flag("-fno-tree-switch-conversion"),
    pass("tree-fnsplit").flag("-fno-partial-inlining"),
    pass("tree-backprop").flag("-fno-ssa-backprop"),
    pass("tree-retslot"),
    pass("tree-nrv"),
    pass("tree-stdarg").flag("-fno-stdarg-opt"),
    pass("tree-cdce").flag("-fno-tree-builtin-call-dce"),
    pass("tree-copyprop").flag("-fno-tree-copy-prop"),
    pass("tree-sccopy"),
    pass("tree-uncprop"),
    pass("tree-cselim").flag("-fno-tree-cselim"),
    pass("tree-ifcombine"),
    pass("tree-dom").flag("-fno-tree-dominator-opts").counter("registered_jump_thread"),
    pass("tree-isolate-paths").flag("-fno-isolate-erroneous-paths-dereference"),
    pass("tree-split-paths").flag("-fno-split-paths"),
    pass("tree-tracer").flag("-fno-tracer"),
    pass("tree-reassoc").flag("-fno-tree-reassoc"),
    pass("tree-sincos"),
    pass("tree-recip"),
    pass("tree-bswap"),
    pass("tree-laddress"),
    pass("tree-widening_mul").flag("-fno-expensive-optimizations"),
    pass("tree-pre").flag("-fno-tree-pre").counter("treepre_insert"),
    pass("tree-sink").flag("-fno-tree-sink"),
    pass("tree-slsr").flag("-fno-tree-slsr"),
    pass("tree-strlen").flag("-fno-optimize-strlen"),
    pass("tree-store-merging").flag("-fno-store-merging").counter("store_merging"),
    pass("tree-ch").flag("-fno-tree-ch"),
    pass("tree-ch_vect"),
    pass("tree-lim").flag("-fno-tree-loop-im").counter("lim"),
    pass("tree-unswitch").flag("-fno-unswitch-loops"),
    pass("tree-sccp").flag("-fno-tree-scev-cprop"),
    pass("tree-lsplit").flag("-fno-split-loops"),
    pass("tree-lversion").flag("-fno-version-loops-for-strides"),
    pass("tree-unrolljam").flag("-fno-loop-unroll-and-jam"),
    pass("tree-ivcanon").flag("-fno-tree-loop-ivcanon"),
    pass("tree-ldist").flag("-fno-tree-loop-distribute-patterns"),
    pass("tree-linterchange").flag("-fno-loop-interchange"),
    pass("tree-crc").flag("-fno-optimize-crc"),
    pass("tree-cunrolli").counter("gimple_unroll"),
    pass("tree-cunroll").counter("gimple_unroll"),
    pass("tree-ifcvt").flag("-fno-tree-loop-if-convert").counter("if_conversion_tree"),
    pass("tree-vect").flag("-fno-tree-loop-vectorize").counter("vect_loop").skipped(Skipping::WithoutFlag("ftree-loop-vectorize")),
    pass("tree-slp").flag("-fno-tree-slp-vectorize").counter("vect_slp"),
    pass("tree-pcom").flag("-fno-predictive-commoning"),
    pass("tree-aprefetch").flag("-fno-prefetch-loop-arrays").counter("prefetch"),
    pass("tree-ivopts").flag("-fno-ivopts").counter("ivopts_loop"),
    pass("ipa-icf").flag("-fno-ipa-icf").counter("merged_ipa_icf"),
    pass("ipa-devirt").flag("-fno-devirtualize").counter("devirt"),
    pass("ipa-cp").flag("-fno-ipa-cp").counter("ipa_cp_values"),
    pass("ipa-sra").flag("-fno-ipa-sra").counter("ipa_sra_params"),
    pass("ipa-inline").flag("-fno-inline").skipped(Skipping::ByCaller),
    pass("ipa-pure-const").flag("-fno-ipa-pure-const"),
    pass("ipa-modref").flag("-fno-ipa-modref"),
    pass("ipa-static-var").flag("-fno-ipa-reference"),
    pass("ipa-pta").flag("-fno-ipa-pta"),
    pass("rtl-subreg").flag("-fno-split-wide-types"),
    pass("rtl-cse"),
    pass("rtl-cse_local"),
    pass("rtl-fwprop").flag("-fno-forward-propagate"),
    pass("rtl-cprop").flag("-fno-gcse").counter("cprop"),
    pass("rtl-pre").flag("-fno-gcse").counter("pre"),
    pass("rtl-hoist").flag("-fno-gcse").counter("hoist"),
    pass("rtl-store_motion").flag("-fno-gcse-sm").counter("store_motion"),
    pass("rtl-gcse").flag("-fno-gcse-after-reload"),
    pass("rtl-ce").flag("-fno-if-conversion").counter("if_conversion"),
    pass("rtl-loop2_invariant").flag("-fno-move-loop-invariants"),
    pass("rtl-loop2_unroll").flag("-fno-unroll-loops"),
    pass("rtl-loop2_doloop").flag("-fno-branch-count-reg"),
    pass("rtl-web").flag("-fno-web"),
    pass("rtl-dse").flag("-fno-dse").counter("dse"),
    pass("rtl-ud_dce").flag("-fno-dce").counter("dce_ud"),
    pass("rtl-rtl_dce").flag("-fno-dce"),
    pass("rtl-ext_dce").flag("-fno-ext-dce"),
    pass("rtl-auto_inc_dec").flag("-fno-auto-inc-dec").counter("auto_inc_dec"),
    pass("rtl-combine"),
    pass("rtl-late_combine").flag("-fno-late-combine-instructions"),
    pass("rtl-stv").flag("-mno-stv"),
    pass("rtl-bbpart").flag("-fno-reorder-blocks-and-partition"),
    pass("rtl-sched"),
    pass("rtl-postreload"),
    pass("rtl-ree").flag("-fno-ree"),
    pass("rtl-cmpelim").flag("-fno-compare-elim"),
    pass("rtl-csa").flag("-fno-combine-stack-adjustments"),
    pass("rtl-peephole").flag("-fno-peephole2"),
    pass("rtl-rnreg").flag("-fno-rename-registers"),
    pass("rtl-fold_mem_offsets").flag("-fno-fold-mem-offsets"),
    pass("rtl-cprop_hardreg").flag("-fno-cprop-registers"),
    pass("rtl-compgotos"),
];
