CFLAGS = -O2 -g
OBJECTS = $(patsubst %.c,%.o,$(wildcard *.c))

app: $(OBJECTS)
	$(CC) $(OBJECTS) -o $@

.PHONY: clean
clean:
	rm -f app $(OBJECTS)
