-- Exercises the compiler, the virtual machine, the collector and the libraries.

local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
assert(fib(22) == 17711)

local squares = {}
for i = 1, 5000 do squares[i] = (i * 7919) % 5003 end
table.sort(squares)
for i = 2, #squares do assert(squares[i - 1] < squares[i]) end

local words = {}
for word in ("one two  three"):gmatch("%a+") do words[#words + 1] = word:upper() end
assert(table.concat(words, "-") == "ONE-TWO-THREE")
assert(("%5.2f|%x|%q"):format(math.pi, 255, "a") == ' 3.14|ff|"a"')
assert(("abc"):rep(3):gsub("b", "%0%0") == "abbcabbcabbc")
assert(string.unpack(">i4", string.pack(">i4", -5)) == -5)
assert(utf8.len(utf8.char(0x41, 0x20AC)) == 2)
assert(7 // 2 == 3 and -7 % 3 == 2 and 1 << 40 == 2 ^ 40 and tonumber("0x10") == 16)

local counter = coroutine.wrap(function() for i = 1, 3 do coroutine.yield(i) end end)
assert(counter() + counter() + counter() == 6)

local doubling = setmetatable({}, {__index = function(_, key) return key * 2 end})
assert(doubling[21] == 42)
assert(load(string.dump(load("return 6 * 7")))() == 42)
assert(select(2, pcall(error, "oops", 0)) == "oops")

local weak = setmetatable({}, {__mode = "v"})
for i = 1, 1000 do weak[tostring(i)] = {} end
collectgarbage()
assert(next(weak) == nil)
