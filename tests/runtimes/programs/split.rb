# Spends known CPU times in three methods, and then sleeps. Given an argument, it first waits for a line.
def cpu_time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def mix(value)
  2000.times { value = (value * 31 + 7) % 1_000_003 }
end

def burn(milliseconds)
  finish = cpu_time + milliseconds / 1000.0
  mix(1) while cpu_time < finish
end

def parse
  burn(600) # parses
end

def compute = burn(400)
def render = burn(200)
def nap = sleep(0.3)

puts 'ready'
$stdout.flush
$stdin.gets unless ARGV.empty?
parse
compute
render
nap
