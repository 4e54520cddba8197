<?php
// Spends known CPU times in three functions, and then sleeps. Given an argument, it first waits for a line.
function cpu_time(): float {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec'] + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

function mix(int $value): int {
    for ($i = 0; $i < 20000; $i++) $value = ($value * 31 + 7) % 1000003;
    return $value;
}

function burn(int $milliseconds): void {
    for ($end = cpu_time() + $milliseconds / 1000; cpu_time() < $end;) array_map('mix', [1]);
}

class Job {
    static function parse(): void {
        burn(600); // parses
    }
}

function compute(): void { burn(400); }
function render(): void { burn(200); }
function nap(): void { usleep(300000); }

echo "ready\n";
if ($argc > 1) fgets(STDIN);
Job::parse();
compute();
render();
nap();
