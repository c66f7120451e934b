// Preloaded with AddressSanitizer's runtime, which reaches every process of the
// build and the test. A program with its own malloc, as rustc has, deadlocks
// while that runtime starts. Unless it has checked code, such a program is run
// again without the runtime, and still passes that on to its children.
//
// This runs before any other library is initialised, so it calls nothing that
// the runtime intercepts.

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// The runtime's path, and as many colons, which the loader passes over.
#ifndef WITH
#define WITH "runtime.so"
#define WITHOUT "::::::::::"
#endif

static int begins(const char *text, const char *start) {
  while (*start && *text == *start)
    text++, start++;
  return !*start;
}

// Overwrites `from` in `list`, to which a launcher may have added its own.
static int swap(char *list, const char *from, const char *to) {
  while (*list && !begins(list, from))
    list++;
  if (!*list)
    return 0;
  while (*to)
    *list++ = *to++;
  return 1;
}

// A program that only takes malloc's address has an undefined symbol there.
static int has_own_malloc(void) {
  Dl_info info;
  const ElfW(Sym) *symbol = NULL;
  struct link_map *object = NULL;
  return dladdr1((void *)malloc, &info, (void **)&symbol, RTLD_DL_SYMENT) &&
         symbol && symbol->st_shndx != SHN_UNDEF &&
         dladdr1((void *)malloc, &info, (void **)&object, RTLD_DL_LINKMAP) &&
         !object->l_prev;
}

// Whether a loaded object besides the runtime names its first function.
static int has_checked_code(void) {
  int objects = 0;
  for (struct link_map *object = _r_debug.r_map; object;
       object = object->l_next) {
    ElfW(Addr) names = 0, size = 0;
    for (ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag; entry++) {
      if (entry->d_tag == DT_STRTAB)
        names = entry->d_un.d_ptr;
      if (entry->d_tag == DT_STRSZ)
        size = entry->d_un.d_val;
    }
    // The loader does not relocate a dynamic section that is read-only.
    names += names < object->l_addr ? object->l_addr : 0;
    ElfW(Addr) at = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    while (at < size && !begins((const char *)(names + at), "__asan_init"))
      at++;
    objects += at < size;
  }
  return objects > 1;
}

// glibc gives a constructor the arguments of main.
__attribute__((constructor)) static void start(int count, char **arguments,
                                               char **variables) {
  (void)count;
  for (char **variable = variables; *variable; variable++) {
    if (begins(*variable, "LD_PRELOAD=") && !swap(*variable, WITHOUT, WITH) &&
        has_own_malloc() && !has_checked_code() &&
        swap(*variable, WITH, WITHOUT)) {
      syscall(SYS_execve, "/proc/self/exe", arguments, variables);
      swap(*variable, WITHOUT, WITH);
    }
  }
}
