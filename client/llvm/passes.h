// Makes each optional pass of an IR pipeline an action.

#pragma once

#include "back_end.h"
#include "gisel.h"
#include "session.h"

#include "llvm/Analysis/LazyCallGraph.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Passes/PassBuilder.h"

#if LLVM_VERSION_MAJOR < 19
namespace llvm {
extern cl::opt<bool> PrintPipelinePasses;
}
#endif

namespace shmbisect {

template <typename Unit> const Unit *as(const Any &IR) {
  auto *Found = any_cast<const Unit *>(&IR);
  return Found ? *Found : nullptr;
}

/// Watches one PassBuilder's pipeline. Its callbacks own it, so it ends after
/// the last IR pass and before code generation.
class Watcher {
public:
  Pipeline Kind = Pipeline::Unknown;
  FunctionAnalysisManager *Analyses = nullptr;

  explicit Watcher(PassBuilder &PB)
      : Callbacks(*PB.getPassInstrumentationCallbacks()), TM(targetOf(PB)) {}
  ~Watcher() { leave(); }

  /// Opens a module when the first pass, optional or not, comes to it.
  void notice(const Any &IR) {
    const Module *M = as<Module>(IR);
    if (!M || M == Seen)
      return;
    leave();
    Seen = M;
    S = Session::open(*M, Kind);
    if (S) {
      S->InPipeline = true;
      KeepsBackEnd = keepsBackEnd(*S, TM);
    }
  }

  bool shouldRun(StringRef Class, const Any &IR) {
    notice(IR);
    if (!S)
      return true;
    auto Unit = unitOf(IR);
    PassHandle Pass = handleOf(Class);
    if (!Unit || Pass == NotAnAction)
      return true;
    bool Run =
        shmbisect_llvm_begin(S->Current, Pass, Unit->first, Unit->second);
    if (Run)
      Running.push_back(Class.begin());
#if LLVM_VERSION_MAJOR < 17
    // This version leaves always_inline to the optional inliner.
    S->OnlyMandatory = !Run && S->Advised && Class == "InlinerPass";
    Run |= S->OnlyMandatory;
#endif
    return Run;
  }

  /// Hears of required passes too.
  void ended(StringRef Class, bool Changed) {
    if (Running.empty() || Running.back() != Class.begin())
      return;
    Running.pop_back();
    shmbisect_llvm_end(S->Current, Changed);
  }

  /// A loop pass's analyses cannot be dropped until its adaptor has ended.
  void left(const Any &IR) {
    auto *F = as<Function>(IR);
    if (F && S && Analyses && shmbisect_llvm_drops_analyses(S->Current))
      Analyses->invalidate(const_cast<Function &>(*F),
                           PreservedAnalyses::none());
  }

private:
  PassInstrumentationCallbacks &Callbacks;
  TargetMachine *TM;
  const Module *Seen = nullptr;
  std::shared_ptr<Session> S;
  bool KeepsBackEnd = true;
  // Class names are static strings, so their addresses tell them apart.
  DenseMap<const char *, PassHandle> Handles;
  SmallVector<const char *> Running;

  static std::optional<std::pair<UnitKind, StringRef>> unitOf(const Any &IR) {
    if (auto *F = as<Function>(IR))
      return {{UnitKind::Function, F->getName()}};
    if (auto *L = as<Loop>(IR))
      return {{UnitKind::Loop, L->getHeader()->getParent()->getName()}};
    if (auto *Cycle = as<LazyCallGraph::SCC>(IR)) {
      StringRef Least = Cycle->begin()->getName();
      for (const LazyCallGraph::Node &Member : *Cycle)
        Least = std::min(Least, Member.getName());
      return {{UnitKind::Cgscc, Least}};
    }
    if (as<Module>(IR))
      return {{UnitKind::Module, {}}};
    return std::nullopt;
  }

  StringRef pipelineName(StringRef Class) {
#if LLVM_VERSION_MAJOR < 19
    // These versions fill in the names only when they mean to print them.
    static auto *Names = [] {
      auto *Filled = new PassInstrumentationCallbacks;
      bool Was = PrintPipelinePasses;
      PrintPipelinePasses = true;
      PassBuilder Scratch(nullptr, {}, std::nullopt, Filled);
      PrintPipelinePasses = Was;
      return Filled;
    }();
    // A look-up inserts what it does not find.
    static std::mutex Lock;
    std::lock_guard Guard(Lock);
    if (StringRef Name = Names->getPassNameForClassName(Class); !Name.empty())
      return Name;
#endif
    return Callbacks.getPassNameForClassName(Class);
  }

  PassHandle handleOf(StringRef Class) {
    auto [Slot, IsNew] = Handles.try_emplace(Class.begin());
    if (IsNew)
      Slot->second =
          shmbisect_llvm_ir_pass(S->Current, pipelineName(Class), Class);
    return Slot->second;
  }

  void leave() {
    if (S && S->Current) {
      S->InPipeline = false;
      shmbisect_llvm_optimised(S->Current);
      if (!KeepsBackEnd)
        lowerBackEnd(*S, *TM);
      prepareGISel(*S, TM);
    }
    Handles.clear();
  }
};

inline void watchPasses(PassBuilder &PB) {
  auto Owned = std::make_shared<Watcher>(PB);
  Watcher *W = Owned.get();

  // Which extension points a pipeline has tells what sort it is.
  PB.registerPipelineStartEPCallback(
      [W](auto &&...) { W->Kind = Pipeline::PerModule; });
  PB.registerFullLinkTimeOptimizationEarlyEPCallback(
      [W](auto &&...) { W->Kind = Pipeline::FullLink; });
  PB.registerPipelineEarlySimplificationEPCallback([W](auto &&...) {
    if (W->Kind == Pipeline::Unknown)
      W->Kind = Pipeline::ThinLink;
  });

  PB.registerAnalysisRegistrationCallback(
      [W](FunctionAnalysisManager &FAM) { W->Analyses = &FAM; });

  PassInstrumentationCallbacks &On = *PB.getPassInstrumentationCallbacks();
  On.registerShouldRunOptionalPassCallback(
      [Owned](StringRef Class, const Any &IR) {
        return Owned->shouldRun(Class, IR);
      });
  On.registerBeforeNonSkippedPassCallback(
      [W](StringRef, const Any &IR) { W->notice(IR); });
  // Another callback said no, as for optnone.
  On.registerBeforeSkippedPassCallback(
      [W](StringRef Class, const Any &) { W->ended(Class, false); });
  On.registerAfterPassCallback(
      [W](StringRef Class, const Any &IR, const PreservedAnalyses &Kept) {
        W->ended(Class, !Kept.areAllPreserved());
        W->left(IR);
      });
  On.registerAfterPassInvalidatedCallback(
      [W](StringRef Class, const PreservedAnalyses &) {
        W->ended(Class, true);
      });
}

} // namespace shmbisect
