CFLAGS = -O2 -DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION

app: main.o sqlite3.o
	$(CC) -o $@ $^ -lm

clean:
	$(RM) app *.o
