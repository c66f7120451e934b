// The LLVM plugin: a thin adapter from LLVM's callbacks to the Rust client.
// This file holds its entry points. docs/internals/llvm.md lists the hooks by
// version.

#include "gold.h"
#include "inliner.h"
#include "passes.h"

#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

#include <atomic>
#include <dlfcn.h>

using namespace shmbisect;

/// A build may load the plugin itself too, perhaps another copy of it. So the
/// claim is kept in LLVM's table of pass names, where the first entry stays.
static bool isFirstToAttach(PassInstrumentationCallbacks &On) {
  static std::atomic<unsigned> Calls;
  std::string Claim = std::to_string(reinterpret_cast<uintptr_t>(&Calls)) +
                      "." + std::to_string(Calls++);
  On.addClassToPassName("shmbisect::Watcher", Claim);
  return On.getPassNameForClassName("shmbisect::Watcher") == Claim;
}

static void attach(PassBuilder &PB) {
  auto *On = PB.getPassInstrumentationCallbacks();
  if (!On || !isFirstToAttach(*On))
    return;
  watchPasses(PB);
  if (Advisor::isWanted())
    PB.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &MAM) {
      MAM.registerPass(
          [] { return PluginInlineAdvisorAnalysis(Advisor::create); });
    });
}

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  PassPluginLibraryInfo Info{};
  Info.APIVersion = LLVM_PLUGIN_API_VERSION;
  Info.PluginName = "shmbisect";
  Info.PluginVersion = LLVM_VERSION_STRING;
  Info.RegisterPassBuilderCallbacks = attach;
#if LLVM_VERSION_MAJOR >= 22
  // llc runs no IR pipeline, so this is the first that we see of its module.
  Info.PreCodeGenCallback = [](Module &M, TargetMachine &TM, CodeGenFileType,
                               raw_pwrite_stream &) {
    if (!Session::of(M))
      if (auto S = Session::open(M, Pipeline::Unknown))
        prepareGISel(*S, &TM);
    return false;
  };
#endif
  return Info;
}

// Stable rustc loads no plugins, so it gets this one by LD_PRELOAD, and calls
// this in place of LLVM's own for every pipeline. A tool that loads the plugin
// later has found LLVM's already.
void PassBuilder::registerModuleAnalyses(ModuleAnalysisManager &MAM) {
  using Method = void (*)(PassBuilder *, ModuleAnalysisManager &);
  static const auto Original = reinterpret_cast<Method>(
      dlsym(RTLD_NEXT, "_ZN4llvm11PassBuilder22registerModuleAnalysesERNS_"
                       "15AnalysisManagerINS_6ModuleEJEEE"));
  attach(*this);
  Original(this, MAM);
}

// LLVMgold calls this in place of LLVM's own, just before it runs the link.
// Unlike that of the constructor, its signature is the same in every version.
unsigned lto::LTO::getMaxTasks() const {
  using Method = unsigned (*)(const LTO *);
  static const auto Original = reinterpret_cast<Method>(
      dlsym(RTLD_NEXT, "_ZNK4llvm3lto3LTO11getMaxTasksEv"));
  joinLink(const_cast<LTO &>(*this));
  return Original(this);
}

[[gnu::constructor]] static void onLoad() { shmbisect_llvm_loaded(); }
