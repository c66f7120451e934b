// Relays GCC's pass gates to the Rust side, which holds all the policy. The
// declarations here match client/src/gcc/host.rs.

// GCC's headers depend on their order.
// clang-format off
#include "gcc-plugin.h"
#include "tree.h"
#include "context.h"
#include "tree-pass.h"
#include "basic-block.h"
#include "gimple.h"
#include "gimple-iterator.h"
#include "cgraph.h"
#include "stringpool.h"
#include "attribs.h"
#include "dbgcnt.h"
#include "opts.h"
#include "toplev.h"
#include "output.h"
#include "rtl.h"
#include "memmodel.h"
#include "emit-rtl.h"
#include "tree-cfg.h"
#include "langhooks.h"
// clang-format on

#include <link.h>

int plugin_is_GPL_compatible;

// GCC 11 has no such function.
extern unsigned dbg_cnt_counter(enum debug_counter) __attribute__((weak));

namespace {

using Visit = void (*)(void *context, const char *symbol, void *node);

const char *symbolOf(tree decl) {
  // Asking for a symbol that is not chosen yet would change the numbering.
  if (!DECL_ASSEMBLER_NAME_SET_P(decl))
    return lang_hooks.decl_printable_name(decl, 0);
  return IDENTIFIER_POINTER(DECL_ASSEMBLER_NAME(decl));
}

// dladdr would do, but it scans all of cc1's symbols on each call.
bool isInExecutable(void *address) {
  auto holds = [](dl_phdr_info *object, size_t, void *address) {
    uintptr_t offset = reinterpret_cast<uintptr_t>(address) - object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
      const auto &segment = object->dlpi_phdr[i];
      if (segment.p_type == PT_LOAD &&
          offset - segment.p_vaddr < segment.p_memsz)
        return 1;
    }
    // The executable comes first, and any result but zero ends the walk.
    return -1;
  };
  return dl_iterate_phdr(holds, address) == 1;
}

bool isOptionalElsewhere() {
  // The virtual table of another plugin's pass is in that plugin.
  if (isInExecutable(*reinterpret_cast<void **>(current_pass)))
    return false;
  int level = optimize;
  optimize = 0;
  bool always = current_pass->gate(cfun);
  optimize = level;
  return !always;
}

bool needsConstants() {
  basic_block block;
  FOR_EACH_BB_FN(block, cfun) {
    for (auto at = gsi_start_bb(block); !gsi_end_p(at); gsi_next(&at)) {
      gimple *statement = gsi_stmt(at);
      if (auto *assembly = dyn_cast<gasm *>(statement))
        for (unsigned i = 0; i < gimple_asm_ninputs(assembly); i++) {
          tree input = gimple_asm_input_op(assembly, i);
          tree constraint = TREE_VALUE(TREE_PURPOSE(input));
          if (!strpbrk(TREE_STRING_POINTER(constraint), "gmrx0123456789"))
            return true;
        }
      tree callee =
          is_gimple_call(statement) ? gimple_call_fndecl(statement) : nullptr;
      if (callee && (fndecl_built_in_p(callee, BUILT_IN_MD) ||
                     lookup_attribute("error", DECL_ATTRIBUTES(callee))))
        return true;
    }
  }
  return false;
}

int *flag(const char *option) {
  int index = static_cast<int>(find_opt(option, CL_COMMON));
  return static_cast<int *>(option_flag_var(index, &global_options));
}

void eachCaller(Visit visit, void *context) {
  cgraph_node *node;
  FOR_EACH_DEFINED_FUNCTION(node) {
    if (node->callees && node->has_gimple_body_p())
      visit(context, symbolOf(node->decl), node);
  }
}

void keepCalls(void *caller) {
  for (cgraph_edge *call = static_cast<cgraph_node *>(caller)->callees; call;
       call = call->next_callee) {
    tree callee = call->callee->ultimate_alias_target()->decl;
    if (call->inline_failed && !DECL_DISREGARD_INLINE_LIMITS(callee))
      call->inline_failed = CIF_FUNCTION_NOT_INLINABLE;
  }
}

int findCounter(const char *name) {
  static const char *const names[] = {
#define DEBUG_COUNTER(name) #name,
#include "dbgcnt.def"
  };
  for (unsigned i = 0; dbg_cnt_counter && i < ARRAY_SIZE(names); i++)
    if (!strcmp(names[i], name))
      return static_cast<int>(i);
  return -1;
}

unsigned count(int counter) { return dbg_cnt_counter(debug_counter(counter)); }

void advance(int counter) { dbg_cnt(debug_counter(counter)); }

bool dump(const char *path) {
  FILE *file = fopen(path, "w");
  if (!file)
    return false;
  if (!cfun)
    symtab->dump(file);
  else if (cfun->curr_properties & PROP_rtl)
    print_rtl_with_bb(file, get_insns(), TDF_NOUID);
  else
    dump_function_to_file(cfun->decl, file, TDF_LINENO);
  return fclose(file) == 0;
}

void addAssembly(const char *text) {
  if (flag_generate_lto)
    symtab->finalize_toplevel_asm(
        build_string(static_cast<int>(strlen(text)), text));
  else if (in_lto_p && !flag_wpa)
    fputs(text, asm_out_file);
}

const struct Host {
  bool (*isOptionalElsewhere)();
  bool (*needsConstants)();
  int *(*flag)(const char *);
  void (*eachCaller)(Visit, void *);
  void (*keepCalls)(void *);
  int (*findCounter)(const char *);
  unsigned (*count)(int);
  void (*advance)(int);
  void (*limit)(const char *);
  bool (*dump)(const char *);
  void (*addAssembly)(const char *);
} host = {isOptionalElsewhere, needsConstants, flag,       eachCaller,
          keepCalls,           findCounter,    count,      advance,
          dbg_cnt_process_opt, dump,           addAssembly};

} // namespace

extern "C" {
void shmbisect_gcc_open(const Host *, const char *source, const char *target,
                        bool isLink);
bool shmbisect_gcc_gate(const char *pass, const char *symbol);
void shmbisect_gcc_close();
}

namespace {

void onGate(void *gate, void *) {
  static bool isOpen;
  if (!isOpen)
    shmbisect_gcc_open(&host, main_input_filename, TARGET_TRIPLE, in_lto_p);
  isOpen = true;
  bool &runs = *static_cast<bool *>(gate);
  int number = current_pass->static_pass_number;
  dump_file_info *info =
      runs && number > 0 ? g->get_dumps()->get_dump_file_info(number) : nullptr;
  if (!shmbisect_gcc_gate(info ? info->swtch : nullptr,
                          info && cfun ? symbolOf(cfun->decl) : nullptr))
    runs = false;
}

void onFinish(void *, void *) { shmbisect_gcc_close(); }

} // namespace

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *) {
  // Debug information and LTO objects record the command line.
  for (unsigned i = 0; i < save_decoded_options_count; i++) {
    cl_decoded_option &option = save_decoded_options[i];
    if (option.opt_index == OPT_fplugin_ &&
        !strcmp(option.arg, plugin->full_name))
      option.opt_index = OPT_SPECIAL_ignore;
  }
  register_callback(plugin->base_name, PLUGIN_OVERRIDE_GATE, onGate, nullptr);
  register_callback(plugin->base_name, PLUGIN_FINISH, onFinish, nullptr);
  return 0;
}
