// Makes each call site that the inliner weighs an action.

#pragma once

#include "session.h"

#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/Analysis/ReplayInlineAdvisor.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/Support/CommandLine.h"

namespace shmbisect {

/// Advice to inline, which ends the call site's action when it has been taken.
class WatchedAdvice final : public InlineAdvice {
public:
  WatchedAdvice(InlineAdvisor *Advisor, CallBase &Call,
                OptimizationRemarkEmitter &Remarks,
                std::unique_ptr<InlineAdvice> Inner, Compilation *Current)
      : InlineAdvice(Advisor, Call, Remarks, /*IsInliningRecommended=*/true),
        Inner(std::move(Inner)), Current(Current) {}

private:
  std::unique_ptr<InlineAdvice> Inner;
  Compilation *Current;

  void recordInliningImpl() override {
    Inner->recordInlining();
    shmbisect_llvm_end(Current, true);
  }
  void recordInliningWithCalleeDeletedImpl() override {
    Inner->recordInliningWithCalleeDeleted();
    shmbisect_llvm_end(Current, true);
  }
  void recordUnsuccessfulInliningImpl(const InlineResult &Result) override {
    Inner->recordUnsuccessfulInlining(Result);
    shmbisect_llvm_end(Current, false);
  }
  void recordUnattemptedInliningImpl() override {
    Inner->recordUnattemptedInlining();
    shmbisect_llvm_end(Current, false);
  }
};

/// Line tables that were added for a report must not rename call sites, which
/// plans know by the names that they have in the user's build.
inline bool hasOwnLocation(const CallBase &Call) {
  const DILocation *Place = Call.getDebugLoc().get();
  auto *Unit = Place ? Place->getScope()->getSubprogram()->getUnit() : nullptr;
  return Place && !(Unit && Unit->getFlags() == "shmbisect-line-tables");
}

class Advisor final : public InlineAdvisor {
public:
  static InlineAdvisor *create(Module &M, FunctionAnalysisManager &FAM,
                               InlineParams Params, InlineContext IC) {
    auto Default = std::make_unique<DefaultInlineAdvisor>(M, FAM, Params, IC);
    auto S = Session::of(M);
    if (!S)
      return Default.release();
    S->Advised = true;
    return new Advisor(M, FAM, IC, std::move(Default), std::move(S));
  }

  /// A plugin's advisor would displace one that the user chose.
  static bool isWanted() {
    for (StringRef Name : {"cgscc-inline-replay", "enable-ml-inliner"})
      if (cl::Option *Chosen = cl::getRegisteredOptions().lookup(Name))
        if (Chosen->getNumOccurrences())
          return false;
    return true;
  }

private:
  std::unique_ptr<InlineAdvisor> Default;
  std::shared_ptr<Session> S;

  Advisor(Module &M, FunctionAnalysisManager &FAM, InlineContext IC,
          std::unique_ptr<InlineAdvisor> Default, std::shared_ptr<Session> S)
      : InlineAdvisor(M, FAM, IC), Default(std::move(Default)),
        S(std::move(S)) {}

  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    if (Call.hasFnAttr(Attribute::AlwaysInline))
      return Default->getAdvice(Call);
    OptimizationRemarkEmitter &Remarks = getCallerORE(Call);
    if (S->OnlyMandatory)
      return std::make_unique<InlineAdvice>(this, Call, Remarks, false);

    std::unique_ptr<InlineAdvice> Given = Default->getAdvice(Call);
    std::string Site;
    if (hasOwnLocation(Call))
      Site = formatCallSiteLocation(
          Call.getDebugLoc(),
          {CallSiteFormat::Format::LineColumnDiscriminator});
    bool Inline = shmbisect_llvm_call_site(
        S->Current, Call.getCaller()->getName(),
        Call.getCalledFunction()->getName(), StringRef(Site),
        Given->isInliningRecommended());
    if (Inline != Given->isInliningRecommended()) {
      Given->recordUnattemptedInlining();
      std::optional<InlineCost> Cost;
      if (Inline)
        Cost = InlineCost::getAlways("replayed");
      Given = std::make_unique<DefaultInlineAdvice>(this, Call, Cost, Remarks);
    }
    if (!Inline)
      return Given;
    return std::make_unique<WatchedAdvice>(this, Call, Remarks,
                                           std::move(Given), S->Current);
  }
};

} // namespace shmbisect
