// A program for the JIT, in three modules that each have a function `drain`.
// LLVM 22 miscompiles the one in queue.c.

int serve_queue(void);
int serve_stack(void);

static int drain(int a, int b) { return a + b; }

int main(void) { return drain(serve_queue(), serve_stack()) != 5; }
