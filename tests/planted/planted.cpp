// A pass plugin with a known bug, for tests and benchmarks. It shares nothing
// with shmbisect. Its optional pass, `planted`, damages the functions that
// PLANTED_FUNCTIONS names (separated by commas), in the way that PLANTED_DAMAGE
// names:
//
//   signal   the function raises SIGABRT (the default)
//   result   it returns its result plus one, if that is an integer
//   invalid  the same, and its attributes contradict each other
//   stale    the same as `result`, but only with an analysis that the pass
//            before, `planted-keep`, has made stale
//   data     its module's variable `planted_data` starts at zero
//   hang     it sleeps for a day
//   crash    the compiler aborts
//   required the compiler aborts in a pass that cannot be skipped
//   stall    the compiler never finishes
//   mark     it works, but notes that it ran. On exit the program prints a line
//            `planted+ TYPE MODULE FUNCTION` to stderr for each that did.
//            TYPE is `int` if it returns an integer, and otherwise `other`
//
// If PLANTED_MODULES is set, only modules with those source file names are
// touched. A name of either kind may end in `*`, to match any ending.
//
// PLANTED_ADDED_IF and PLANTED_ACTS_IF may name a variable, without which the
// pass is left out of the pipeline, or does nothing.

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif
#include "llvm/Transforms/Utils/ModuleUtils.h"

#include <csignal>
#include <cstdlib>
#include <unistd.h>

using namespace llvm;

static StringRef variable(const char *Name) {
  const char *Value = std::getenv(Name);
  return Value ? Value : "";
}

static bool holds(const char *Condition) {
  const char *Name = std::getenv(Condition);
  return !Name || !variable(Name).empty();
}

static bool matches(StringRef List, StringRef Text) {
  SmallVector<StringRef> Names;
  List.split(Names, ',', -1, false);
  return any_of(Names, [&](StringRef Name) {
    return Name.consume_back("*") ? Text.starts_with(Name) : Text == Name;
  });
}

static bool isVictim(const Function &F) {
  StringRef Modules = variable("PLANTED_MODULES");
  return matches(variable("PLANTED_FUNCTIONS"), F.getName()) &&
         (Modules.empty() ||
          matches(Modules, F.getParent()->getSourceFileName()));
}

// Gives a module the text that it prints on exit, with a `planted-` line for
// each victim. A mark is then one store, which hardly sways the inliner.
struct MarksPass : PassInfoMixin<MarksPass> {
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    std::string Text;
    for (Function &F : M)
      if (!F.isDeclaration() && isVictim(F)) {
        Text += "\nplanted";
        F.addFnAttr("planted-mark", std::to_string(Text.size()));
        Text += F.getReturnType()->isIntegerTy() ? "- int " : "- other ";
        Text += M.getSourceFileName() + " " + F.getName().str() + "\n";
      }

    IRBuilder<> Builder(M.getContext());
    GlobalVariable *Marks =
        Builder.CreateGlobalString(Text, "planted.marks", 0, &M);
    Marks->setConstant(false);
    Marks->setUnnamedAddr(GlobalValue::UnnamedAddr::None);
    Function *Print =
        Function::Create(FunctionType::get(Builder.getVoidTy(), false),
                         GlobalValue::InternalLinkage, "planted.print", M);
    Builder.SetInsertPoint(BasicBlock::Create(M.getContext(), "", Print));
    Type *Size = Builder.getInt64Ty();
    Builder.CreateCall(M.getOrInsertFunction("write", Size,
                                             Builder.getInt32Ty(),
                                             Marks->getType(), Size),
                       {Builder.getInt32(STDERR_FILENO), Marks,
                        Builder.getInt64(Text.size())});
    Builder.CreateRetVoid();
    appendToGlobalDtors(M, Print, 65535);
    return PreservedAnalyses::none();
  }
};

