-- Every operation of the store, each atomic. KEYS[1] is the prefix of all keys; its hash tag keeps them in one slot.
-- ARGV[1] names the operation, ARGV[2] holds its arguments as JSON, and the rest are vectors.
--
--   meta          format; the last id; revision, of invalidations; epoch, which changes whenever a hit might
--   e:ID          an entry: data (JSON), what it is filed under, and v:SPACE for each vector
--   wordings      scope and wording -> ID;   accepted: the same -> "settings ID similarity", listed in a:ID
--   all, expiry, weight, m:MARK, p:PART      sorted sets of ids;   rated: ID -> confidence
--   vs:PART:SPACE the vector set, which holds the partition's ids up to newest[PART:SPACE]
--   templates     how many entries share each;   shared:SPACE: template -> vector
local P, given, call = KEYS[1], cjson.decode(ARGV[2]), redis.call
local FORMAT, KEPT, PENDING, SWEPT = 1, 100000, 16, 500
local meta, changed, run = P .. 'meta', 0, {}

local function whole(number) return string.format('%d', number) end
local function counted(field) return whole(call('HINCRBY', meta, field, 1)) end

-- Counters start from the clock, so that none repeats after Redis has lost its data.
local format = tonumber(call('HGET', meta, 'format'))
if not format then
  local time = call('TIME')
  local start = whole(time[1] * 1000000 + time[2])
  call('HSET', meta, 'format', FORMAT, 'id', start, 'epoch', start, 'revision', start, 'forgotten', start)
elseif format > FORMAT then
  return redis.error_reply('it has format ' .. format .. ', from a newer release: upgrade to open it')
end

local function change()
  changed = 1
  counted('epoch')
end

local function drop(id)
  local key = P .. 'e:' .. id
  local wording, part, template, marks = unpack(call('HMGET', key, 'wording', 'part', 'template', 'marks'))
  for _, name in ipairs({ 'all', 'expiry', 'weight' }) do call('ZREM', P .. name, id) end
  call('HDEL', P .. 'rated', id)
  if not wording then return false end
  call('HDEL', P .. 'wordings', wording)
  for _, accepted in ipairs(call('SMEMBERS', P .. 'a:' .. id)) do call('HDEL', P .. 'accepted', accepted) end
  for _, mark in ipairs(cjson.decode(marks)) do call('ZREM', P .. 'm:' .. mark, id) end
  call('ZREM', P .. 'p:' .. part, id)
  local last = template ~= '' and call('HINCRBY', P .. 'templates', template, -1) <= 0
  if last then call('HDEL', P .. 'templates', template) end
  for _, space in ipairs(call('SMEMBERS', P .. 'spaces')) do
    local set = part .. ':' .. space
    if call('EXISTS', P .. 'vs:' .. set) == 1 then call('VREM', P .. 'vs:' .. set, id) end
    if call('EXISTS', P .. 'p:' .. part) == 0 then call('HDEL', P .. 'newest', set) end
    if last then call('HDEL', P .. 'shared:' .. space, template) end
  end
  call('DEL', key, P .. 'a:' .. id)
  return true
end

local function sweep()
  local expired = call('ZRANGE', P .. 'expiry', '-inf', given.horizon, 'BYSCORE', 'LIMIT', 0, SWEPT)
  for _, id in ipairs(expired) do drop(id) end
  return #expired == SWEPT
end

local function keep_vector(id, template, space, vector)
  call('SADD', P .. 'spaces', space)
  if template == '' then call('HSET', P .. 'e:' .. id, 'v:' .. space, vector)
  else call('HSET', P .. 'shared:' .. space, template, vector) end
end

local function row(id, space)
  local found = call('HMGET', P .. 'e:' .. id, 'data', 'expires', 'confidence', 'supported', 'marks', 'template', 'v:' .. (space or ''))
  if not found[1] then return nil end
  if space and found[6] ~= '' then found[7] = call('HGET', P .. 'shared:' .. space, found[6]) end
  found[8] = id
  return found
end

local function invalidated(since, marks)
  if tonumber(since) < tonumber(call('HGET', meta, 'forgotten')) then return true end
  for _, mark in ipairs(marks) do
    if tonumber(call('ZSCORE', P .. 'invalidated', mark) or 0) > tonumber(since) then return true end
  end
  return false
end

function run.exact()
  local own, accepted = call('HGET', P .. 'wordings', given.wording), call('HGET', P .. 'accepted', given.wording)
  local settings, id, similarity = string.match(accepted or '', '^(%S+) (%S+) (%S+)$')
  return { call('HGET', meta, 'epoch'), own and row(own) or false, settings == given.settings and row(id) or false, similarity or false }
end

