-- Makes the caller the shard's owner, unless a later release wrote the state.
-- KEYS: the head. ARGV: the caller's format.
if tonumber(redis.call('HGET', KEYS[1], 'format') or 0) <= tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'format', ARGV[1])
  redis.call('HINCRBY', KEYS[1], 'epoch', 1)
end
return redis.call('HMGET', KEYS[1], 'format', 'epoch', 'batch', 'checkpoint')
