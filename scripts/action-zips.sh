#!/bin/sh
# Builds test actions together with the packages that they need: action-zips.sh FILE...
# A file GROUP/npm/NAME.js or GROUP/pypi/NAME.py becomes .tools/zips/GROUP-npm-NAME.zip or GROUP-pypi-NAME.zip. Its
# first line is a comment such as "Needs: pg@8.16.3 uuid@11.1.0", which may end with a remark in parentheses.
# A zip that is up to date is left alone, and needs no network. `install.sh check` provides npm and pip.
set -eu
root=$(realpath "$(dirname "$0")/..")
tools=$(realpath -m "$root/.tools")
PATH=$tools/python/bin:$tools/languages/bin:$PATH
# Guests have these, and they are too large to bring along.
preinstalled=$(grep -E '^(llvmlite|numba|numpy|requests)==' "$root/runtimes/python/requirements.txt")
largest=$((48 * 1024 * 1024))

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

# npm_action FILE FOLDER PACKAGE...
npm_action() {
	cp "$1" "$2/index.js"
	folder=$2
	shift 2
	echo '{"private": true, "main": "index.js"}' >"$folder/package.json"
	npm install --prefix "$folder" --save-exact --ignore-scripts --no-bin-links --no-package-lock --no-audit --no-fund \
		--loglevel=error "$@" >/dev/null
	# Types are never loaded, and each file takes an emulated guest time to unpack.
	find "$folder" -type f \( -name '*.d.ts' -o -name '*.d.[cm]ts' -o -name '*.d.*ts.map' \) -delete
}

# pypi_action FILE FOLDER PACKAGE...
pypi_action() {
	source=$1 folder=$2
	shift 2
	echo "$preinstalled" >"$work/constraints.txt"
	pip install --quiet --disable-pip-version-check --root-user-action ignore --no-warn-conflicts --no-compile \
		--only-binary :all: --constraint "$work/constraints.txt" --target "$folder" "$@"
	for pin in $preinstalled; do
		name=${pin%%==*}
		rm -rf "${folder:?}/$name" "$folder/$name.libs" "$folder/$name"-*.dist-info
	done
	rm -rf "${folder:?}/bin"
	# Unpacking changes the files' times, so the bytecode must not depend on them. Some packages ship files that are
	# not meant to compile.
	python -m compileall -qq --invalidation-mode unchecked-hash -s "$folder" -p /action "$folder" || true
	cp "$source" "$folder/__main__.py"
}

# pack FOLDER ZIP fails if the result is too large to deploy.
pack() {
	(cd "$1" && python -m zipfile --create "$2" ./*)
	[ "$(stat --format %s "$2")" -le $largest ]
}

mkdir -p "$tools/zips"
for file; do
	parent=$(dirname "$(realpath "$file")")
	registry=$(basename "$parent")
	zip=$tools/zips/$(basename "$(dirname "$parent")")-$registry-$(basename "${file%.*}").zip
	wanted=$(echo "$preinstalled" | cat - "$0" "$file" | sha256sum)
	[ ! -f "$zip" ] || [ "$(cat "$zip.done" 2>/dev/null)" != "$wanted" ] || continue

	needs=$(sed -nE '1s,^(//|#) Needs: ([^(]+).*,\2,p' "$file")
	if [ -z "$needs" ] || { [ "$registry" != npm ] && [ "$registry" != pypi ]; }; then
		echo "$file must be in a folder named npm or pypi, and start with a comment \"Needs: PACKAGE...\"" >&2
		exit 2
	fi
	echo "Building $(basename "$zip")"
	rm -rf "$work/action" "$zip.done"
	mkdir "$work/action"
	# A name such as psycopg[binary] is not a pattern.
	set -f
	# shellcheck disable=SC2086 # The loop already has its list, and the packages are separated by spaces.
	set -- $needs
	set +f
	"${registry}_action" "$file" "$work/action" "$@"
	if ! pack "$work/action" "$work/action.zip"; then
		find "$work/action" -name __pycache__ -prune -exec rm -r {} +
		pack "$work/action" "$work/action.zip" || { echo "$file makes a zip of more than 48 MB" >&2; exit 1; }
	fi
	mv "$work/action.zip" "$zip"
	echo "$wanted" >"$zip.done"
done
