# make -f tests/planted/Makefile DIR/planted-VERSION.so
SOURCE := $(dir $(lastword $(MAKEFILE_LIST)))planted.cpp
version = $(lastword $(subst -, ,$(basename $@)))
# ./dev unpacks the headers of rustc's LLVM if the system has no package of them.
prefix = $(or $(wildcard /usr/lib/llvm-$(version)),$(SHMBISECT_LLVM_PREFIX))

%.so: $(SOURCE)
	clang++-22 -std=c++17 -shared -fPIC -fno-rtti -Wall -Wextra -Werror \
	  -isystem "$(prefix)/include" $< -o $@

# DIR/planted_gcc-VERSION.so is for GCC.
planted_gcc = $(SOURCE:planted.cpp=planted_gcc.cpp)
$(filter %planted_gcc-11.so %planted_gcc-12.so,$(MAKECMDGOALS)): $(planted_gcc)
	g++ -shared -fPIC -fno-rtti -Wall -Wextra -Werror \
	  -isystem "$$(gcc-$(version) -print-file-name=plugin)/include" $< -o $@