function run.nearest()
  if sweep() then return 'again' end
  local set = given.part .. ':' .. given.space
  local newest = call('HGET', P .. 'newest', set) or '0'
  local ids = call('ZRANGE', P .. 'p:' .. given.part, '(' .. newest, '+inf', 'BYSCORE', 'LIMIT', 0, 256)
  local behind = #ids > PENDING
  if not behind and ARGV[3] and call('EXISTS', P .. 'vs:' .. set) == 1 then
    for _, id in ipairs(call('VSIM', P .. 'vs:' .. set, 'FP32', ARGV[3], 'COUNT', given.most, 'EF', 200)) do table.insert(ids, id) end
  end
  local rows = {}
  for _, id in ipairs(ids) do table.insert(rows, row(id, given.space)) end
  return { behind and ids[#ids] or false, rows }
end

-- For each id, its vector in half and in single precision. With `newest`, they enter the vector set.
function run.vectors()
  local set = given.part .. ':' .. given.space
  for at, id in ipairs(given.ids) do
    local template = call('HGET', P .. 'e:' .. id, 'template')
    if template then keep_vector(id, template, given.space, ARGV[1 + 2 * at]) end
    if template and given.newest then call('VADD', P .. 'vs:' .. set, 'FP32', ARGV[2 + 2 * at], id) end
  end
  if given.newest and tonumber(given.newest) > tonumber(call('HGET', P .. 'newest', set) or 0) then
    call('HSET', P .. 'newest', set, given.newest)
  end
end

local function superseded(new, guard)
  local old = call('HGET', P .. 'wordings', new.wording)
  for _, id in pairs({ old or nil, guard.replaces }) do
    for _, mark in ipairs(cjson.decode(call('HGET', P .. 'e:' .. id, 'marks') or '[]')) do
      if string.sub(mark, 1, 4) == 'tag:' then table.insert(new.marks, mark); table.insert(guard.marks, mark) end
    end
  end
  if invalidated(guard.since, guard.marks) then return 'it was invalidated while it was computed' end
  if old and tonumber(call('HGET', P .. 'e:' .. old, 'created') or 0) > tonumber(new.created) then
    return 'a newer answer was stored while it was computed'
  end
  if guard.replaces and drop(guard.replaces) then change() end
end

function run.put()
  local refusal = given.guard and superseded(given.entries[1], given.guard)
  if refusal then return { false, refusal } end
  local id
  for at, new in ipairs(given.entries) do
    local old = call('HGET', P .. 'wordings', new.wording)
    if old then drop(old) end
    if call('HDEL', P .. 'accepted', new.wording) == 1 or old then change() end
    id = counted('id')
    call('HSET', P .. 'e:' .. id, 'data', new.data, 'wording', new.wording, 'part', new.part, 'template', new.template,
      'marks', cjson.encode(new.marks), 'created', new.created, 'expires', new.expires, 'confidence', new.confidence,
      'state', new.state, 'used', given.now, 'standing', new.standing)
    call('HSET', P .. 'wordings', new.wording, id)
    for _, name in ipairs({ 'all', 'p:' .. new.part }) do call('ZADD', P .. name, id, id) end
    for _, mark in ipairs(new.marks) do call('ZADD', P .. 'm:' .. mark, id, id) end
    call('ZADD', P .. 'weight', given.now + new.standing, id)
    if new.expires ~= '' then call('ZADD', P .. 'expiry', new.expires, id) end
    if new.confidence ~= '' then call('HSET', P .. 'rated', id, new.confidence) end
    if new.template ~= '' then call('HINCRBY', P .. 'templates', new.template, 1) end
    if ARGV[2 + at] ~= '' then keep_vector(id, new.template, new.space, ARGV[2 + at]) end
  end
  sweep()
  return { id, call('ZCARD', P .. 'all') }
end

function run.evict()
  local excess, gone = math.min(call('ZCARD', P .. 'all') - given.keep, SWEPT), 0
  for _, id in ipairs(excess > 0 and call('ZRANGE', P .. 'weight', 0, excess) or {}) do
    if gone < excess and id ~= given.spared then drop(id); gone = gone + 1 end
  end
  if gone > 0 then change() end
  return gone
end

function run.accept()
  if call('EXISTS', P .. 'e:' .. given.id) == 1 then
    call('HSET', P .. 'accepted', given.wording, given.value)
    call('SADD', P .. 'a:' .. given.id, given.wording)
  end
end

function run.retire()
  for _, part in ipairs(given.parts) do
    for _, id in ipairs(call('ZRANGE', P .. 'p:' .. part, 0, -1)) do
      local state, expires = unpack(call('HMGET', P .. 'e:' .. id, 'state', 'expires'))
      if state and state ~= given.state and (expires == '' or tonumber(expires) > tonumber(given.now)) then
        call('HSET', P .. 'e:' .. id, 'expires', given.now)
        call('ZADD', P .. 'expiry', given.now, id)
        counted('epoch')
      end
    end
  end
end

function run.page()
  local ids, rows = given.ids or call('ZRANGE', P .. given.set, given.before, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 256), {}
  for _, id in ipairs(ids) do
    local language = string.match(call('HGET', P .. 'e:' .. id, 'part') or '', '[^:]*$')
    table.insert(rows, row(id, given.spaces[language]))
  end
  return { #ids == 256 and ids[#ids] or false, rows }
end

function run.remove()
  for _, id in ipairs(given.ids) do if drop(id) then change() end end
end

function run.announce()
  for _, mark in ipairs(given.marks) do call('ZADD', P .. 'invalidated', counted('revision'), mark) end
  while call('ZCARD', P .. 'invalidated') > KEPT do
    call('HSET', meta, 'forgotten', whole(tonumber(call('ZPOPMIN', P .. 'invalidated')[2])))
  end
  counted('epoch')
end

function run.revision() return call('HGET', meta, 'revision') end
function run.invalidated() return invalidated(given.since, given.marks) and 1 or 0 end

local function set_and_weigh(id, ...)
  if call('EXISTS', P .. 'e:' .. id) == 0 then return false end
  call('HSET', P .. 'e:' .. id, ...)
  local used, standing = unpack(call('HMGET', P .. 'e:' .. id, 'used', 'standing'))
  return call('ZADD', P .. 'weight', used + standing, id)
end

function run.rate()
  if given.supported then set_and_weigh(given.id, 'supported', given.supported) end
  if given.confidence and set_and_weigh(given.id, 'confidence', given.confidence, 'standing', given.standing) then
    call('HSET', P .. 'rated', given.id, given.confidence)
  end
end

function run.label()
  call('HSET', P .. 'labels', given.pair, given.label)
  if given.refuse then
    call('SADD', P .. 'refused:' .. given.stored, given.asked)
    call('UNLINK', P .. 'accepted')
    change()
  else
    call('SREM', P .. 'refused:' .. given.stored, given.asked)
  end
end

function run.refusals()
  local found = {}
  for at, stored in ipairs(given.stored) do found[at] = call('SMEMBERS', P .. 'refused:' .. stored) end
  return found
end

function run.version()
  local key = P .. 'versions:' .. given.model
  if call('SISMEMBER', key, given.version) == 1 then return 0 end
  local had = call('EXISTS', key)
  if given.only then call('DEL', key) end
  call('SADD', key, given.version)
  return had
end

function run.history()
  for id, time in pairs(given.used) do set_and_weigh(id, 'used', time) end
  for name, value in pairs(given.totals) do call('HINCRBYFLOAT', P .. 'totals', name, value) end
  for _, period in ipairs(given.periods) do
    local index = P .. 'periods:' .. period.step
    for name, value in pairs(period.counts) do call('HINCRBYFLOAT', index .. ':' .. period.start, name, value) end
    call('EXPIRE', index .. ':' .. period.start, period.kept)
    call('ZADD', index, period.start, period.start)
    call('ZREMRANGEBYSCORE', index, '-inf', period.start - period.kept)
  end
  for _, question in ipairs(given.questions) do call('RPUSH', P .. 'questions', question) end
  if #given.questions > 0 then call('LTRIM', P .. 'questions', -given.keep, -1) end
end

function run.counts()
  local index, found = P .. 'periods:' .. given.step, {}
  for at, start in ipairs(call('ZRANGE', index, given.since, '+inf', 'BYSCORE')) do
    found[at] = { start, call('HGETALL', index .. ':' .. start) }
  end
  return found
end

function run.totals()
  return { call('ZCARD', P .. 'all') - call('ZCOUNT', P .. 'expiry', '-inf', given.now), call('HGETALL', P .. 'totals') }
end

function run.forget()
  for _, step in ipairs(given.steps) do
    for _, start in ipairs(call('ZRANGE', P .. 'periods:' .. step, 0, -1)) do call('DEL', P .. 'periods:' .. step .. ':' .. start) end
    call('DEL', P .. 'periods:' .. step)
  end
  call('DEL', P .. 'totals', P .. 'questions')
end

-- A call under way: call:NAME says who makes it, and pieces:TOKEN is the stream of what it has said.
function run.claim()
  return call('SET', P .. 'call:' .. given.name, given.claim, 'NX', 'GET', 'PX', given.lease)
end

function run.publish()
  local claim, stream = P .. 'call:' .. given.name, P .. 'pieces:' .. given.token
  for _, message in ipairs(given.messages) do call('XADD', stream, '*', 'm', message) end
  call('PEXPIRE', stream, given.lease * 3)
  if call('GET', claim) == given.claim then
    if given.last then call('DEL', claim) else call('PEXPIRE', claim, given.lease) end
  end
  return call('EXISTS', P .. 'wanted:' .. given.token)
end

function run.want()
  call('SET', P .. 'wanted:' .. given.token, 1, 'PX', given.lease)
  return call('GET', P .. 'call:' .. given.name) == given.claim and 1 or 0
end

-- Compare and set, for the gateway's quotas and conversations. Gives what is there if that is not `old`.
function run.swap()
  local now = call('GET', P .. 'ledger:' .. given.name) or ''
  if now ~= given.old then return now end
  call('SET', P .. 'ledger:' .. given.name, given.new, 'PX', given.lease)
end

local result = run[ARGV[1]]()
return { changed, result or false }
