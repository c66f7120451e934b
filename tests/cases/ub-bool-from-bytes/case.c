/* UB: a flag is read from a byte that holds 255. */
#include <stdbool.h>
#include <string.h>

struct Options { bool verbose; };

__attribute__((noinline)) int level(const struct Options *options) {
  return options->verbose ? 1 : 0;
}

volatile int byte = 255;

int main(void) {
  struct Options options;
  memset(&options, byte, sizeof options);
  return level(&options) != 1;
}
