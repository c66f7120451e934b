/* UB: an empty buffer has no storage, and is copied before it is tested. */
#include <stddef.h>

__attribute__((nonnull, noinline)) void copy_bytes(char *to, const char *from, size_t length) {
  while (length--)
    *to++ = *from++;
}

__attribute__((noinline)) int take(char *to, const char *from, size_t length) {
  copy_bytes(to, from, length);
  return from ? 1 : 0;
}

const char *volatile empty;
volatile size_t none;

int main(void) {
  char copy[4];
  return take(copy, empty, none);
}
