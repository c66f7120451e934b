static int drain(int depth) { return depth ? 1 + drain(depth - 1) : 0; }

int serve_stack(void) { return drain(3); }
