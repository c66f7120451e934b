// An LLVM ORC JIT, attached to shmbisect. It compiles IR from memory, so none
// of its modules has a name, and then runs their `main`.
//
//     ./jit FILE.ll...

#include "llvm/Analysis/LazyCallGraph.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

#include <shmbisect.h>

using namespace llvm;

static shmbisect_str str(StringRef Text) { return {Text.data(), Text.size()}; }

// Loops and SCCs have no stable names, so they go by a function's.
static StringRef functionOf(const Any &IR) {
  if (auto *F = any_cast<const Function *>(&IR))
    return (*F)->getName();
  if (auto *L = any_cast<const Loop *>(&IR))
    return (*L)->getHeader()->getParent()->getName();
  StringRef Least;
  if (auto *SCC = any_cast<const LazyCallGraph::SCC *>(&IR))
    for (LazyCallGraph::Node &Node : **SCC)
      if (Least.empty() || Node.getName() < Least)
        Least = Node.getName();
  return Least;
}

// These only hold other passes or manage analyses. Skipping one is never safe.
static bool isContainer(StringRef Class) {
  return Class == "ModuleInlinerWrapperPass" ||
         Class == "DevirtSCCRepeatedPass" ||
         Class.starts_with("RequireAnalysisPass") ||
         Class.starts_with("InvalidateAnalysisPass");
}

// Runs the -O2 pipeline, asking shmbisect before each optional pass.
static void optimise(Module &M, const shmbisect_module *Bisect) {
  PassInstrumentationCallbacks Callbacks;
  std::optional<shmbisect_ticket> Asked;
  // Passes nest, and required ones have no ticket.
  std::vector<std::optional<shmbisect_ticket>> Running;

  Callbacks.registerShouldRunOptionalPassCallback(
      [&](StringRef Class, const Any &IR) {
        if (isContainer(Class))
          return true;
        StringRef Name = Callbacks.getPassNameForClassName(Class);
        StringRef Function = functionOf(IR);
        shmbisect_ticket Ticket = shmbisect_ask(
            Bisect,
            shmbisect_intern_pass(Bisect, SHMBISECT_KIND_IR,
                                  str(Name.empty() ? Class : Name), str(Class)),
            shmbisect_intern_unit(Bisect,
                                  str(Function.empty() ? "[module]" : Function),
                                  str(Function)));
        if (Ticket.run)
          Asked = Ticket;
        return Ticket.run;
      });
  Callbacks.registerBeforeNonSkippedPassCallback([&](StringRef, const Any &) {
    Running.push_back(std::exchange(Asked, std::nullopt));
  });
  auto Finish = [&](bool Changed) {
    if (Running.back())
      shmbisect_finish(Bisect, *Running.back(), Changed);
    Running.pop_back();
  };
  Callbacks.registerAfterPassCallback(
      [&](StringRef, const Any &, const PreservedAnalyses &Kept) {
        Finish(!Kept.areAllPreserved());
      });
  Callbacks.registerAfterPassInvalidatedCallback(
      [&](StringRef, const PreservedAnalyses &) { Finish(true); });

  PassBuilder Builder(nullptr, {}, std::nullopt, &Callbacks);
  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager SCCs;
  ModuleAnalysisManager Modules;
  Builder.registerLoopAnalyses(Loops);
  Builder.registerFunctionAnalyses(Functions);
  Builder.registerCGSCCAnalyses(SCCs);
  Builder.registerModuleAnalyses(Modules);
  Builder.crossRegisterProxies(Loops, Functions, SCCs, Modules);
  Builder.buildPerModuleDefaultPipeline(OptimizationLevel::O2).run(M, Modules);
}

// A nameless module is known by its content, before anything has changed it.
static void optimiseByContent(Module &M) {
  std::string Content;
  if (shmbisect_attached())
    raw_string_ostream(Content) << M;
  shmbisect_descriptor Descriptor{};
  Descriptor.stage = str("jit");
  Descriptor.identity = str(Content);
  shmbisect_module *Bisect = shmbisect_open(Descriptor);
  optimise(M, Bisect);
  shmbisect_close(Bisect);
}

static Expected<orc::ThreadSafeModule> parse(StringRef Text) {
  auto Context = std::make_unique<LLVMContext>();
  SMDiagnostic Problem;
  auto M = parseAssembly(MemoryBufferRef(Text, ""), Problem, *Context);
  if (!M)
    return createStringError(Problem.getMessage());
  M->setSourceFileName("");
  return orc::ThreadSafeModule(std::move(M), std::move(Context));
}

int main(int Count, char **Arguments) {
  // 126 tells shmbisect that the set-up is broken, rather than the program.
  ExitOnError Check("jit: ", 126);
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();

  auto JIT = Check(orc::LLJITBuilder().create());
  JIT->getIRTransformLayer().setTransform(
      [](orc::ThreadSafeModule M, orc::MaterializationResponsibility &) {
        M.withModuleDo(optimiseByContent);
        return M;
      });
  for (char *Path : ArrayRef(Arguments, Count).drop_front()) {
    auto File = Check(errorOrToExpected(MemoryBuffer::getFile(Path)));
    Check(JIT->addIRModule(Check(parse(File->getBuffer()))));
  }
  return Check(JIT->lookup("main")).toPtr<int()>()();
}
