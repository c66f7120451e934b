/* Invalid asm: it writes through a pointer, and does not say that it touches memory. */
__attribute__((noinline)) int bump(int *count) {
  int unused;
  *count = 1;
  __asm__("incl (%1)" : "=r"(unused) : "r"(count) : "cc");
  return *count;
}

int main(void) {
  int count;
  return bump(&count) != 2;
}
