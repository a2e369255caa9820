#!/bin/sh
# Builds PyPy's files in root/ of the current folder. Its inputs are in inputs/.
#
# Debian 12 and conda-forge have PyPy only for Python 3.9, so this is Debian 13's. It needs that release's C library, OpenSSL and a
# few more, which take the place of Debian 12's in the image. They still run the programs that were built for the earlier ones.
set -eu

echo "fetching PyPy"
# Debian 13 is also signed with the keys of Debian 12.
mkdir inputs/keys
cp inputs/recipes/debian-12.asc inputs/keys/
mirror=http://deb.debian.org/debian
mmdebstrap --mode=root --variant=extract --architectures=amd64 --keyring="$PWD/inputs/keys" --include=pypy3,libc-bin \
	--aptopt='Acquire::Retries "3"' --aptopt='Acquire::Languages "none"' \
	trixie root "deb $mirror trixie main" "deb $mirror-security trixie-security main"
rm -rf root/dev root/etc root/tmp root/var root/usr/include root/usr/share/man root/usr/share/lintian root/usr/bin/pypy3c*
ln -s usr/lib64 root/lib64
# With no /proc to size it by, PyPy would warn.
export PYPY_GC_NURSERY=4MB

# Outside a virtual environment, Debian's PyPy has other folders for packages than Python's usual ones, and refuses pip.
chroot root /usr/bin/pypy3 -m venv --without-pip /opt/runtime

echo "fetching Python packages"
packages=$(echo root/opt/runtime/lib/pypy3*/site-packages)
python3 -m venv installer
fetch() {
	installer/bin/pip install --quiet --no-compile --no-deps --only-binary :all: --python-version 3.11 --target "$packages" \
		--platform manylinux_2_34_x86_64 --platform manylinux_2_28_x86_64 --platform manylinux_2_26_x86_64 --platform manylinux2014_x86_64 \
		--root-user-action ignore "$@"
}
# This has wheels only for CPython, and works without the native module in them.
fetch "$(grep ^zope-interface== inputs/python/requirements.txt)"
find "$packages" -name '*.so' -delete
# PyPy has a cffi of its own. Numba, NumPy and cryptography have no wheel for it at these versions, and three more need the last.
grep -vE '^(cffi|llvmlite|numba|numpy|cryptography|pyopenssl|scrapy|service-identity|zope-interface)==' inputs/python/requirements.txt >inputs/wanted.txt
fetch --implementation pp --abi pypy311_pp73 --requirement inputs/wanted.txt pip==26.2.1
rm -rf "${packages:?}/bin"

echo "compiling bytecode"
# The image has one timestamp for all files, so bytecode must not be tied to its source's.
chroot root /opt/runtime/bin/python -I -m compileall -q -f --invalidation-mode unchecked-hash -x '/tests?/' /usr/lib/pypy3.11 /opt/runtime/lib
rm -r installer root/lib64
