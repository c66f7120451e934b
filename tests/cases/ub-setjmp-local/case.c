/* UB: a variable changes between setjmp and longjmp, and is not volatile. */
#include <setjmp.h>

static jmp_buf on_error;

__attribute__((noinline)) void fail(void) { longjmp(on_error, 1); }

__attribute__((noinline)) int stage_that_fails(void) {
  int stage = 1;
  if (setjmp(on_error))
    return stage;
  stage = 2;
  fail();
  return 0;
}

int main(void) { return stage_that_fails() != 2; }
