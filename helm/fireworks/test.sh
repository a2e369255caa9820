#!/bin/sh
# `helm test`: every invoker is ready, and an action invoked through the controller runs in a microVM.
set -eu

addresses=$(getent ahosts "$INVOKERS" | cut -d ' ' -f 1 | sort -u)
[ -n "$addresses" ] || { echo "There is no invoker: no pod is behind $INVOKERS"; exit 1; }
for address in $addresses; do
	case $address in *:*) address="[$address]" ;; esac
	printf 'Invoker %s: ' "$address"
	curl --silent --show-error --fail-with-body --max-time 30 "http://$address:8080/readyz"
	echo
done

# The key stays off the command line.
api() {
	echo "user = \"$KEY\"" | curl --config - --silent --show-error --fail-with-body --max-time 90 "$@"
}

if [ "$SCHEDULER" != fpc ]; then
	# The sharding controller stores this action itself.
	action=$CONTROLLER/api/v1/namespaces/whisk.system/actions/invokerHealthTestAction0
elif [ -n "${NO_CALL-}" ]; then
	echo "No action was invoked: $NO_CALL"
	exit 0
else
	# The name is random, so that no user's action is replaced or removed.
	action=$CONTROLLER/api/v1/namespaces/_/actions/fireworks-test-$(cat /proc/sys/kernel/random/uuid)
	stored=$(api --request PUT "$action" --json '{"exec": {"kind": "nodejs:default", "code": "function main(params) { return params }"},
		"annotations": [{"key": "invoker-resources", "value": '"$TAGS"'}]}') ||
		{ echo "The test's action could not be created: $stored"; exit 1; }
	trap 'api --request DELETE --output /dev/null "$action"' EXIT
fi

record=$(api --json '{}' "$action?blocking=true") || { echo "The invocation failed: $record"; exit 1; }
echo "$record" | grep -q '"key": *"fireworks"' || { echo "The answer is not a record of fireworks: $record"; exit 1; }
echo "An action ran in a microVM: $record"
