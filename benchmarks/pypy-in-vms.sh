#!/bin/sh
# Times pyperformance's programs in VMs on the first call after a restore, on CPython and on PyPy, and compares their answers:
# pypy-in-vms.sh BENCHMARKS [NAME...]. BENCHMARKS is pyperformance's folder with bm_richards and the others in it.
# It needs root and bin/fireworks. The times are the programs' own processor time, in milliseconds.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
sources=$1
shift
[ $# -gt 0 ] || set -- richards deltablue raytrace
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# first_call INTERPRETER prints the time, and leaves the answer in a file of that name.
first_call() {
	if ! "$here/../bin/fireworks" run --data-dir "$scratch/data" -t 300000 "$scratch/action.zip" -a fireworks-interpreter "$1" \
		-a fireworks-warmup '{}' >"$scratch/result" 2>"$scratch/log" || ! grep -q '^restore:' "$scratch/log"; then
		cat "$scratch/log" >&2
		exit 1
	fi
	python3 -c 'import json, sys; got = json.load(sys.stdin); print(round(got["ms"])); print(got["answer"], file=sys.stderr)' \
		<"$scratch/result" 2>"$scratch/$1"
}

echo '| program | CPython, ms | PyPy, ms |'
echo '|---|---|---|'
for name; do
	cp "$sources/bm_$name/run_benchmark.py" "$scratch/program.py"
	printf 'import program, pyperformance_calls, stopwatch\nmain = stopwatch.timed(pyperformance_calls.%s(program))\n' "$name" >"$scratch/__main__.py"
	python3 -m zipfile --create "$scratch/action.zip" "$scratch"/*.py "$here"/outside/guest/*.py
	for _ in 1 2 3; do
		cpython=$(first_call cpython)
		pypy=$(first_call pypy)
		cmp "$scratch/cpython" "$scratch/pypy" >&2
		echo "| $name | $cpython | $pypy |"
	done
done
