package invoker

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/snapshotter"
)

const (
	maxError      = 64 << 10
	invalidResult = "The action did not produce a valid JSON or JSON Array response"
)

// loadFailure returns text, or the JSON that an image's server has given as its error. So does runFailure.
func loadFailure(reply rpc.Failed, spec *snapshotter.Spec) any {
	if reply.Refusal != nil {
		return refusal(reply.Refusal, "The action failed during initialization")
	}
	return failure(reply,
		fmt.Sprintf("The action exceeded its time limits of %d milliseconds during initialization.", spec.Limits.TimeoutMs),
		"The action did not initialize and exited unexpectedly.")
}

func runFailure(reply rpc.Failed, spec *snapshotter.Spec) any {
	if reply.Refusal != nil {
		return refusal(reply.Refusal, invalidResult)
	}
	return failure(reply,
		fmt.Sprintf("The action exceeded its time limits of %d milliseconds.", spec.Limits.TimeoutMs),
		"The action did not produce a valid response and exited unexpectedly.")
}

// failure puts a reply that is no success into OpenWhisk's words.
func failure(reply rpc.Failed, timeout, exited string) string {
	switch {
	case reply.Fault == wire.FaultTimeout:
		return strings.TrimSpace(fmt.Sprintf("%s %.*s", timeout, maxError, reply.Error))
	case reply.Fault == wire.FaultMemory:
		return "The action exhausted its memory and was aborted."
	case reply.Error != "":
		return fmt.Sprintf("%.*s", maxError, reply.Error)
	}
	return exited
}

func refusal(answer []byte, otherwise string) any {
	answer = validUTF8(answer)
	if members, _ := whisk.ParseObject(answer); members.Get("error") != nil {
		return members.Get("error")
	}
	return quoting(otherwise, answer)
}

func quoting(complaint string, answer []byte) string {
	if len(answer) == 0 {
		return complaint + "."
	}
	return complaint + ": " + string(answer)
}

func validUTF8(text []byte) []byte { return bytes.ToValidUTF8(text, []byte("\uFFFD")) }

// judge turns what the action returned into a response. dropped is how much of it the guest left out.
func judge(result []byte, dropped int64, limit int) whisk.Response {
	if size := int64(len(result)) + dropped; size > int64(limit) {
		return whisk.Oversized(size, int64(limit), result[:min(len(result), limit, whisk.MaxPayload)])
	}
	result = validUTF8(bytes.TrimSpace(result))
	members, err := whisk.ParseObject(result)
	if isArray := errors.Is(err, whisk.ErrNotObject) && result[0] == '['; err != nil && !isArray {
		return whisk.Failure(whisk.DeveloperError, quoting(invalidResult, result))
	}
	if reason := members.Get("error"); reason != nil {
		return whisk.Failure(whisk.ApplicationError, reason)
	}
	return whisk.Response{Status: whisk.Success, Result: result, Size: len(result)}
}
