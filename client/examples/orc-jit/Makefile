# In this folder:
#
#     make && shmbisect run --build true --test './jit *.ll'

LLVM_CONFIG = llvm-config-22

CXXFLAGS = -std=c++17 -fno-rtti -Wall -Wextra -Werror \
	-isystem $(shell $(LLVM_CONFIG) --includedir) $(shell shmbisect config --cflags)
LDLIBS = $(shell $(LLVM_CONFIG) --ldflags --libs) $(shell shmbisect config --libs --shared)

all: jit main.ll queue.ll stack.ll

jit: jit.cpp
	clang++-22 $(CXXFLAGS) $< $(LDLIBS) -o $@

# IR as the front end leaves it, ready for the JIT to optimise.
%.ll: %.c
	clang-22 -O2 -Xclang -disable-llvm-passes -emit-llvm -S $< -o $@
