/* UB: a length is checked by seeing whether a pointer wraps round. */
#include <stddef.h>

__attribute__((noinline)) int is_too_long(const char *start, size_t length) {
  return start + length < start;
}

char buffer[16];
volatile size_t length = -8;

int main(void) { return !is_too_long(buffer + 12, length); }
