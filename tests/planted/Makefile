# make -f tests/planted/Makefile DIR/planted-VERSION.so
SOURCE := $(dir $(lastword $(MAKEFILE_LIST)))planted.cpp
version = $(lastword $(subst -, ,$(basename $@)))

%.so: $(SOURCE)
	clang++-$(version) -std=c++17 -shared -fPIC -fno-rtti -Wall -Wextra -Werror \
	  -isystem "$$(llvm-config-$(version) --includedir)" $< -o $@
