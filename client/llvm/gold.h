// Gets the plugin into the LTO of LLVMgold, which GNU ld, gold and mold load.
// LLVMgold has no option for pass plugins, but the lto::Config that it fills in
// has a list of them. src/compilers/linker/gold.rs is the other end.

#pragma once

#include "bridge.h"

#include "llvm/LTO/LTO.h"

#include <dlfcn.h>

namespace shmbisect {

// An explicit instantiation may name a private member.
inline llvm::lto::Config &configOf(llvm::lto::LTO &);
template <llvm::lto::Config llvm::lto::LTO::*Member> struct ExposeConfig {
  friend llvm::lto::Config &configOf(llvm::lto::LTO &Link) {
    return Link.*Member;
  }
};
template struct ExposeConfig<&llvm::lto::LTO::Conf>;

/// Has every pipeline of \p Link load this plugin.
inline void joinLink(llvm::lto::LTO &Link) {
  Dl_info Self;
  if (!dladdr(reinterpret_cast<void *>(&joinLink), &Self))
    return;
  shmbisect_llvm_in_gold();
#if LLVM_VERSION_MAJOR >= 23
  configOf(Link).PassPluginFilenames.emplace_back(Self.dli_fname);
#else
  configOf(Link).PassPlugins.emplace_back(Self.dli_fname);
#endif
}

} // namespace shmbisect
