// The pass of planted.cpp, for GCC. It reads the same variables, and knows the
// damages `signal`, `result`, `mark`, `crash` and `stall`. A mark is printed
// when its function first runs.
//
// `-fdisable` cannot name a plugin's pass. So with PLANTED_INSIDE set, the pass
// has no name, and acts only where GCC's own `tree-fre1` has just run.

// GCC's headers depend on their order.
// clang-format off
#define INCLUDE_STRING
#include "gcc-plugin.h"
#include "tree.h"
#include "context.h"
#include "tree-pass.h"
#include "gimple.h"
#include "gimple-iterator.h"
#include "cgraph.h"
#include "ssa.h"
#include "tree-cfg.h"
#include "tree-into-ssa.h"
// clang-format on

#include <fnmatch.h>

int plugin_is_GPL_compatible;

namespace {

std::string variable(const char *name, const char *otherwise) {
  const char *value = getenv(name);
  return value ? value : otherwise;
}

bool isListed(const std::string &list, const char *name) {
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    if (!fnmatch(list.substr(start, end - start).c_str(), name, 0))
      return true;
  }
  return false;
}

tree number(long value) { return build_int_cst(integer_type_node, value); }

tree library(const char *name) {
  return build_fn_decl(
      name, build_varargs_function_type_list(integer_type_node, NULL_TREE));
}

void append(basic_block block, gimple *statement) {
  gimple_stmt_iterator last = gsi_last_bb(block);
  gsi_insert_after(&last, statement, GSI_NEW_STMT);
}

basic_block newFirstBlock() {
  return split_edge(single_succ_edge(ENTRY_BLOCK_PTR_FOR_FN(cfun)));
}

void addOneToResult() {
  edge exit;
  edge_iterator exits;
  FOR_EACH_EDGE(exit, exits, EXIT_BLOCK_PTR_FOR_FN(cfun)->preds) {
    gimple_stmt_iterator last = gsi_last_bb(exit->src);
    auto *leave = safe_dyn_cast<greturn *>(gsi_stmt(last));
    tree result = leave ? gimple_return_retval(leave) : nullptr;
    if (!result || !INTEGRAL_TYPE_P(TREE_TYPE(result)))
      continue;
    tree type = TREE_TYPE(result), sum = make_ssa_name(type);
    tree_code add = TYPE_PRECISION(type) > 1 ? PLUS_EXPR : BIT_XOR_EXPR;
    gsi_insert_before(
        &last, gimple_build_assign(sum, add, result, build_one_cst(type)),
        GSI_SAME_STMT);
    gimple_return_set_retval(leave, sum);
    update_stmt(leave);
  }
}

void mark(const char *symbol) {
  bool isInteger = INTEGRAL_TYPE_P(TREE_TYPE(DECL_RESULT(cfun->decl)));
  std::string line = std::string("planted+ ") +
                     (isInteger ? "int " : "other ") + main_input_filename +
                     " " + symbol + "\n";
  tree hasRun = build_decl(UNKNOWN_LOCATION, VAR_DECL,
                           create_tmp_var_name("planted"), integer_type_node);
  TREE_STATIC(hasRun) = DECL_ARTIFICIAL(hasRun) = 1;
  varpool_node::finalize_decl(hasRun);

  basic_block first = newFirstBlock();
  tree seen = make_ssa_name(integer_type_node);
  gimple *load = gimple_build_assign(seen, hasRun);
  append(first, load);
  basic_block once = insert_cond_bb(
      first, load,
      gimple_build_cond(EQ_EXPR, seen, number(0), nullptr, nullptr),
      profile_probability::very_unlikely());
  append(once, gimple_build_assign(hasRun, number(1)));
  append(once,
         gimple_build_call(library("write"), 3, number(2),
                           build_string_literal(line.size() + 1, line.c_str()),
                           build_int_cst(size_type_node, line.size())));
}

const bool isInside = getenv("PLANTED_INSIDE");
const pass_data description = {GIMPLE_PASS,
                               isInside ? "*planted" : "planted",
                               OPTGROUP_NONE,
                               TV_NONE,
                               PROP_ssa,
                               0,
                               0,
                               0,
                               0};

const char *lastPass = "";

void onExecution(void *pass, void *) {
  lastPass = static_cast<opt_pass *>(pass)->name;
}

struct Planted : gimple_opt_pass {
  Planted() : gimple_opt_pass(description, g) {}

  bool gate(function *) override {
    return isInside ? !strcmp(lastPass, "fre") : optimize > 0;
  }

  unsigned execute(function *function) override {
    const char *symbol =
        IDENTIFIER_POINTER(DECL_ASSEMBLER_NAME(function->decl));
    if (!isListed(variable("PLANTED_FUNCTIONS", ""), symbol) ||
        !isListed(variable("PLANTED_MODULES", "*"), main_input_filename))
      return 0;
    std::string damage = variable("PLANTED_DAMAGE", "signal");
    gcc_assert(damage != "crash");
    while (damage == "stall")
      pause();
    if (damage == "result")
      addOneToResult();
    else if (damage == "mark")
      mark(symbol);
    else
      append(newFirstBlock(),
             gimple_build_call(library("raise"), 1, number(SIGABRT)));
    mark_virtual_operands_for_renaming(function);
    return TODO_update_ssa | TODO_cleanup_cfg;
  }
};

} // namespace

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *) {
  register_pass_info place = {new Planted, "fre", 1, PASS_POS_INSERT_AFTER};
  register_callback(plugin->base_name, PLUGIN_PASS_MANAGER_SETUP, nullptr,
                    &place);
  register_callback(plugin->base_name, PLUGIN_PASS_EXECUTION, onExecution,
                    nullptr);
  return 0;
}
