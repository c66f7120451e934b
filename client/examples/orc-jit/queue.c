enum { END = 99 };

int paused;
int served;

static void drain(unsigned char front, unsigned char next) {
  if (front != END && !paused) {
    drain(next, END);
    served++;
  }
}

int serve_queue(void) {
  drain(5, 5);
  return served;
}
