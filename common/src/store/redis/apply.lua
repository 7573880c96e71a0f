#!lua
-- Applies one batch. It decides every commit's outcome before its first write, and the line above has Redis refuse
-- it whole while memory is full.
--
-- KEYS[1]  the writer's last batch: its sequence number, a colon, and the answer
-- KEYS[2]  the trail
-- KEYS[3]  a key that never exists, so that a Cluster refuses the script whole while the slot is being moved
-- KEYS[4..]  what the plan refers to by index
-- ARGV[1]  the sequence number
-- ARGV[2]  how many milliseconds the writer is remembered
-- ARGV[3]  the channel for signals
-- ARGV[4]  the plan, as JSON: [steps, commands, entries, signals]
--   steps     [commit, kind, key, ...] in order; the kinds are the functions of `step`
--   commands  [name, key, first, width, commit...]: each commit listed owns `width` arguments, from ARGV[first] on
--   entries   [commit, argument, tag key...] for the trail
--   signals   each commit's lines
-- ARGV[5..]  payloads and other arguments, never looked into
--
-- Answers with the numbers of the steps that refused their commits, separated by spaces.
-- Fails with STALE for a batch before the writer's last, and with TORN if a write failed after others were made,
-- which takes a key or a permission changed from outside.

local call, KEYS, ARGV, unpack, tonumber = redis.call, KEYS, ARGV, unpack, tonumber

local function remember(answer)
  call('SET', KEYS[1], ARGV[1] .. ':' .. answer, 'PX', ARGV[2])
  return answer:sub(1, 4) == 'TORN' and redis.error_reply(answer) or answer
end

local last = call('GET', KEYS[1])
if last then
  local sequence, answer = last:match('^(%d+):(.*)$')
  -- Written again, because a barrier covers only its own connection's writes.
  if sequence == ARGV[1] then return remember(answer) end
  if tonumber(sequence) > tonumber(ARGV[1]) then return redis.error_reply('STALE batch') end
end

-- Lua's numbers are exact up to 2^53, so a decimal amount is added in three parts of 13 digits.
local BASE = 1e13

local function parts(text)
  local sign = 1
  if text:byte() == 45 then sign, text = -1, text:sub(2) end
  if #text <= 13 then return 0, 0, sign * text end
  return sign * (tonumber(text:sub(1, -27)) or 0), sign * text:sub(-26, -14), sign * text:sub(-13)
end

-- a + b, or nil if that is not above zero.
local function plus(a, b)
  local high, middle, low = parts(a)
  local high_b, middle_b, low_b = parts(b)
  low = low + low_b
  middle = middle + middle_b + math.floor(low / BASE)
  high = high + high_b + math.floor(middle / BASE)
  middle, low = middle % BASE, low % BASE
  if high > 0 then return ('%.0f%013.0f%013.0f'):format(high, middle, low) end
  if high == 0 and middle > 0 then return ('%.0f%013.0f'):format(middle, low) end
  if high == 0 and low > 0 then return ('%.0f'):format(low) end
end

-- The store as the commits so far would leave it, by key.
local stamps, lengths, moves, counters, counter_ttls = {}, {}, {}, {}, {}

-- A counter's text after an addition, and its sum. The text is `bucket:amount ` for each bucket above zero.
local function added(key, bucket, oldest, amount, wants_sum)
  counters[key] = counters[key] or call('GET', KEYS[key]) or ''
  local text, own, sum = '', '0', '0'
  for time, value in counters[key]:gmatch('(%d+):(%d+)') do
    if time == bucket then
      own = value
    elseif tonumber(time) >= oldest then
      text, sum = text .. time .. ':' .. value .. ' ', wants_sum and plus(sum, value)
    end
  end
  own = plus(own, amount)
  if not own then return text, sum end
  return text .. bucket .. ':' .. own .. ' ', wants_sum and plus(sum, own)
end

local function move(key, member, is_in)
  moves[key] = moves[key] or { count = 0, members = {} }
  moves[key].count, moves[key].members[member] = moves[key].count + 1, is_in
end

-- Each gives true to refuse its commit.
local step = {
  stamp = function(key, stamp)
    stamps[key] = stamps[key] or call('GETRANGE', KEYS[key], '0', '15')
    return stamps[key] ~= stamp
  end,
  shorter = function(key, limit)
    lengths[key] = lengths[key] or call('ZCARD', KEYS[key])
    local stored, moved = lengths[key], moves[key]
    if not moved or stored + moved.count < limit then return stored >= limit end
    local length = stored
    for member, is_in in pairs(moved.members) do
      local was_in = stored > 0 and call('ZSCORE', KEYS[key], member)
      length = length + (is_in and 1 or 0) - (was_in and 1 or 0)
    end
    return length >= limit
  end,
  cap = function(key, bucket, oldest, amount, minus_cap)
    local _, sum = added(key, bucket, oldest, amount, true)
    return plus(sum, minus_cap) ~= nil
  end,
  add = function(key, bucket, oldest, amount, ttl) counters[key], counter_ttls[key] = added(key, bucket, oldest, amount), ttl end,
  put = function(key, stamp) stamps[key] = stamp end,
  move = move,
  delete = function(key) stamps[key], lengths[key], moves[key], counters[key], counter_ttls[key] = '', 0, nil, '', nil end,
}

local steps, commands, entries, signals = unpack(cjson.decode(ARGV[4]))

-- Most guards are on records that do not exist, and one call can show that of them all.
local hoped, hoped_names = {}, {}
for number = 1, math.min(#steps, 4000) do
  local one = steps[number]
  if one[4] == '' and one[2] == 'stamp' then hoped[#hoped + 1], hoped_names[#hoped + 1] = one[3], KEYS[one[3]] end
end
if #hoped > 1 and call('EXISTS', unpack(hoped_names)) == 0 then
  for index = 1, #hoped do stamps[hoped[index]] = '' end
end

local refused, refusals = {}, {}
for number = 1, #steps do
  local one = steps[number]
  if not refused[one[1]] and step[one[2]](unpack(one, 3)) then
    refused[one[1]], refusals[#refusals + 1] = true, number
  end
end

local function run(command)
  local name, key, first, width = command[1], KEYS[command[2]], command[3], command[4]
  if #refusals == 0 then return call(name, key, unpack(ARGV, first, first + width * (#command - 4) - 1)) end
  local kept
  for owner = 5, #command do
    if not refused[command[owner]] then
      kept = kept or {}
      for argument = first, first + width - 1 do kept[#kept + 1] = ARGV[argument] end
    end
    first = first + width
  end
  if kept then call(name, key, unpack(kept)) end
end

local function write()
  for index = 1, #commands do run(commands[index]) end
  for key, ttl in pairs(counter_ttls) do
    if ttl == '0' then call('SET', KEYS[key], counters[key]) else call('SET', KEYS[key], counters[key], 'PX', ttl) end
  end
  for index = 1, #entries do
    local entry = entries[index]
    if not refused[entry[1]] then
      local id = struct.pack('>I8I8', call('XADD', KEYS[2], '*', 'e', ARGV[entry[2]]):match('(%d+)-(%d+)'))
      for tag = 3, #entry do call('ZADD', KEYS[entry[tag]], '0', id) end
    end
  end
  for commit in pairs(refused) do signals[commit] = '' end
  local lines = table.concat(signals)
  if lines ~= '' then redis.pcall('PUBLISH', ARGV[3], lines) end
end

-- First, so that no write is ever made twice.
local answer = remember(table.concat(refusals, ' '))
local is_whole, failure = pcall(write)
return is_whole and answer or remember('TORN ' .. (type(failure) == 'table' and failure.err or failure))
