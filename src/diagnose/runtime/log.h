// What the runtimes of the checks share.
//
// A runtime is compiled to assembly for the job's target, and becomes part of
// the one object that is checked. So it needs no change to a link, and works in
// a static program, under an emulator, and in a library that another loads. It
// includes no header, since it gets none of the job's paths. Its symbols share
// a file with the user's, and so have a prefix.

#pragma once

// The file that findings are appended to.
#ifndef LOG
#define LOG "/dev/stderr"
#endif

// Several objects of one program may each have a copy.
#define ENTRY __attribute__((weak, visibility("hidden")))

typedef __UINTPTR_TYPE__ Address;
typedef __SIZE_TYPE__ Size;

int open(const char *, int, ...);
int close(int);
int dprintf(int, const char *, ...);
int *__errno_location(void); // NOLINT(bugprone-reserved-identifier)

static void shmbisect_log(const char *kind, unsigned first, unsigned second,
                          const char *file) {
  enum { WRITE_ONLY = 01, APPEND = 02000 };
  int saved = *__errno_location();
  int log = open(LOG, WRITE_ONLY | APPEND);
  if (log >= 0) {
    dprintf(log, "%s %u %u %s\n", kind, first, second, file);
    close(log);
  }
  *__errno_location() = saved;
}

// A silent log proves nothing unless it can be written.
__attribute__((constructor)) static void shmbisect_loaded(void) {
  shmbisect_log("loaded", 0, 0, "");
}

// Logs a pair of numbers, unless it did so lately.
static inline void shmbisect_log_once(const char *kind, unsigned first,
                                      unsigned second) {
  enum { SLOTS = 1 << 18 };
  static unsigned long long seen[SLOTS];
  unsigned long long key = (first + 1ULL) << 32 | second;
  unsigned long long *slot = &seen[(key * 0x9E3779B97F4A7C15ULL >> 40) % SLOTS];
  if (*slot != key) {
    *slot = key;
    shmbisect_log(kind, first, second, "");
  }
}
