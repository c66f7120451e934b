// Ties a compilation to its LLVMContext, and gates code generation's passes.

#pragma once

#include "services.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/IR/ValueHandle.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Support/CodeGen.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/ManagedStatic.h"
#include "llvm/Support/PrettyStackTrace.h"

#include <memory>
#include <mutex>

#if LLVM_VERSION_MAJOR >= 21
#define SHMBISECT_GATE_CONST const
#else
#define SHMBISECT_GATE_CONST
#endif

namespace shmbisect {

#if LLVM_VERSION_MAJOR >= 18
using OptLevel = CodeGenOptLevel;
#else
using OptLevel = CodeGenOpt::Level;
#endif

/// Finds a pass by title (what older gates are told) or by argument (newer).
struct CodegenPasses : PassRegistrationListener {
  StringMap<const PassInfo *> ByName;

  CodegenPasses() { enumeratePasses(); }
  void passEnumerate(const PassInfo *Pass) override {
    ByName[Pass->getPassArgument()] = Pass;
    // Two passes may share a title, and the registry's order varies by run.
    const PassInfo *&Titled = ByName[Pass->getPassName()];
    if (!Titled || Pass->getPassArgument() < Titled->getPassArgument())
      Titled = Pass;
  }
};

/// The gate is told only "loop". The frame that a crash would print for the
/// loop pass manager, just under the pass's own, names the function.
inline std::string describeEnclosingFunction() {
  std::string Description;
  raw_string_ostream OS(Description);
  auto *Top =
      static_cast<const PrettyStackTraceEntry *>(SavePrettyStackState());
  if (Top && Top->getNextEntry())
    Top->getNextEntry()->print(OS);
  return Description;
}

/// Lives as long as its context: it watches a constant that the context owns.
class Session final : public OptPassGate, CallbackVH {
public:
  /// Null between compilations.
  Compilation *Current = nullptr;
  const Module *IR = nullptr;
  /// A gate that is set before a pipeline is built hears of IR passes too.
  bool InPipeline = false;
  /// Whether the inliner asks our advisor, and whether that must refuse all.
  bool Advised = false, OnlyMandatory = false;
  /// The TargetMachine that was set to -O0, and its level before.
  const void *Lowered = nullptr;
  OptLevel Level = OptLevel::None;

  explicit Session(LLVMContext &Context)
      : CallbackVH(UndefValue::get(Type::getInt1Ty(Context))), Context(Context),
        Previous(Context.getOptPassGate()) {
    Context.setOptPassGate(*this);
  }

  /// GlobalISel asks for each function, so only a thread's first call for a
  /// module takes the registry's lock.
  static std::shared_ptr<Session> of(const Module &M) {
    static thread_local std::weak_ptr<Session> Last;
    auto Found = Last.lock();
    // The context is compared first: another context's session may be in use
    // on another thread.
    if (Found && &Found->Context == &M.getContext() && Found->IR == &M)
      return Found;
    std::lock_guard Guard(All->Lock);
    Last = Found = All->Sessions.lookup(&M.getContext());
    return Found && Found->IR == &M ? Found : nullptr;
  }

  /// Ends the context's last compilation and starts one of \p M.
  static std::shared_ptr<Session> open(const Module &M, Pipeline Kind) {
    Compilation *Opened = openCompilation(M, Kind);
    if (!Opened)
      return nullptr;
    if (auto *Recovery = CrashRecoveryContext::GetCurrent())
      Recovery->registerCleanup(new CrashWatch(Recovery));
    std::lock_guard Guard(All->Lock);
    auto &Slot = All->Sessions[&M.getContext()];
    if (!Slot)
      Slot = std::make_shared<Session>(M.getContext());
    Slot->close(/*Died=*/false);
    Slot->Current = Opened;
    Slot->IR = &M;
    return Slot;
  }

  bool isEnabled() const override { return true; }

  bool shouldRunPass(StringRef Name,
                     StringRef Description) SHMBISECT_GATE_CONST override {
    bool Run = !Current || InPipeline || mayRun(Name, Description);
    // The user's own -opt-bisect-limit keeps its numbering and its say.
    if (Previous.isEnabled())
      Run &= Previous.shouldRunPass(Name, Description);
    return Run;
  }

private:
  /// clang and lld leak their contexts, but both call llvm_shutdown.
  struct Registry {
    std::mutex Lock;
    DenseMap<LLVMContext *, std::shared_ptr<Session>> Sessions;

    ~Registry() { closeAll(/*Died=*/false); }
    void closeAll(bool Died) {
      for (auto &Entry : Sessions)
        Entry.second->close(Died);
    }
  };
  static inline ManagedStatic<Registry> All;

  /// clang's driver outlives a crash of its integrated compiler, and goes on
  /// to shut down as usual.
  struct CrashWatch final : CrashRecoveryContextCleanup {
    explicit CrashWatch(CrashRecoveryContext *Recovery)
        : CrashRecoveryContextCleanup(Recovery) {}
    void recoverResources() override {
      if (getContext()->RetCode != 0)
        All->closeAll(/*Died=*/true);
    }
  };

  LLVMContext &Context;
  OptPassGate &Previous;
  mutable StringMap<PassHandle> Handles;

  bool mayRun(StringRef Name, StringRef Description) const {
    std::string Enclosing;
    if (Description.take_front(4) == "loop")
      Enclosing = describeEnclosingFunction();
    if (!Enclosing.empty())
      Description = Enclosing;
#if LLVM_VERSION_MAJOR >= 20
    // If this pass is skipped, lifetime markers stay and crash the back end
    // (llvm-project issue 164336). Under its option it only removes them.
    if (Name == "stack-coloring" || Name == "Merge disjoint stack slots") {
      static auto &Off = *static_cast<cl::opt<bool> *>(
          cl::getRegisteredOptions().lookup("no-stack-coloring"));
      static const bool Given = Off;
      if (!Given && !shmbisect_llvm_is_multithreaded(Current))
        Off = !shmbisect_llvm_codegen(Current, handleOf(Name), Description);
      return true;
    }
#endif
    return shmbisect_llvm_codegen(Current, handleOf(Name), Description);
  }

  PassHandle handleOf(StringRef Name) const {
    auto [Slot, IsNew] = Handles.try_emplace(Name);
    if (IsNew) {
      static const auto *Known = new CodegenPasses;
      const PassInfo *Pass = Known->ByName.lookup(Name);
      Slot->second = shmbisect_llvm_codegen_pass(
          Current, Pass ? Pass->getPassArgument() : Name,
          Pass ? Pass->getPassName() : StringRef());
    }
    return Slot->second;
  }

  void close(bool Died) {
    if (Current)
      shmbisect_llvm_close(Current, Died);
    Current = nullptr;
    IR = nullptr;
    Advised = OnlyMandatory = false;
    Handles.clear();
  }

  void deleted() override {
    setValPtr(nullptr);
    close(/*Died=*/false);
    std::lock_guard Guard(All->Lock);
    All->Sessions.erase(&Context);
  }
};

} // namespace shmbisect
