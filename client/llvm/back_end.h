// Makes the optimising back end an action. "No" generates code as at -O0.

#pragma once

#include "session.h"

#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

namespace shmbisect {

// A plugin is offered the TargetMachine nowhere else, or too late. An explicit
// instantiation may name a private member.
inline TargetMachine *targetOf(PassBuilder &);
template <TargetMachine *PassBuilder::*Member> struct Expose {
  friend TargetMachine *targetOf(PassBuilder &PB) { return PB.*Member; }
};
template struct Expose<&PassBuilder::TM>;

/// Asks before any IR pass, so that every prefix of the actions has one answer.
inline bool keepsBackEnd(Session &S, TargetMachine *TM) {
  if (!TM)
    return true;
  // rustc's fat LTO goes on with the TargetMachine of one of its modules.
  if (std::exchange(S.Lowered, nullptr) == TM)
    TM->setOptLevel(S.Level);
  return TM->getOptLevel() == OptLevel::None ||
         shmbisect_llvm_back_end(S.Current);
}

/// Called after the last IR pass, so that those see the level as it was.
inline void lowerBackEnd(Session &S, TargetMachine &TM) {
  S.Lowered = &TM;
  S.Level = TM.getOptLevel();
  TM.setOptLevel(OptLevel::None);
}

} // namespace shmbisect
