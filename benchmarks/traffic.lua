-- For wrk, with one thread. Arguments: a prefix for units, how many sessions, and "mixed" or "next".
local prefix, sessions, mixed
local sent, visitors = 0, 0
local headers = {["Content-Type"] = "application/json"}
-- More visitors than connections, so that the one who is rewarded has been served.
local LAG = 200

function init(args)
  prefix, sessions, mixed = args[1], tonumber(args[2]), args[3] == "mixed"
end

local function post(visitor, route, rest)
  -- Scattered like real ids: consecutive ones would all land on one page of the index.
  local unit = string.format("%08x-%s-%d", (visitor * 2654435761) % 4294967296, prefix, visitor)
  local path = string.format("/v1/sessions/s%d/%s", visitor % sessions, route)
  return wrk.format("POST", path, headers, '{"unit":"' .. unit .. '"' .. rest .. "}")
end

function request()
  sent = sent + 1
  if mixed and sent % 2 == 0 and visitors > LAG then
    return post(visitors - LAG, "observations", ',"reward":' .. (math.random() < 0.05 and 1 or 0))
  end
  visitors = visitors + 1
  -- wrk builds its first request only to check it.
  return post(sent == 1 and 0 or visitors - 1, "next", "")
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests":%d,"seconds":%f,"p50":%f,"p99":%f,"failed":%d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3,
    errors.status + errors.timeout + errors.connect + errors.read + errors.write))
end
