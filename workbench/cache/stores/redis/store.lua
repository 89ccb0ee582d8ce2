-- All operations of the Redis store. Each one is atomic.
-- KEYS[1] is the prefix of all keys. Its hash tag keeps them in one cluster slot.
-- ARGV[1] names the operation, ARGV[2] holds its arguments as JSON, and the rest are vectors.
--
--   meta           the format, the server's run id, and the counters `id`, `revision` (of invalidations) and `epoch`
--                  (which changes whenever a hit might); also the small sets that `members` reads
--   e:ID           an entry: data (JSON), what it is indexed by, and v:SPACE for each vector
--   wordings       scope and question digest -> ID
--   accepted       scope and question digest -> "settings ID similarity"; a:ID lists these for each entry
--   all, expiry, weight, m:MARK, p:PARTITION     sorted sets of ids;   rated: ID -> confidence
--   discarded      the ids of entries that are no longer served, and wait to be deleted
--   invalidated    the hash of a mark -> the revision of its last invalidation
--   vs:PARTITION:SPACE     the vector set, which holds the partition's ids up to newest[PARTITION:SPACE]
--   templates      how many entries share each template;   shared:SPACE: template -> vector
--   history        lookups as JSON: question, user, tenant;   questions: those of format 1, which have no user
--
-- Redis may evict any key, and may restart with older data. Neither may bring an invalidated answer back:
--   * An entry is served only while it is in every index through which an invalidation would find it.
--   * What prevents a hit is kept in `meta`. If `meta` is lost, all entries are discarded.
--   * If another server process holds the data, all entries are discarded, unless it replayed our append-only file.
local prefix = KEYS[1]
local args = cjson.decode(ARGV[2])
local call = redis.call
local meta = prefix .. 'meta'
local FORMAT = 2
local INVALIDATIONS_KEPT = 100000
local UNINDEXED_LIMIT = 16
local SWEEP_SIZE = 500
local PAGE_SIZE = 256
local changed = 0
local operations = {}

local function integer(number) return string.format('%d', number) end
local function increment(field) return integer(call('HINCRBY', meta, field, 1)) end

local function note_change()
  changed = 1
  increment('epoch')
end

local function info(section, field)
  return string.match(call('INFO', section), field .. ':(%w+)')
end

local function discard_entries()
  call('ZUNIONSTORE', prefix .. 'discarded', 2, prefix .. 'discarded', prefix .. 'all')
  for _, name in ipairs({ 'all', 'expiry', 'weight', 'rated', 'history', 'questions' }) do
    call('UNLINK', prefix .. name)
  end
end

-- Check the stored format, and whether the data may be older than what was acknowledged.
local function check_continuity()
  local format, server, durable = unpack(call('HMGET', meta, 'format', 'server', 'durable'))
  if format and tonumber(format) > FORMAT then
    return redis.error_reply('it has format ' .. format .. ', from a newer release: upgrade to open it')
  end
  local run_id = info('server', 'run_id')
  if server == run_id then return end
  local append_only = info('persistence', 'aof_enabled')
  local was_replica = string.find(info('replication', 'master_replid2'), '[^0]')
  local complete = format == '1' or (durable == '1' and append_only == '1' and not was_replica)
  if not complete then discard_entries() end
  -- The counters start again from the clock, so that none repeats a value that was lost.
  local time = call('TIME')
  for _, counter in ipairs({ 'id', 'epoch', 'revision' }) do
    local next_value = (tonumber(call('HGET', meta, counter)) or 0) + 1
    call('HSET', meta, counter, integer(math.max(next_value, time[1] * 1000000 + time[2])))
  end
  call('HSET', meta, 'format', FORMAT, 'server', run_id, 'durable', append_only, 'forgotten', increment('revision'))
end

-- Read a small set from `meta`. Format 1 kept it under a key of its own, from where it is moved.
local function members(name)
  local stored = call('HGET', meta, name)
  if stored then return cjson.decode(stored) end
  local moved = call('SMEMBERS', prefix .. name)
  if #moved > 0 then
    call('HSET', meta, name, cjson.encode(moved))
    call('DEL', prefix .. name)
  end
  return moved
end

-- Add a member to such a set, or remove it. Return whether it was there.
local function set_member(name, member, present)
  local kept = {}
  local before = members(name)
  for _, other in ipairs(before) do
    if other ~= member then table.insert(kept, other) end
  end
  local was_present = #kept < #before
  if present then table.insert(kept, member) end
  if #kept > 0 then call('HSET', meta, name, cjson.encode(kept)) else call('HDEL', meta, name) end
  return was_present
