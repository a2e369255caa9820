#!/bin/sh
# Times FaaSdom's Python factors and matrix in VMs, on the first call after a restore: faasdom-in-vms.sh CHECKOUT
# It needs root and bin/fireworks. The times are the handlers' own, in milliseconds, and alternate between the rivals.
set -eu
fireworks=$(dirname "$0")/../bin/fireworks
sources=$1/ibm/src/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

run() {
	"$fireworks" run --data-dir "$scratch/data" -t 300000 -m 512 "$@" >"$scratch/result" 2>"$scratch/log" ||
		{ cat "$scratch/log" >&2; exit 1; }
	python3 -c 'import json, sys; print("%.1f" % json.load(sys.stdin)["payload"]["time"])' <"$scratch/result"
}

cp "$sources/matrix/main.py" "$scratch/matrix.py"
cp "$sources/factors/main.py" "$scratch/factors.py"
sed 's/^def factors/import numba\n@numba.njit\n&/' "$scratch/factors.py" >"$scratch/unguarded.py"

# With no annotation, one call is observed, and the next snapshot has the function compiled.
run "$scratch/matrix.py" >/dev/null
run "$scratch/factors.py" -p n 268883464744 >/dev/null

echo '| matrix, interpreted | matrix, compiled | factors, unguarded Numba | factors, compiled |'
echo '|---|---|---|---|'
for _ in 1 2 3 4 5; do
	interpreted=$(run "$scratch/matrix.py" -a fireworks-jit false)
	matrix=$(run "$scratch/matrix.py")
	unguarded=$(run "$scratch/unguarded.py" -a fireworks-warmup '{"n": 1000}')
	factors=$(run "$scratch/factors.py")
	echo "| $interpreted | $matrix | $unguarded | $factors |"
done
"$fireworks" snapshots --data-dir "$scratch/data"
