#!/bin/sh
# Builds the container images and Java actions that tests run: test-images.sh [NAME...], as root.
# A folder rig/images/NAME becomes .tools/images/NAME.tar, in the format of `docker save` and with the tag
# fireworks.test/NAME:1. A folder rig/images/actions/NAME becomes .tools/images/NAME.jar.
# A file that is up to date is left alone, and needs no network. `install.sh run` and `test-vms` provide the tools.
set -eu
umask 022
cd "$(dirname "$0")/.."
images=$(realpath -m .tools)/images
keys=runtimes/recipes/debian-12.asc
modules=java.base,java.instrument,java.logging,java.management,java.naming,java.sql,java.xml,jdk.crypto.ec,jdk.httpserver,jdk.unsupported

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

# debian FOLDER PACKAGES unpacks the packages and all that they depend on into $work/FOLDER, and runs none of their scripts.
debian() {
	mirror=http://deb.debian.org/debian
	install -D --mode 644 $keys "$work/keys/debian.asc"
	mmdebstrap --quiet --mode=root --variant=extract --architectures=amd64 --keyring="$work/keys" --include="$2" \
		--aptopt='Acquire::Retries "3"' --aptopt='APT::Sandbox::User "root"' \
		bookworm "$work/$1" "deb $mirror bookworm main" "deb $mirror-security bookworm-security main"
	(cd "$work/$1" && rm -rf dev/* etc/apt etc/hostname etc/resolv.conf var/cache var/lib usr/lib/*/gconv usr/share/doc \
		usr/share/locale usr/share/man)
}

# The lowest layer of all images but static: a C library, busybox and users.
base() {
	[ ! -d "$work/base" ] || return 0
	debian base busybox,libstdc++6,zlib1g
	chroot "$work/base" /bin/busybox --install -s /bin
	install -d --mode 1777 "$work/base/tmp"
	printf '%s\n' root:x:0:0::/root:/bin/sh action:x:1001:1002::/action:/bin/sh >"$work/base/etc/passwd"
	printf '%s\n' root:x:0: action:x:1002: helpers:x:1003:action >"$work/base/etc/group"
}

# in_jdk COMMAND... runs the command in the root that jdk has made. The JVM finds its libraries through /proc.
in_jdk() {
	env -i PATH=/usr/lib/jvm/java-17-openjdk-amd64/bin LANG=C.UTF-8 /usr/bin/unshare --root="$work/jdk" --pid --fork --mount-proc "$@"
}

# Debian 12's JDK, whichever Java the machine has, with a copy of rig/images as /src.
jdk() {
	[ ! -d "$work/jdk" ] || return 0
	debian jdk openjdk-17-jdk-headless,libgoogle-gson-java
	mkdir -p "$work/jdk/proc"
	cp -R rig/images "$work/jdk/src"
}

go_server() {
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w' -o "$2" "./rig/images/$1"
}

digest() {
	sha256sum "$1" | cut -d ' ' -f 1
}

# save NAME FOLDER... makes the image from folders of $work, the lowest layer first.
save() {
	image=$1 archive=$work/$1.archive files='' digests=''
	shift
	mkdir "$archive"
	for layer; do
		tar --create --file "$archive/$layer.tar" --directory "$work/$layer" --sort=name --numeric-owner .
		files=$files,\"$layer.tar\" digests=$digests,\"sha256:$(digest "$archive/$layer.tar")\"
	done
	printf '{"architecture":"amd64","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":[%s]}}\n' \
		"$(cat "rig/images/$image/config.json")" "${digests#,}" >"$work/config"
	config=$(digest "$work/config").json
	mv "$work/config" "$archive/$config"
	printf '[{"Config":"%s","RepoTags":["fireworks.test/%s:1"],"Layers":[%s]}]\n' "$config" "$image" "${files#,}" >"$archive/manifest.json"
	(cd "$archive" && tar --create --file "$work/built" -- *)
}

static_image() {
	go_server static "$work/static/server"
	install -d --owner 1234 --group 5678 "$work/static-folder/work"
	save static static static-folder
}

shell_image() {
	base
	go_server shell "$work/shell/usr/local/bin/server"
	install rig/images/shell/compile.sh "$work/shell/usr/local/bin/compile"
	install -d --owner 1001 --group 1002 "$work/shell/action"
	install rig/images/shell/exec.sh "$work/shell/action/exec"
	save shell base shell
}

php_image() {
	base
	debian php php8.2-cli
	# Only the packages' scripts would use Perl.
	rm -rf "$work"/php/usr/bin/perl* "$work"/php/usr/lib/*/perl-base
	mkdir -p "$work/php-server/action"
	install --mode 644 rig/images/php/server.php "$work/php-server"
	chroot "$work/php" /usr/bin/php8.2 -d display_errors=stderr -l <rig/images/php/server.php >/dev/null
	save php base php php-server
}

java_image() {
	base
	jdk
	in_jdk jlink --add-modules $modules --no-header-files --no-man-pages --output /jre/opt/java
	# A stock JRE has this archive of its classes, and starts much more slowly without it.
	in_jdk /jre/opt/java/bin/java -Xshare:dump >/dev/null
	in_jdk javac -Xlint:all -Werror -classpath /usr/share/java/gson.jar -d /classes/server /src/java/Server.java
	in_jdk jar --create --file /server.jar --manifest /src/java/manifest.txt -C /classes/server .
	mv "$work/jdk/jre" "$work/jre"
	install -D --mode 644 --target-directory "$work/java-server/server" "$work/jdk/server.jar" "$work/jdk/usr/share/java/gson.jar"
	save java base jre java-server
}

action_jar() {
	classes=/classes/$1
	sources=$(find "rig/images/actions/$1" -name '*.java' -printf "/src/actions/$1/%P\n")
	jdk
	mkdir -p "$work/jdk$classes"
	if grep -rq org.crac "rig/images/actions/$1"; then
		mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.6.1:unpack -Dartifact=org.crac:crac:1.5.0 \
			-Dmdep.unpack.includes='org/**' -Dproject.basedir="$work/$1.maven" -DoutputDirectory="$work/jdk$classes"
	fi
	# shellcheck disable=SC2086 # The names have no spaces.
	in_jdk javac -Xlint:all -Werror --release 8 -classpath "/usr/share/java/gson.jar:$classes" -d "$classes" $sources
	in_jdk jar --create --file /action.jar -C "$classes" .
	mv "$work/jdk/action.jar" "$work/built"
}

# shellcheck disable=SC2046 # The names have no spaces.
[ $# -gt 0 ] || set -- static shell php java $(ls rig/images/actions)
for name; do
	if [ -f "rig/images/$name/config.json" ]; then
		folder=rig/images/$name file=$images/$name.tar build=${name}_image
	elif [ -d "rig/images/actions/$name" ]; then
		folder=rig/images/actions/$name file=$images/$name.jar build=action_jar
	else
		echo "$name is neither an image in rig/images nor an action in rig/images/actions" >&2
		exit 2
	fi
	wanted=$(cat scripts/test-images.sh "$folder"/* | sha256sum)
	[ ! -f "$file" ] || [ "$(cat "$file.done" 2>/dev/null)" != "$wanted" ] || continue
	echo "Building $(basename "$file")"
	mkdir -p "$images"
	rm -f "$file.done"
	"$build" "$name"
	mv "$work/built" "$file"
	echo "$wanted" >"$file.done"
done
