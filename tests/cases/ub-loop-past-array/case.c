/* UB: a search runs one entry past its table. */
static int reserved[4] = {21, 22, 23, 25};

__attribute__((noinline)) int is_reserved(int port) {
  for (int i = 0; i <= 4; i++)
    if (reserved[i] == port)
      return 1;
  return 0;
}

volatile int port = 8080;

int main(void) { return is_reserved(port + 1); }
