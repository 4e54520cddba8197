# Prints the nanoseconds that a native allocation takes under 40 frames.
ROUNDS = 50_000

def descend(depth)
  return descend(depth - 1) if depth.positive?

  start = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
  ROUNDS.times { String.new(capacity: 1000).clear }
  (Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) - start) / ROUNDS
end

puts descend(37)
