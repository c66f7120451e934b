CFLAGS = -O2 -Wall -Wextra -Werror $(shell shmbisect config --cflags)
LDLIBS = $(shell shmbisect config --libs)

toy: toy.c
