// What the plugin asks of its Rust side, which holds all policy. The other end
// is client/src/llvm/bridge.rs, where each item is documented.

#pragma once

#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace llvm {
class Module;
}

namespace shmbisect {

struct Compilation;

struct Text {
  const char *Data = nullptr;
  size_t Size = 0;

  Text() = default;
  Text(llvm::StringRef S) : Data(S.data()), Size(S.size()) {}
  operator llvm::StringRef() const { return {Data, Size}; }
};

enum class Pipeline : uint32_t { Unknown, PerModule, ThinLink, FullLink };
enum class UnitKind : uint32_t { Module, Cgscc, Function, Loop };

struct Mark {
  Text Function, Passes;
};

struct Facts {
  const llvm::Module *IR;
  Text Identifier, Source, Target, Stamp;
  const Mark *Marks;
  size_t MarkCount;
  Pipeline Kind;
  bool HasCheckedLoads;
};

struct Services {
  bool (*Write)(const llvm::Module *, Text Path, bool Bitcode);
  uint32_t (*Locate)(const llvm::Module *, Text Function, Text *File);
  void (*AddTag)(const llvm::Module *, Text Tag);
  bool (*Replace)(const llvm::Module *, Text Path, bool Keep);
  void *(*FindCounter)(Text Name);
  void (*SetCounter)(Text Setting);
  int64_t (*TakeCount)(void *Counter);
};

using PassHandle = uint32_t;
constexpr PassHandle NotAnAction = UINT32_MAX;

extern "C" {
void shmbisect_llvm_loaded();
void shmbisect_llvm_in_gold();
void shmbisect_llvm_arrive(const llvm::Module *, Text Identifier, Pipeline,
                           const Services *);
Compilation *shmbisect_llvm_open(const Facts *, const Services *);
void shmbisect_llvm_close(Compilation *, bool Died);
PassHandle shmbisect_llvm_ir_pass(Compilation *, Text Name, Text Class);
PassHandle shmbisect_llvm_codegen_pass(Compilation *, Text Name, Text Title);
bool shmbisect_llvm_begin(Compilation *, PassHandle, UnitKind, Text Function);
void shmbisect_llvm_end(Compilation *, bool Changed);
bool shmbisect_llvm_call_site(Compilation *, Text Caller, Text Callee,
                              Text Site, bool Recommended);
bool shmbisect_llvm_drops_analyses(Compilation *);
void shmbisect_llvm_optimised(Compilation *);
bool shmbisect_llvm_back_end(Compilation *);
bool shmbisect_llvm_codegen(Compilation *, PassHandle, Text Description);
bool shmbisect_llvm_gisel(Compilation *, UnitKind, Text Function);
bool shmbisect_llvm_is_multithreaded(Compilation *);
bool shmbisect_llvm_may_skip(Compilation *);
}

} // namespace shmbisect
