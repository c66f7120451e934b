// A pass plugin with a known bug, for tests and benchmarks. It shares nothing
// with shmbisect. Its optional pass, `planted`, damages the functions that
// PLANTED_FUNCTIONS names (separated by commas), in the way that PLANTED_DAMAGE
// names:
//
//   signal   the function raises SIGABRT (the default)
//   result   it returns its integer result plus one
//   hang     it sleeps for a day
//   crash    the compiler aborts
//   stall    the compiler never finishes
//
// A name may end in `*`, to match any ending.

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

#include <csignal>
#include <cstdlib>
#include <unistd.h>

using namespace llvm;

static StringRef variable(const char *Name) {
  const char *Value = std::getenv(Name);
  return Value ? Value : "";
}

static bool isVictim(StringRef Function) {
  SmallVector<StringRef> Names;
  variable("PLANTED_FUNCTIONS").split(Names, ',', -1, false);
  return any_of(Names, [&](StringRef Name) {
    return Name.consume_back("*") ? Function.starts_with(Name)
                                  : Function == Name;
  });
}

struct PlantedPass : PassInfoMixin<PlantedPass> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &) {
    if (!isVictim(F.getName()) || F.hasFnAttribute("planted"))
      return PreservedAnalyses::all();
    F.addFnAttr("planted");

    StringRef Damage = variable("PLANTED_DAMAGE");
    if (Damage == "crash")
      std::abort();
    while (Damage == "stall")
      pause();
    if (Damage == "result") {
      for (BasicBlock &Block : F)
        if (auto *Return = dyn_cast<ReturnInst>(Block.getTerminator())) {
          Value *Result = Return->getReturnValue();
          Value *One = ConstantInt::get(Result->getType(), 1);
          Return->setOperand(0, IRBuilder<>(Return).CreateAdd(Result, One));
        }
      return PreservedAnalyses::none();
    }

    IRBuilder<> Builder(&*F.getEntryBlock().getFirstInsertionPt());
    bool Hang = Damage == "hang";
    Type *Int = Builder.getInt32Ty();
    Builder.CreateCall(
        F.getParent()->getOrInsertFunction(Hang ? "sleep" : "raise", Int, Int),
        Builder.getInt32(Hang ? 86400 : SIGABRT));
    // Otherwise a call to a function once known to be pure could be dropped.
    F.removeFnAttr(Attribute::Memory);
    F.removeFnAttr(Attribute::WillReturn);
    return PreservedAnalyses::none();
  }
};

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  PassPluginLibraryInfo Info{};
  Info.APIVersion = LLVM_PLUGIN_API_VERSION;
  Info.PluginName = "planted";
  Info.PluginVersion = "1";
  Info.RegisterPassBuilderCallbacks = [](PassBuilder &Builder) {
    if (auto *Callbacks = Builder.getPassInstrumentationCallbacks())
      Callbacks->addClassToPassName(PlantedPass::name(), "planted");
    Builder.registerScalarOptimizerLateEPCallback(
        [](FunctionPassManager &Passes, OptimizationLevel) {
          Passes.addPass(PlantedPass());
        });
  };
  return Info;
}
