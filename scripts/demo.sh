#!/bin/sh
# Deploys both examples, and prints each answer with the time of a restore and of a full boot. It needs root.
set -eu
cd "$(dirname "$0")/.."

bin/fireworks image >/dev/null

printf '\n== Node.js: examples/collatz.js\n'
bin/fireworks run examples/collatz.js -a fireworks-warmup '{"n": 3000}' --compare-boot

printf '\n== Python: examples/primes.py\n'
bin/fireworks run examples/primes.py -a fireworks-warmup '{"n": 3000}' --compare-boot

printf '\n== Python again, restored without JIT: compare computeMs\n'
bin/fireworks run examples/primes.py -a fireworks-jit false
