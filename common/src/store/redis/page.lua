#!lua flags=no-writes
-- Reads a queue from a cursor, however many members share the cursor's due time.
--
-- KEYS[1]  the queue
-- ARGV     the cursor's due time and member, the latest due time to give, the most members to give, 1 for reverse
--
-- Answers as ZRANGE WITHSCORES does.

local queue, due, cursor, reverse = KEYS[1], ARGV[1], ARGV[2], ARGV[5] == '1'

-- Whether a member that is due with the cursor lies on its lower side. Lua's own `<` would follow the server's locale.
local function is_below(member)
  if member == cursor then return not reverse end
  local at = 1
  while member:byte(at) == cursor:byte(at) do at = at + 1 end
  return (member:byte(at) or -1) < (cursor:byte(at) or -1)
end

local below, high = redis.call('ZCOUNT', queue, '-inf', '(' .. due), redis.call('ZCOUNT', queue, '-inf', due)
while below < high do
  local middle = math.floor((below + high) / 2)
  if is_below(redis.call('ZRANGE', queue, middle, middle)[1]) then below = middle + 1 else high = middle end
end

local due_count, limit = redis.call('ZCOUNT', queue, '-inf', ARGV[3]), tonumber(ARGV[4])
local first, count = below, math.min(due_count - below, limit)
if reverse then
  local given = math.min(below, due_count)
  first, count = redis.call('ZCARD', queue) - given, math.min(given, limit)
end
if count <= 0 then return {} end
redis.setresp(3)
if reverse then return redis.call('ZRANGE', queue, first, first + count - 1, 'REV', 'WITHSCORES') end
return redis.call('ZRANGE', queue, first, first + count - 1, 'WITHSCORES')
