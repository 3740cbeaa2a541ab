-- For wrk: sends the requests of a file in turn, one a line as METHOD, path and body between tabs.
-- Arguments: the file; "once" to stop at its end; the mean pause of a connection, in milliseconds.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, micros; } moment; int gettimeofday(moment *, void *);")
local moment, requests, sent, threads = ffi.new("moment"), {}, 0, {}

local function now()
  ffi.C.gettimeofday(moment, nil)
  return tonumber(moment.seconds) + tonumber(moment.micros) / 1e6
end

function setup(thread) table.insert(threads, thread) end

function init(arguments)
  for line in io.lines(arguments[1]) do
    local method, path, body = line:match("(.-)\t(.-)\t(.*)")
    local headers = body ~= "" and { ["Content-Type"] = "application/json" } or {}
    requests[#requests + 1] = wrk.format(method, path, headers, body ~= "" and body or nil)
  end
  once, pause = arguments[2] == "once", tonumber(arguments[3])
end

function delay() return math.floor(2 * pause * math.random() + 0.5) end

function request()
  sent = sent + 1
  if sent == 2 then began = now() end -- wrk asks for one request before it starts
  if once and sent == #requests then
    ended = now()
    wrk.thread:stop()
  end
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local began, ended, errors = threads[1]:get("began"), threads[1]:get("ended"), summary.errors
  local seconds = ended and ended - began or summary.duration / 1e6
  local failures = errors.status + errors.timeout + errors.connect + errors.read + errors.write
  print(summary.requests / seconds, latency:percentile(99) / 1000, failures)
end
