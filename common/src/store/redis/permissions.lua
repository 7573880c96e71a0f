#!lua flags=no-writes
-- Names the commands that this user may not run. A script that met one halfway could not take its writes back.
--
-- ARGV[1]  a JSON array of commands, each an array of words

local denied = {}
for _, words in ipairs(cjson.decode(ARGV[1])) do
  local is_known, is_allowed = pcall(redis.acl_check_cmd, unpack(words))
  if not (is_known and is_allowed) then denied[#denied + 1] = words[1] end
end
return denied
