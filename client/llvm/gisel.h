// Makes GlobalISel an action. "No" leaves the work to the older selectors.

#pragma once

#include "session.h"

#include "llvm/Target/TargetMachine.h"

#if LLVM_VERSION_MAJOR >= 22
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

namespace shmbisect {

#if LLVM_VERSION_MAJOR >= 22

/// Follows GlobalISel's first pass. The others leave a failed function alone,
/// and it is then reset and selected again.
struct GISelPoint final : MachineFunctionPass {
  static inline char ID;

  GISelPoint() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "shmbisect GlobalISel"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    auto S = Session::of(*MF.getFunction().getParent());
    if (S && !MF.getProperties().hasFailedISel() &&
        !shmbisect_llvm_gisel(S->Current, UnitKind::Function, MF.getName()))
      MF.getProperties().setFailedISel();
    return false;
  }
};

/// Called on the thread that is about to generate code for \p S.
inline void prepareGISel(Session &S, TargetMachine *) {
  static thread_local bool MaySkip;
  MaySkip = shmbisect_llvm_may_skip(S.Current);
  [[maybe_unused]] static const auto *Hook =
      new RegisterTargetPassConfigCallback(
          [](TargetMachine &TM, PassManagerBase &, TargetPassConfig *Config) {
            const PassInfo *First =
                PassRegistry::getPassRegistry()->getPassInfo(
                    StringRef("irtranslator"));
            if (!First)
              return;
            Config->insertPass(First->getTypeInfo(), new GISelPoint);
            if (MaySkip)
              TM.setGlobalISelAbort(GlobalISelAbortMode::Disable);
          });
}

#else

/// Decides for the whole module, as TargetPassConfig is about to.
inline void prepareGISel(Session &S, TargetMachine *TM) {
  static auto &Flag = *static_cast<cl::opt<cl::boolOrDefault> *>(
      cl::getRegisteredOptions().lookup("global-isel"));
  static const cl::boolOrDefault Given = Flag;
  if (!TM || Given == cl::BOU_FALSE ||
      (Given == cl::BOU_UNSET && !TM->Options.EnableGlobalISel))
    return;
  // The flag is the whole process's, so the choice moves to the TargetMachine.
  bool Run = shmbisect_llvm_gisel(S.Current, UnitKind::Module, {});
  TM->setGlobalISel(Run);
  if (!Run)
    Flag = cl::BOU_UNSET;
}

#endif

} // namespace shmbisect
