// What the Rust side needs to know of a module, and to have done to it.

#pragma once

#include "bridge.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/DebugCounter.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

#if LLVM_VERSION_MAJOR >= 17
#include "llvm/TargetParser/Triple.h"
#else
#include "llvm/ADT/Triple.h"
#endif

namespace shmbisect {
using namespace llvm;

// The order of uses decides what some passes do, so both forms keep it.
inline bool writeModule(const Module *M, Text Path, bool Bitcode) {
  return !errorToBool(writeToOutput(Path, [&](raw_ostream &OS) {
    if (Bitcode)
      WriteBitcodeToFile(*M, OS, /*ShouldPreserveUseListOrder=*/true);
    else
      M->print(OS, nullptr, /*ShouldPreserveUseListOrder=*/true);
    return Error::success();
  }));
}

inline uint32_t locate(const Module *M, Text Name, Text *File) {
  const Function *F = M->getFunction(Name);
  const DISubprogram *Source = F ? F->getSubprogram() : nullptr;
  if (!Source)
    return 0;
  *File = Source->getFilename();
  return Source->getLine();
}

// An identification string reaches ELF's .comment and WebAssembly's producers
// section, neither of which is loaded. Other formats drop it, and get data.
inline void addTag(const Module *Tagged, Text Tag) {
  auto &M = const_cast<Module &>(*Tagged);
  LLVMContext &Context = M.getContext();
  Triple Target(M.getTargetTriple());
  if (!Target.isOSBinFormatCOFF() && !Target.isOSBinFormatMachO()) {
    M.getOrInsertNamedMetadata("llvm.ident")
        ->addOperand(MDNode::get(Context, MDString::get(Context, Tag)));
    return;
  }
  Constant *Bytes = ConstantDataArray::getString(Context, Tag);
  appendToUsed(M, new GlobalVariable(M, Bytes->getType(), /*isConstant=*/true,
                                     GlobalValue::InternalLinkage, Bytes,
                                     "shmbisect.tag"));
}

#if LLVM_VERSION_MAJOR >= 22
// Module's move assignment leaves comdats and metadata's names behind, and the
// IR linker reorders and drops functions.
inline bool replaceModule(const Module *Stub, Text Path, bool Keep) {
  auto &M = const_cast<Module &>(*Stub);
  auto File = MemoryBuffer::getFile(StringRef(Path));
  std::unique_ptr<Module> Saved;
  if (!File ||
      errorToBool(parseBitcodeFile(**File, M.getContext()).moveInto(Saved)))
    return false;

  M.dropAllReferences();
  for (GlobalValue &Old : make_early_inc_range(M.global_values()))
    Old.eraseFromParent();
  for (NamedMDNode &Old : make_early_inc_range(M.named_metadata()))
    M.eraseNamedMetadata(&Old);

  auto Move = [&M](auto Values, auto Insert) {
    for (auto &Value : make_early_inc_range(Values)) {
      Value.removeFromParent();
      Insert(M, &Value);
    }
  };
  Move(Saved->globals(),
       [](Module &To, GlobalVariable *G) { To.insertGlobalVariable(G); });
  Move(Saved->aliases(), std::mem_fn(&Module::insertAlias));
  Move(Saved->ifuncs(), std::mem_fn(&Module::insertIFunc));
  M.getFunctionList().splice(M.end(), Saved->getFunctionList());
  M.getComdatSymbolTable().swap(Saved->getComdatSymbolTable());
  for (NamedMDNode &Named : Saved->named_metadata())
    for (MDNode *Node : Named.operands())
      M.getOrInsertNamedMetadata(Named.getName())->addOperand(Node);
  M.setModuleInlineAsm(Saved->getModuleInlineAsm());
  M.setSourceFileName(Saved->getSourceFileName());

  SmallVector<GlobalValue *> Kept;
  for (GlobalValue &Value : M.global_values())
    if (Keep && !Value.isDeclarationForLinker() && !Value.hasLocalLinkage() &&
        !Value.hasAppendingLinkage())
      Kept.push_back(&Value);
  if (!Kept.empty())
    appendToCompilerUsed(M, Kept);
  return true;
}

inline void *findCounter(Text Name) {
  auto *Counter = DebugCounter::instance().getCounterInfo(Name);
  return Counter && !DebugCounter::isCounterSet(*Counter) ? Counter : nullptr;
}

inline void setCounter(Text Setting) {
  DebugCounter::instance().push_back(StringRef(Setting).str());
}

inline int64_t takeCount(void *Opaque) {
  auto &Counter = *static_cast<DebugCounter::CounterInfo *>(Opaque);
  int64_t Count = DebugCounter::getCounterState(Counter).Count;
  DebugCounter::setCounterState(Counter, {0, 0});
  return Count;
}

inline const Services Host{writeModule, locate,     addTag,   replaceModule,
                           findCounter, setCounter, takeCount};
#else
// Release builds of older versions compile their debug counters out.
inline const Services Host{writeModule, locate,  addTag, nullptr,
                           nullptr,     nullptr, nullptr};
#endif

inline SmallVector<Mark> marksOf(const Module &M) {
  constexpr StringLiteral Key = "shmbisect-skip";
  SmallVector<Mark> Marks;
  for (const Function &F : M)
    if (Attribute A = F.getFnAttribute(Key); A.isValid())
      Marks.push_back({F.getName(), A.getValueAsString()});

  const GlobalVariable *List = M.getNamedGlobal("llvm.global.annotations");
  if (!List || !List->hasInitializer())
    return Marks;
  for (const Value *Item : List->getInitializer()->operands()) {
    auto *Entry = dyn_cast<ConstantStruct>(Item);
    StringRef Note;
    if (Entry && Entry->getNumOperands() >= 2 &&
        getConstantStringInfo(Entry->getOperand(1), Note) &&
        Note.consume_front(Key) && Note.consume_front("="))
      Marks.push_back(
          {Entry->getOperand(0)->stripPointerCasts()->getName(), Note});
  }
  return Marks;
}

inline StringRef stampOf(const Module &M) {
  if (const NamedMDNode *Stamps = M.getNamedMetadata("shmbisect.plan"))
    for (const MDNode *Node : Stamps->operands())
      for (const MDOperand &Operand : Node->operands())
        if (auto *Plan = dyn_cast_or_null<MDString>(Operand.get()))
          return Plan->getString();
  return {};
}

/// Null if there is nothing to obey or record.
inline Compilation *openCompilation(const Module &M, Pipeline Kind) {
  shmbisect_llvm_arrive(&M, StringRef(M.getModuleIdentifier()), Kind, &Host);
#if LLVM_VERSION_MAJOR >= 21
  StringRef Target = M.getTargetTriple().str();
#else
  StringRef Target = M.getTargetTriple();
#endif
  SmallVector<Mark> Marks = marksOf(M);
  bool HasCheckedLoads = M.getFunction("llvm.type.checked.load") ||
                         M.getFunction("llvm.type.checked.load.relative");
  Facts Known{&M,
              StringRef(M.getModuleIdentifier()),
              StringRef(M.getSourceFileName()),
              Target,
              stampOf(M),
              Marks.data(),
              Marks.size(),
              Kind,
              HasCheckedLoads};
  return shmbisect_llvm_open(&Known, &Host);
}

} // namespace shmbisect
