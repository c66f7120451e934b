/* The bug of x86-multiply-high-shift, beside a shift by too much and a read past a string. */
#include <stdint.h>

typedef int16_t Narrow __attribute__((vector_size(8 * sizeof(int16_t))));
typedef int64_t Wide __attribute__((vector_size(8 * sizeof(int64_t))));

volatile int16_t level = -16384;

__attribute__((noinline)) Narrow apply_gain(Narrow samples) {
  const Wide gains = {64, 192, 320, 640, 704, 832, 960, 1088};
  Wide product = __builtin_convertvector(samples, Wide) * gains;
  return __builtin_convertvector(product >> 20, Narrow);
}

volatile int bits = 40, sink;
char name[5] = "gain";
char *volatile text = name;

int main(void) {
  sink = (1 << bits) + text[6];
  Narrow samples = {0};
  samples += level;
  return apply_gain(samples)[3] == -10 ? 0 : 1;
}
