-- One part for each area of the interpreter. No table is keyed by an object, because its order
-- would depend on addresses.

local function report(name, text)
  print(("%-10s %08x %s"):format(name, digest(text), text:sub(1, 56)))
end

local function errors()
  local function descend(depth)
    if depth == 0 then error({ code = 42 }) end
    return descend(depth - 1) + 1
  end
  local closed = 0
  local closer = { __close = function() closed = closed + 1 end }
  for depth = 1, 60 do
    local ok, problem = pcall(function()
      local guard <close> = setmetatable({}, closer)
      descend(depth)
    end)
    assert(not ok and problem.code == 42 and closed == depth)
  end
  local _, arithmetic = pcall(function() return 1 // 0 end)
  local _, handled = xpcall(function() return #nil end, string.upper)
  local _, syntax = load("return 1 +")
  -- This error leaves through the C frames of table.sort.
  local _, nested = pcall(table.sort, { 3, 2, 1 }, function() error("from sort", 0) end)
  assert(nested == "from sort")
  return table.concat({ arithmetic, handled, syntax }, "; ")
end

local function floats()
  local steps, area = 400, 0.0
  for step = 1, steps do
    local x = (step - 0.5) / steps
    area = area + 4 / (1 + x * x) / steps
  end
  assert(math.abs(area - math.pi) < 1e-6)
  local results = { tostring(area) }
  for step = 1, 20 do
    local x = step / 7
    assert(math.abs(math.sin(x) ^ 2 + math.cos(x) ^ 2 - 1) < 1e-12)
    assert(math.abs(math.log(math.exp(x)) - x) < 1e-12)
    assert(math.abs(tonumber(("%.14g"):format(x)) - x) < 1e-12)
    results[#results + 1] = ("%.3f %e %g"):format(math.sqrt(x), x ^ 9.5, x % 0.3)
  end
  assert(("%5.2f"):format(2.5) == " 2.50" and 7 // 2.0 == 3.0 and 2 ^ 53 == 1 << 53)
  return table.concat(results, " ")
end

local function strings()
  local syllables, words = { "mem", "lo", "om", "we", "ave", "cell", "bit" }, {}
  for index = 1, 600 do
    words[index] = syllables[math.random(#syllables)] .. syllables[math.random(#syllables)]
  end
  local text, counts = table.concat(words, " "), {}
  for word in text:gmatch("%a+") do counts[word] = (counts[word] or 0) + 1 end
  local mirrored, replaced = text:gsub("%a+", string.reverse)
  assert(replaced == #words and mirrored:gsub("%a+", string.reverse) == text)
  assert(select(2, string.unpack("<i3s2", string.pack("<i3s2", -5, text))) == text)
  assert(utf8.len(utf8.char(0x48, 0xe9, 0x20ac, 0x1f9f5)) == 4)
  local lines = {}
  for word, count in pairs(counts) do lines[#lines + 1] = ("%s=%d"):format(word:upper(), count) end
  table.sort(lines)
  return table.concat(lines, ",")
end

local function tables()
  local composite, primes = {}, {}
  for number = 2, 5000 do
    if not composite[number] then
      primes[#primes + 1] = number
      for multiple = number * number, 5000, number do composite[multiple] = true end
    end
  end
  assert(#primes == 669)
  local shuffled = table.move(primes, 1, #primes, 1, {})
  for index = #shuffled, 2, -1 do
    local other = math.random(index)
    shuffled[index], shuffled[other] = shuffled[other], shuffled[index]
  end
  local text = table.concat(shuffled, " ")
  table.sort(shuffled, function(left, right) return left > right end)
  for _, prime in ipairs(primes) do assert(table.remove(shuffled) == prime) end
  return text
end

local function closures()
  local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end
  local function compose(first, ...)
    if not ... then return first end
    local rest = compose(...)
    return function(value) return rest(first(value)) end
  end
  local calls, stages = 0, {}
  for index = 1, 50 do
    stages[index] = function(value)
      calls = calls + 1
      return (value * 6364136223846793005 + index) ~ (value >> 29)
    end
  end
  local pipeline, value = compose(table.unpack(stages)), fibonacci(18)
  assert(value == 2584)
  for _ = 1, 40 do value = pipeline(value) end
  assert(calls == 2000)
  assert(load(string.dump(function(x) return x * 3 end))(14) == 42)
  return ("%x"):format(value)
end

local function coroutines()
  local function permute(items, count)
    if count <= 1 then return coroutine.yield(table.concat(items)) end
    for index = 1, count do
      items[count], items[index] = items[index], items[count]
      permute(items, count - 1)
      items[count], items[index] = items[index], items[count]
    end
  end
  local orders = {}
  for order in coroutine.wrap(function() permute({ "a", "b", "c", "d", "e", "f" }, 6) end) do
    orders[#orders + 1] = order
  end
  assert(#orders == 720)
  local failing = coroutine.create(function() pcall(coroutine.yield, 1); error("late", 0) end)
  assert(select(2, coroutine.resume(failing)) == 1)
  assert(select(2, coroutine.resume(failing)) == "late" and coroutine.status(failing) == "dead")
  return table.concat(orders, " ")
end

local function garbage()
  local function grow(depth) return depth == 0 and {} or { grow(depth - 1), grow(depth - 1) } end
  local function size(tree) return tree[1] and 1 + size(tree[1]) + size(tree[2]) or 1 end
  local nodes, finalised, weak = 0, 0, setmetatable({}, { __mode = "v" })
  local finaliser = { __gc = function() finalised = finalised + 1 end }
  local function litter()
    for index = 1, 16 do
      weak[index] = setmetatable(grow(6), finaliser)
      nodes = nodes + size(weak[index])
    end
  end
  for _, mode in ipairs({ "generational", "incremental" }) do
    collectgarbage(mode)
    litter()
    collectgarbage()
    assert(next(weak) == nil)
  end
  assert(nodes == 32 * 127 and finalised == 32)
  return ("%d nodes, %d finalised"):format(nodes, finalised)
end

math.randomseed(1)
report("errors", errors())
report("floats", floats())
report("strings", strings())
report("tables", tables())
report("closures", closures())
report("coroutines", coroutines())
report("garbage", garbage())
