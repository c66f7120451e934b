#include <string.h>

static const char digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* Encodes whole groups of three bytes. */
void encode(const unsigned char *in, size_t groups, char *out) {
  for (; groups > 0; groups--, in += 3) {
    unsigned bits = in[0] << 16 | in[1] << 8 | in[2];
    for (int shift = 18; shift >= 0; shift -= 6)
      *out++ = digits[bits >> shift & 63];
  }
  *out = '\0';
}

int check_base64(void) {
  char text[9];
  encode((const unsigned char *)"bisect", 2, text);
  return strcmp(text, "YmlzZWN0");
}
