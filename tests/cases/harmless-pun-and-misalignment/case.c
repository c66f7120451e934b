/* The bug of loop-vectorize-wrapping-index, beside a type pun and a misaligned load. */
#include <stddef.h>
#include <stdint.h>

enum { LENGTH = 48 };

static const uint8_t pattern[4] = {11, 22, 33, 44};
_Alignas(8) uint8_t buffer[LENGTH];
volatile uint32_t digest;
float scale;
volatile size_t buffer_length = LENGTH;

__attribute__((noinline)) void add_pattern(uint8_t *bytes, size_t length) {
  scale = 1.5f;
  digest = *(uint32_t *)&scale ^ *(uint32_t *)(bytes + 1);
  for (uint32_t position = 0; position < length; position++)
    bytes[position] += pattern[position % 4];
}

int main(void) {
  add_pattern(buffer, buffer_length);
  for (volatile int i = 0; i < LENGTH; i++)
    if (buffer[i] != 11 * (i % 4 + 1))
      return 1;
  return 0;
}