static void mark(Function &F, IRBuilder<> &Builder) {
  // Functions that the optimiser made have no line.
  uint64_t Offset = F.getFnAttributeAsParsedInteger("planted-mark");
  GlobalVariable *Marks = F.getParent()->getNamedGlobal("planted.marks");
  if (Offset && Marks)
    Builder.CreateStore(
        Builder.getInt8('+'),
        Builder.CreateConstGEP1_64(Builder.getInt8Ty(), Marks, Offset),
        /*isVolatile=*/true);
}

struct SizeAnalysis : AnalysisInfoMixin<SizeAnalysis> {
  static inline AnalysisKey Key;
  struct Result {
    unsigned Instructions;
  };
  Result run(Function &F, FunctionAnalysisManager &) {
    return {F.getInstructionCount()};
  }
};

// Adds an instruction that does no harm, and says that the size still holds.
struct KeepPass : PassInfoMixin<KeepPass> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &Analyses) {
    if (!isVictim(F))
      return PreservedAnalyses::all();
    Analyses.getResult<SizeAnalysis>(F);
    IRBuilder<> Builder(F.getEntryBlock().getTerminator());
    Builder.CreateFence(AtomicOrdering::Acquire, SyncScope::SingleThread);
    PreservedAnalyses Kept;
    Kept.preserve<SizeAnalysis>();
    return Kept;
  }
};

struct RequiredPass : PassInfoMixin<RequiredPass> {
  static bool isRequired() { return true; }
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &) {
    if (isVictim(F))
      std::abort();
    return PreservedAnalyses::all();
  }
};

struct PlantedPass : PassInfoMixin<PlantedPass> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &Analyses) {
    if (!isVictim(F) || F.hasFnAttribute("planted") ||
        !holds("PLANTED_ACTS_IF"))
      return PreservedAnalyses::all();
    F.addFnAttr("planted");

    StringRef Damage = variable("PLANTED_DAMAGE");
    if (Damage == "crash")
      std::abort();
    while (Damage == "stall")
      pause();
    if (Damage == "data") {
      GlobalVariable *Data = F.getParent()->getNamedGlobal("planted_data");
      Data->setInitializer(Constant::getNullValue(Data->getValueType()));
      return PreservedAnalyses::none();
    }
    if (Damage == "stale" && Analyses.getResult<SizeAnalysis>(F).Instructions ==
                                 F.getInstructionCount())
      return PreservedAnalyses::all();
    if (Damage == "invalid") {
      F.addFnAttr(Attribute::NoInline);
      F.addFnAttr(Attribute::AlwaysInline);
    }
    if (Damage == "result" || Damage == "stale" || Damage == "invalid") {
      if (!F.getReturnType()->isIntegerTy())
        return PreservedAnalyses::all();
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
    if (Damage == "mark")
      mark(F, Builder);
    else
      Builder.CreateCall(F.getParent()->getOrInsertFunction(
                             Hang ? "sleep" : "raise", Int, Int),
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
    if (auto *Callbacks = Builder.getPassInstrumentationCallbacks()) {
      Callbacks->addClassToPassName(PlantedPass::name(), "planted");
      Callbacks->addClassToPassName(KeepPass::name(), "planted-keep");
      Callbacks->addClassToPassName(RequiredPass::name(), "planted-required");
    }
    Builder.registerAnalysisRegistrationCallback(
        [](FunctionAnalysisManager &Analyses) {
          Analyses.registerPass([] { return SizeAnalysis(); });
        });
    if (variable("PLANTED_DAMAGE") == "mark")
      Builder.registerPipelineStartEPCallback(
          [](ModulePassManager &Passes, OptimizationLevel) {
            Passes.addPass(MarksPass());
          });
    Builder.registerScalarOptimizerLateEPCallback(
        [](FunctionPassManager &Passes, OptimizationLevel) {
          if (variable("PLANTED_DAMAGE") == "stale")
            Passes.addPass(KeepPass());
          if (variable("PLANTED_DAMAGE") == "required")
            Passes.addPass(RequiredPass());
          if (holds("PLANTED_ADDED_IF"))
            Passes.addPass(PlantedPass());
        });
  };
  return Info;
}
