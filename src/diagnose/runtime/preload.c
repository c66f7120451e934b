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

// The variable with the runtime, and without it.
#ifndef WITH
#define WITH "LD_PRELOAD=runtime.so preload.so"
#define WITHOUT "LD_PRELOAD=preload.so"
#endif

static int equal(const char *a, const char *b) {
  while (*a && *a == *b)
    a++, b++;
  return *a == *b;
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
    while (at < size && !equal((const char *)(names + at), "__asan_init"))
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
    if (equal(*variable, WITHOUT)) {
      *variable = WITH;
    } else if (equal(*variable, WITH) && has_own_malloc() &&
               !has_checked_code()) {
      *variable = WITHOUT;
      syscall(SYS_execve, "/proc/self/exe", arguments, variables);
      *variable = WITH;
    }
  }
}