end

local function delete_entry(id)
  local key = prefix .. 'e:' .. id
  local wording, part, template, marks = unpack(call('HMGET', key, 'wording', 'part', 'template', 'marks'))
  for _, name in ipairs({ 'all', 'expiry', 'weight', 'discarded' }) do call('ZREM', prefix .. name, id) end
  call('HDEL', prefix .. 'rated', id)
  if not wording then return false end
  if call('HGET', prefix .. 'wordings', wording) == id then call('HDEL', prefix .. 'wordings', wording) end
  for _, accepted in ipairs(call('SMEMBERS', prefix .. 'a:' .. id)) do call('HDEL', prefix .. 'accepted', accepted) end
  for _, mark in ipairs(cjson.decode(marks)) do call('ZREM', prefix .. 'm:' .. mark, id) end
  call('ZREM', prefix .. 'p:' .. part, id)
  local last_of_template = template ~= '' and call('HINCRBY', prefix .. 'templates', template, -1) <= 0
  if last_of_template then call('HDEL', prefix .. 'templates', template) end
  for _, space in ipairs(call('SMEMBERS', prefix .. 'spaces')) do
    local set = part .. ':' .. space
    if call('EXISTS', prefix .. 'vs:' .. set) == 1 then call('VREM', prefix .. 'vs:' .. set, id) end
    if call('EXISTS', prefix .. 'p:' .. part) == 0 then call('HDEL', prefix .. 'newest', set) end
    if last_of_template then call('HDEL', prefix .. 'shared:' .. space, template) end
  end
  call('DEL', key, prefix .. 'a:' .. id)
  return true
end

local function delete_discarded(count)
  local ids = call('ZRANGE', prefix .. 'discarded', 0, count - 1)
  for _, id in ipairs(ids) do delete_entry(id) end
  return #ids
end

-- Delete some expired and discarded entries. Return whether more expired ones may be left.
local function sweep()
  delete_discarded(SWEEP_SIZE / 10)
  local expired = call('ZRANGE', prefix .. 'expiry', '-inf', args.horizon, 'BYSCORE', 'LIMIT', 0, SWEEP_SIZE)
  for _, id in ipairs(expired) do delete_entry(id) end
  return #expired == SWEEP_SIZE
end

local function write_vector(id, template, space, vector)
  call('SADD', prefix .. 'spaces', space)
  if template == '' then
    call('HSET', prefix .. 'e:' .. id, 'v:' .. space, vector)
  else
    call('HSET', prefix .. 'shared:' .. space, template, vector)
  end
end

local function is_fully_indexed(id, wording, part, marks)
  if call('HGET', prefix .. 'wordings', wording) ~= id then return false end
  if not call('ZSCORE', prefix .. 'all', id) or not call('ZSCORE', prefix .. 'p:' .. part, id) then return false end
  for _, mark in ipairs(cjson.decode(marks)) do
    if not call('ZSCORE', prefix .. 'm:' .. mark, id) then return false end
  end
  return true
end

-- Return an entry's fields, or nil if it may not be served.
local function read_entry(id, space)
  local data, expires, confidence, supported, marks, template, vector, wording, part = unpack(call('HMGET',
    prefix .. 'e:' .. id, 'data', 'expires', 'confidence', 'supported', 'marks', 'template', 'v:' .. (space or ''),
    'wording', 'part'))
  if not data or not is_fully_indexed(id, wording, part, marks) then
    delete_entry(id)
    return nil
  end
  if space and template ~= '' then vector = call('HGET', prefix .. 'shared:' .. space, template) end
  return { data, expires, confidence, supported, marks, template, vector, id }
end

-- The log of invalidations always holds an empty member. Without it, the log was evicted, and starts again.
local function open_invalidation_log()
  if call('ZADD', prefix .. 'invalidated', '+inf', '') == 1 then call('HSET', meta, 'forgotten', increment('revision')) end
end

local function invalidated(since, marks)
  open_invalidation_log()
  if tonumber(since) < tonumber(call('HGET', meta, 'forgotten')) then return true end
  for _, mark in ipairs(marks) do
    local revision = call('ZSCORE', prefix .. 'invalidated', redis.sha1hex(mark))
    if tonumber(revision or 0) > tonumber(since) then return true end
  end
  return false
end

