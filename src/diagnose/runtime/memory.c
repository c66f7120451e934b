// The calls that MemorySanitizer's kernel mode makes. Its stock runtime needs a
// whole program to be instrumented, and misreports when one file is. Here only
// stack variables begin uninitialised, and any write clears that.

// The bits of a byte that are uninitialised.
typedef unsigned char Note;

#include "shadow.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer chooses the names.

typedef struct {
  void *shadow, *origin;
} Metadata;

// The layout that the instrumentation expects.
static _Thread_local struct {
  unsigned long long parameters[100], result[100], others[300], size;
  unsigned origins[202];
} shmbisect_context;

// Origins are not tracked, and a long access is not checked.
static _Thread_local unsigned long long shmbisect_ignored[2][LONGEST_ACCESS];

// A store is announced before it is made, so its value is taken at the next
// call.
static _Thread_local const void *shmbisect_store;
static _Thread_local Size shmbisect_store_size;

static void shmbisect_settle(void) {
  if (shmbisect_store_size)
    shmbisect_remember(shmbisect_store, shmbisect_store_size);
  shmbisect_store_size = 0;
}

// A write that was not seen leaves one byte in 256 as it was. So a change to
// any byte of an aligned word counts as a write to all of them.
static Note *shmbisect_read_words(const unsigned char *bytes, Size size) {
  enum { WORD = 4 };
  Size before = (Address)bytes % WORD;
  const unsigned char *first = bytes - before;
  Size index = shmbisect_index(first, before + size);
  for (Size word = 0; word < before + size; word += WORD)
    for (Size i = word; i < word + WORD; i++)
      if (shmbisect_notes[index + i] && shmbisect_values[index + i] != first[i])
        __builtin_memset(&shmbisect_notes[index + word], 0, WORD);
  return &shmbisect_notes[index + before];
}

ENTRY void *__msan_get_context_state(void) {
  // A caller that is not instrumented has left those of an earlier call.
  __builtin_memset(shmbisect_context.parameters, 0,
                   sizeof shmbisect_context.parameters);
  return &shmbisect_context;
}

ENTRY Metadata __msan_metadata_ptr_for_load_n(void *start, Size size) {
  shmbisect_settle();
  if (size > LONGEST_ACCESS)
    return (Metadata){shmbisect_ignored[1], shmbisect_ignored[0]};
  return (Metadata){shmbisect_read_words(start, size), shmbisect_ignored[0]};
}

ENTRY Metadata __msan_metadata_ptr_for_store_n(void *start, Size size) {
  shmbisect_settle();
  if (size > LONGEST_ACCESS)
    return (Metadata){shmbisect_ignored[0], shmbisect_ignored[0]};
  shmbisect_store = start;
  shmbisect_store_size = size;
  return (Metadata){&shmbisect_notes[shmbisect_index(start, size)],
                    shmbisect_ignored[0]};
}

#define SIZED(size)                                                            \
  ENTRY Metadata __msan_metadata_ptr_for_load_##size(void *start) {            \
    return __msan_metadata_ptr_for_load_n(start, size);                        \
  }                                                                            \
  ENTRY Metadata __msan_metadata_ptr_for_store_##size(void *start) {           \
    return __msan_metadata_ptr_for_store_n(start, size);                       \
  }
SIZED(1)
SIZED(2)
SIZED(4)
SIZED(8)

// Gives bytes the notes of those at `source`, or else `note`.
static void shmbisect_mark(unsigned char *start, Size size,
                           const unsigned char *source, Note note) {
  shmbisect_settle();
  for (Size done = 0; done < size; done += PAGE) {
    Size part = size - done < PAGE ? size - done : PAGE;
    Note *from = source ? shmbisect_read_words(source + done, part) : 0;
    Size to = shmbisect_index(start + done, part);
    if (from)
      __builtin_memmove(&shmbisect_notes[to], from, part);
    else
      __builtin_memset(&shmbisect_notes[to], note, part);
    __builtin_memcpy(&shmbisect_values[to], (source ? source : start) + done,
                     part);
  }
}

// The pattern makes it unlikely that an unseen write leaves a byte as it was.
ENTRY void __msan_poison_alloca(void *start, Size size, const char *name) {
  shmbisect_settle();
  // Notes that a dead frame left beside the variable would count as a write.
  shmbisect_read_words(start, 1);
  shmbisect_read_words((unsigned char *)start + size, 1);
  __builtin_memset(start, 0xA7, size);
  shmbisect_mark(start, size, 0, 0xFF);
}

ENTRY void __msan_unpoison_alloca(void *start, Size size) {
  shmbisect_mark(start, size, 0, 0);
}

ENTRY void __msan_instrument_asm_store(void *start, Size size) {
  shmbisect_mark(start, size, 0, 0);
}

ENTRY void *__msan_memset(void *start, int value, Size size) {
  shmbisect_mark(start, size, 0, 0);
  return __builtin_memset(start, value, size);
}

ENTRY void *__msan_memmove(void *start, const void *source, Size size) {
  shmbisect_mark(start, size, source, 0);
  return __builtin_memmove(start, source, size);
}

ENTRY void *__msan_memcpy(void *start, const void *source, Size size) {
  return __msan_memmove(start, source, size);
}

ENTRY unsigned __msan_chain_origin(unsigned origin) { return origin; }

ENTRY void __msan_set_origin(void *start, Size size, unsigned origin) {}

// The argument has been replaced by the number of the call's site.
ENTRY void __msan_warning(unsigned site) {
  shmbisect_log_once("uses", site, 0);
}

// NOLINTEND(bugprone-reserved-identifier)
