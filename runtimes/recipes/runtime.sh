#!/bin/sh
# Builds one kind's files in root/ of the current folder: runtime.sh LANGUAGE VERSION. Its inputs are in inputs/.
set -eu
language=$1
version=$2
prefix=$PWD/root/opt/runtime
mkdir -p root/opt

echo "fetching the conda installer"
python3 -m venv installer
installer/bin/pip install --quiet --requirement inputs/recipes/installer.txt

# The solver must choose for the guest's glibc, not for this machine's.
export CONDA_OVERRIDE_GLIBC=2.36
echo "fetching $language $version"
case $language in
nodejs)
	installer/bin/python inputs/recipes/conda_install.py "$prefix" /opt/runtime "nodejs==$version"
	echo "fetching npm packages"
	cp inputs/package.json inputs/package-lock.json root/
	PATH=$prefix/bin:$PATH npm ci --prefix root --omit=dev --ignore-scripts --no-audit --no-fund --cache npm-cache
	rm -r root/package.json root/package-lock.json npm-cache
	;;
python)
	# PyPI has no wheel of netifaces for these versions.
	installer/bin/python inputs/recipes/conda_install.py "$prefix" /opt/runtime "python==$version" pip netifaces==0.11.0
	echo "fetching Python packages"
	"$prefix/bin/python" -I -m pip install --quiet --no-compile --no-deps --only-binary :all: \
		--root-user-action ignore --no-warn-script-location --requirement inputs/python/requirements.txt
	grep -lI "^#!$prefix" "$prefix"/bin/* | xargs -r sed -i "1s|$prefix|/opt/runtime|"
	rm -rf "$prefix"/lib/python3*/site-packages/numba/tests "$prefix"/lib/python3*/site-packages/numba/cuda/tests
	echo "compiling bytecode"
	# The image has one timestamp for all files, so bytecode must not be tied to its source's.
	"$prefix/bin/python" -I -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/tests?/' \
		-s "$PWD/root" -p / "$prefix/lib/python${version%.*}"
	;;
esac
rm -rf installer "$prefix/include" "$prefix/share/man" "$prefix/share/doc" "$prefix"/lib/*.a