function operations.exact()
  local own = call('HGET', prefix .. 'wordings', args.wording)
  local accepted = call('HGET', prefix .. 'accepted', args.wording)
  local settings, id, similarity = string.match(accepted or '', '^(%S+) (%S+) (%S+)$')
  local own_entry = own and read_entry(own) or false
  local accepted_entry = settings == args.settings and read_entry(id) or false
  return { call('HGET', meta, 'epoch'), own_entry, accepted_entry, similarity or false }
end

function operations.nearest()
  if sweep() then return 'again' end
  local set = args.part .. ':' .. args.space
  local has_vector_set = call('EXISTS', prefix .. 'vs:' .. set) == 1
  if not has_vector_set then call('HDEL', prefix .. 'newest', set) end
  local newest = call('HGET', prefix .. 'newest', set) or '0'
  local ids = call('ZRANGE', prefix .. 'p:' .. args.part, '(' .. newest, '+inf', 'BYSCORE', 'LIMIT', 0, PAGE_SIZE)
  local behind = #ids > UNINDEXED_LIMIT
  if not behind and ARGV[3] and has_vector_set then
    for _, id in ipairs(call('VSIM', prefix .. 'vs:' .. set, 'FP32', ARGV[3], 'COUNT', args.limit, 'EF', 200)) do
      table.insert(ids, id)
    end
  end
  local rows = {}
  for _, id in ipairs(ids) do
    local row = read_entry(id, args.space)
    if row then
      table.insert(rows, row)
    else
      call('ZREM', prefix .. 'p:' .. args.part, id)
      if call('EXISTS', prefix .. 'vs:' .. set) == 1 then call('VREM', prefix .. 'vs:' .. set, id) end
    end
  end
  return { behind and ids[#ids] or false, rows }
end

-- For each id, ARGV holds its vector in half and in single precision. With `newest`, they enter the vector set.
function operations.write_vectors()
  local set = args.part .. ':' .. args.space
  for index, id in ipairs(args.ids) do
    local template = call('HGET', prefix .. 'e:' .. id, 'template')
    if template then write_vector(id, template, args.space, ARGV[1 + 2 * index]) end
    if template and args.newest then call('VADD', prefix .. 'vs:' .. set, 'FP32', ARGV[2 + 2 * index], id) end
  end
  if args.newest and tonumber(args.newest) > tonumber(call('HGET', prefix .. 'newest', set) or 0) then
    call('HSET', prefix .. 'newest', set, args.newest)
  end
end

-- Return why the precondition fails. If it holds, `new` inherits the tags of the entries that it replaces.
local function check_precondition(new, precondition)
  local old = call('HGET', prefix .. 'wordings', new.wording)
  for _, id in pairs({ old or nil, precondition.replaces }) do
    for _, mark in ipairs(cjson.decode(call('HGET', prefix .. 'e:' .. id, 'marks') or '[]')) do
      if string.sub(mark, 1, 4) == 'tag:' then
        table.insert(new.marks, mark)
        table.insert(precondition.marks, mark)
      end
    end
  end
  if invalidated(precondition.since, precondition.marks) then return 'it was invalidated while it was computed' end
  if old and tonumber(call('HGET', prefix .. 'e:' .. old, 'created') or 0) > tonumber(new.created) then
    return 'a newer answer was stored while it was computed'
  end
  if precondition.replaces and delete_entry(precondition.replaces) then note_change() end
end

function operations.put()
  local failure = args.precondition and check_precondition(args.entries[1], args.precondition)
  if failure then return { false, failure } end
  local id
  for index, new in ipairs(args.entries) do
    local old = call('HGET', prefix .. 'wordings', new.wording)
    if old then delete_entry(old) end
    if call('HDEL', prefix .. 'accepted', new.wording) == 1 or old then note_change() end
    id = increment('id')
    call('HSET', prefix .. 'e:' .. id, 'data', new.data, 'wording', new.wording, 'part', new.part,
      'template', new.template, 'marks', cjson.encode(new.marks), 'created', new.created, 'expires', new.expires,
      'confidence', new.confidence, 'state', new.state, 'used', args.now, 'standing', new.standing)
    call('HSET', prefix .. 'wordings', new.wording, id)
    for _, name in ipairs({ 'all', 'p:' .. new.part }) do call('ZADD', prefix .. name, id, id) end
    for _, mark in ipairs(new.marks) do call('ZADD', prefix .. 'm:' .. mark, id, id) end
    call('ZADD', prefix .. 'weight', args.now + new.standing, id)
    if new.expires ~= '' then call('ZADD', prefix .. 'expiry', new.expires, id) end
    if new.confidence ~= '' then call('HSET', prefix .. 'rated', id, new.confidence) end
    if new.template ~= '' then call('HINCRBY', prefix .. 'templates', new.template, 1) end
    if ARGV[2 + index] ~= '' then write_vector(id, new.template, new.space, ARGV[2 + index]) end
  end
  sweep()
  return { id, call('ZCARD', prefix .. 'all') }
end

function operations.evict()
  local excess = math.min(call('ZCARD', prefix .. 'all') - args.keep, SWEEP_SIZE)
  local evicted = 0
  for _, id in ipairs(excess > 0 and call('ZRANGE', prefix .. 'weight', 0, excess) or {}) do
    if evicted < excess and id ~= args.spared then
      delete_entry(id)
      evicted = evicted + 1
    end
  end
  if evicted > 0 then note_change() end
  return evicted
end

function operations.delete_discarded() return delete_discarded(SWEEP_SIZE) end

function operations.accept()
  if call('EXISTS', prefix .. 'e:' .. args.id) == 1 then
    call('HSET', prefix .. 'accepted', args.wording, args.value)
    call('SADD', prefix .. 'a:' .. args.id, args.wording)
  end
end

function operations.expire_other_states()
  for _, part in ipairs(args.parts) do
    for _, id in ipairs(call('ZRANGE', prefix .. 'p:' .. part, 0, -1)) do
      local state, expires = unpack(call('HMGET', prefix .. 'e:' .. id, 'state', 'expires'))
      if state and state ~= args.state and (expires == '' or tonumber(expires) > tonumber(args.now)) then
        call('HSET', prefix .. 'e:' .. id, 'expires', args.now)
        call('ZADD', prefix .. 'expiry', args.now, id)
        increment('epoch')
      end
    end
  end
end

function operations.page()
  local ids = args.ids
    or call('ZRANGE', prefix .. args.set, args.before, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, PAGE_SIZE)
  local rows = {}
  for _, id in ipairs(ids) do
    local language = string.match(call('HGET', prefix .. 'e:' .. id, 'part') or '', '[^:]*$')
    table.insert(rows, read_entry(id, args.spaces[language]))
  end
  return { #ids == PAGE_SIZE and ids[#ids] or false, rows }
end

function operations.remove()
  for _, id in ipairs(args.ids) do
    if delete_entry(id) then note_change() end
  end
end

function operations.log_invalidation()
  open_invalidation_log()
  for _, mark in ipairs(args.marks) do call('ZADD', prefix .. 'invalidated', increment('revision'), redis.sha1hex(mark)) end
  while call('ZCARD', prefix .. 'invalidated') > INVALIDATIONS_KEPT do
    call('HSET', meta, 'forgotten', integer(tonumber(call('ZPOPMIN', prefix .. 'invalidated')[2])))
  end
  increment('epoch')
end

function operations.revision()
  open_invalidation_log()
  return call('HGET', meta, 'revision')
end

function operations.invalidated() return invalidated(args.since, args.marks) and 1 or 0 end

-- Return whether entries are kept over a restart. This is a write, so that WAITAOF after it waits for all earlier ones.
function operations.durable()
  increment('epoch')
  if args.revoke then call('HSET', meta, 'durable', 0) end
  return tonumber(call('HGET', meta, 'durable'))
end

local function update_entry(id, ...)
  if call('EXISTS', prefix .. 'e:' .. id) == 0 then return false end
  call('HSET', prefix .. 'e:' .. id, ...)
  local used, standing = unpack(call('HMGET', prefix .. 'e:' .. id, 'used', 'standing'))
  return call('ZADD', prefix .. 'weight', used + standing, id)
end

function operations.rate()
  if args.supported then update_entry(args.id, 'supported', args.supported) end
  if args.confidence and update_entry(args.id, 'confidence', args.confidence, 'standing', args.standing) then
    call('HSET', prefix .. 'rated', args.id, args.confidence)
  end
end

function operations.label()
  if args.label then call('HSET', prefix .. 'labels', args.pair, args.label) else call('HDEL', prefix .. 'labels', args.pair) end
  set_member('refused:' .. args.stored, args.asked, args.block)
  if args.block then
    call('UNLINK', prefix .. 'accepted')
    note_change()
  end
end

function operations.members()
  local found = {}
  for index, name in ipairs(args.names) do found[index] = members(name) end
  return found
end

function operations.set_members()
  for _, member in ipairs(args.members) do set_member(args.name, member, args.present) end
end

function operations.model_version()
  local name = 'versions:' .. args.model
  local had_versions = #members(name) > 0
  if set_member(name, args.version, true) then return 0 end
  if args.only then call('HSET', meta, name, cjson.encode({ args.version })) end
  return had_versions and 1 or 0
end

function operations.write_counters()
  for id, time in pairs(args.used) do update_entry(id, 'used', time) end
  for name, value in pairs(args.totals) do call('HINCRBYFLOAT', prefix .. 'totals', name, value) end
  for _, period in ipairs(args.periods) do
    local index = prefix .. 'periods:' .. period.step
    for name, value in pairs(period.counts) do call('HINCRBYFLOAT', index .. ':' .. period.start, name, value) end
    call('EXPIRE', index .. ':' .. period.start, period.retention)
    call('ZADD', index, period.start, period.start)
    call('ZREMRANGEBYSCORE', index, '-inf', period.start - period.retention)
  end
  for _, lookup in ipairs(args.lookups) do
    -- Another process may have erased the user while this lookup was buffered.
    local erased = lookup.user and call('HGET', meta, 'erased:' .. redis.sha1hex(lookup.user))
    if not erased or lookup.time > tonumber(erased) then call('RPUSH', prefix .. 'history', lookup.row) end
  end
  if #args.lookups > 0 then
    call('LTRIM', prefix .. 'history', -args.keep, -1)
    local room = args.keep - call('LLEN', prefix .. 'history')
    if room > 0 then call('LTRIM', prefix .. 'questions', -room, -1) else call('UNLINK', prefix .. 'questions') end
  end
end

function operations.delete_history()
  local rows = call('LRANGE', prefix .. 'history', 0, -1)
  call('UNLINK', prefix .. 'history', prefix .. 'questions')
  for _, row in ipairs(rows) do
    local _, user, tenant = unpack(cjson.decode(row))
    if user ~= args.user or (args.tenant and tenant ~= args.tenant) then call('RPUSH', prefix .. 'history', row) end
  end
  call('HSET', meta, 'erased:' .. redis.sha1hex(args.user), args.now)
end

function operations.counts()
  local index = prefix .. 'periods:' .. args.step
  local found = {}
  for position, start in ipairs(call('ZRANGE', index, args.since, '+inf', 'BYSCORE')) do
    found[position] = { start, call('HGETALL', index .. ':' .. start) }
  end
  return found
end

function operations.totals()
  local live = call('ZCARD', prefix .. 'all') - call('ZCOUNT', prefix .. 'expiry', '-inf', args.now)
  return { math.max(live, 0), call('HGETALL', prefix .. 'totals') }
end

function operations.clear_counters()
  for _, step in ipairs(args.steps) do
    local index = prefix .. 'periods:' .. step
    for _, start in ipairs(call('ZRANGE', index, 0, -1)) do call('DEL', index .. ':' .. start) end
    call('DEL', index)
  end
  call('DEL', prefix .. 'totals', prefix .. 'history', prefix .. 'questions')
end

-- A shared upstream call: call:NAME holds its lease, and pieces:TOKEN is the stream of its messages.
function operations.acquire()
  return call('SET', prefix .. 'call:' .. args.name, args.lease, 'NX', 'GET', 'PX', args.milliseconds)
end

function operations.publish()
  local lease = prefix .. 'call:' .. args.name
  local stream = prefix .. 'pieces:' .. args.token
  for _, message in ipairs(args.messages) do call('XADD', stream, '*', 'm', message) end
  call('PEXPIRE', stream, args.milliseconds * 3)
  if call('GET', lease) == args.lease then
    if args.last then call('DEL', lease) else call('PEXPIRE', lease, args.milliseconds) end
  end
  return call('EXISTS', prefix .. 'wanted:' .. args.token)
end

function operations.listen()
  call('SET', prefix .. 'wanted:' .. args.token, 1, 'PX', args.milliseconds)
  return call('GET', prefix .. 'call:' .. args.name) == args.lease and 1 or 0
end

-- This serves the gateway's quotas and conversations. It returns the present value if that is not `old`.
function operations.compare_and_set()
  local present = call('GET', prefix .. 'ledger:' .. args.name) or ''
  if present ~= args.old then return present end
  call('SET', prefix .. 'ledger:' .. args.name, args.new, 'PX', args.milliseconds)
end

local failure = check_continuity()
if failure then return failure end
local result = operations[ARGV[1]]()
return { changed, result or false }
