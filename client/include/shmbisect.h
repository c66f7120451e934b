/* The C interface of shmbisect. Every function accepts a null module. */

#ifndef SHMBISECT_H
#define SHMBISECT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What sort of step an action is. */
enum {
  SHMBISECT_KIND_IR,
  SHMBISECT_KIND_CODEGEN,
  SHMBISECT_KIND_INLINE,
  SHMBISECT_KIND_GISEL,
  SHMBISECT_KIND_CUSTOM,
};

/* One compilation of one module. */
typedef struct shmbisect_module shmbisect_module;

/* Bytes that the callee copies. `data` may be null if `size` is 0. */
typedef struct shmbisect_str {
  const char *data;
  size_t size;
} shmbisect_str;

/* What tells a module from all others of its job. Any part may be empty. */
typedef struct shmbisect_descriptor {
  shmbisect_str name;
  shmbisect_str stage;
  shmbisect_str target;
  shmbisect_str identity;
} shmbisect_descriptor;

/* Handles, valid in the module that gave them. */
typedef uint32_t shmbisect_pass;
typedef uint32_t shmbisect_unit;

/* The answer to one question. */
typedef struct shmbisect_ticket {
  uint64_t entry;
  uint32_t instance;
  bool run;
} shmbisect_ticket;

#ifdef __cplusplus
extern "C" {
#endif

/* Whether this process has a region or a plan file. */
bool shmbisect_attached(void);

/* Starts a compilation. Null when unattached. */
shmbisect_module *shmbisect_open(shmbisect_descriptor descriptor);

/* The same names always give the same handle. */
shmbisect_pass shmbisect_intern_pass(const shmbisect_module *module,
                                     uint32_t kind, shmbisect_str name,
                                     shmbisect_str alias);

/* An empty `function` means none. */
shmbisect_unit shmbisect_intern_unit(const shmbisect_module *module,
                                     shmbisect_str name,
                                     shmbisect_str function);

/* Records the next instance of `pass` on `unit`, and says whether it runs. */
shmbisect_ticket shmbisect_ask(const shmbisect_module *module,
                               shmbisect_pass pass, shmbisect_unit unit);

/* Says how an action that ran ended. Optional; tickets may nest. */
void shmbisect_finish(const shmbisect_module *module, shmbisect_ticket ticket,
                      bool changed);

/* Ends the compilation and frees the module. */
void shmbisect_close(shmbisect_module *module);

/* The one-call form: whether the step with this free-form key runs. */
bool shmbisect_should_run(const char *key);

#ifdef __cplusplus
}
#endif

#endif
