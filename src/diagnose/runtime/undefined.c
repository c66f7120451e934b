// The handlers that UndefinedBehaviorSanitizer calls. Each logs a cause, by its
// name in reports, and a line.

#include "log.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer chooses the names.

// The data of every check begins with this.
typedef struct {
  const char *file;
  unsigned line, column;
} Location;

static void shmbisect_report(const char *cause, Location *at) {
  // The data is writable for this purpose: each check is reported once.
  if (at->column == ~0U || !at->file)
    return;
  at->column = ~0U;
  shmbisect_log(cause, at->line, 0, at->file);
}

#define HANDLER(name, cause)                                                   \
  ENTRY void __ubsan_handle_##name(Location *at) {                             \
    shmbisect_report(cause, at);                                               \
  }
HANDLER(add_overflow, "signed-overflow")
HANDLER(sub_overflow, "signed-overflow")
HANDLER(mul_overflow, "signed-overflow")
HANDLER(negate_overflow, "signed-overflow")
HANDLER(divrem_overflow, "division-by-zero")
HANDLER(shift_out_of_bounds, "shift-out-of-range")
HANDLER(out_of_bounds, "out-of-bounds")
HANDLER(float_cast_overflow, "float-cast-overflow")
HANDLER(load_invalid_value, "invalid-value")
HANDLER(invalid_builtin, "invalid-builtin-argument")
HANDLER(nonnull_arg, "null-pointer")
HANDLER(pointer_overflow, "pointer-overflow")
HANDLER(alignment_assumption, "misaligned-access")

ENTRY void __ubsan_handle_nonnull_return_v1(void *data, Location *at) {
  shmbisect_report("null-pointer", at);
}

typedef struct {
  Location at;
  void *type;
  unsigned char log_alignment;
} TypeCheck;

ENTRY void __ubsan_handle_type_mismatch_v1(TypeCheck *check, Address pointer) {
  Address misalignment = pointer % ((Address)1 << check->log_alignment);
  const char *cause = misalignment ? "misaligned-access" : "out-of-bounds";
  shmbisect_report(pointer ? cause : "null-pointer", &check->at);
}

// No code follows a call of these two.
ENTRY void __ubsan_handle_missing_return(Location *at) {
  shmbisect_report("missing-return", at);
  __builtin_trap();
}

ENTRY void __ubsan_handle_builtin_unreachable(Location *at) {
  shmbisect_report("reached-unreachable", at);
  __builtin_trap();
}

// NOLINTEND(bugprone-reserved-identifier)
