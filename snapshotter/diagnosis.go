package snapshotter

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fireworks/internal/wire"
)

// maxDetail is how many lines a diagnosis has of an error, and how many of a log.
const maxDetail = 20

// A Diagnosis is why a snapshot has failed, for a person to read. The values of parameters have been taken out of it.
type Diagnosis struct {
	Stage Stage `json:"stage"`
	// Error is one line, and Fault is set if the guest's agent saw the action end from outside.
	Error string     `json:"error"`
	Fault wire.Fault `json:"fault,omitempty"`
	// File and Line are the last place in the action's own code on the way to the error, if its runtime names one.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Detail is the rest of the error, such as a stack. For an error of one line it is the end of what loading printed.
	Detail []string `json:"detail,omitempty"`
}

// A Stage is how far a snapshot had come when it failed.
type Stage string

// The stages.
const (
	// OfSettings is an action whose kind, annotations or image cannot be used.
	OfSettings Stage = "settings"
	OfLoading  Stage = "load"
	// OfPreparing is an action that has loaded, and so can be run without a snapshot.
	OfPreparing Stage = "prepare"
	OfPlatform  Stage = "platform"
)

var (
	logPrefix = regexp.MustCompile(`(?m)^\S+ +std(out|err): `)
	// Python names the innermost frame last, and Node.js first.
	pythonPlace = regexp.MustCompile(`(?m)^[ |]*File "/action/(.+?)", line (\d+)`)
	nodePlace   = regexp.MustCompile(`(?m)/action/([^:\n]+):(\d+)(?::\d+\)?)?$`)
	// A launcher ends the first line of some errors with their place.
	givenPlace = regexp.MustCompile(`(?m) \(/action/(.+), line (\d+)\)$`)
	library    = regexp.MustCompile(`(^|/)(node_modules|site-packages)/`)
	ourFrame   = regexp.MustCompile(`^\s*(at .*\bnode:|(at .*|- )/opt/fireworks/)`)
	// Node.js quotes the source ahead of the message of a syntax error.
	errorLine    = regexp.MustCompile(`(?m)^\w*Error\b.*`)
	missingEntry = regexp.MustCompile(`^(the entry point '|Action entrypoint ')`)
)

// LacksEntry reports whether the code has loaded, and has no function by the name of its entry point.
func (d *Diagnosis) LacksEntry() bool { return missingEntry.MatchString(d.Error) }

func diagnose(spec *Spec, err error) Diagnosis {
	redactor := spec.Redactor()
	failure, ok := errors.AsType[*LoadError](err)
	if !ok {
		lines := linesOf(redactor.Replace(err.Error()))
		return Diagnosis{Stage: OfPlatform, Error: lines[0], Detail: lastOf(lines[1:])}
	}
	reply := failure.Reply
	d := Diagnosis{Stage: OfLoading, Fault: reply.Fault}
	if reply.Preparing {
		d.Stage = OfPreparing
	}
	// Secrets go before anything is cut, since half of one would not be recognised.
	message := redactor.Replace(strings.TrimPrefix(reply.Error, "Initialization has failed due to: ") + string(reply.Refusal))
	log := redactor.Replace(logPrefix.ReplaceAllString(string(reply.Logs), ""))
	// Nothing was thrown in these cases, so a traceback in the log is that of an error which the action has handled.
	if reply.Fault == "" && !missingEntry.MatchString(message) {
		d.File, d.Line = placeOf(message, log)
	}
	if message = givenPlace.ReplaceAllString(message, ""); reply.Fault != "" && message == "" {
		message = failure.Error()
	}
	lines := linesOf(message)
	d.Error, d.Detail = lines[0], lines[1:min(len(lines), 1+maxDetail)]
	if named := errorLine.FindString(message); named != "" && strings.Contains(d.Error, "/action/") && !errorLine.MatchString(d.Error) {
		d.Error = linesOf(named)[0]
	}
	if len(lines) == 1 && log != "" {
		if printed := linesOf(log); len(printed) > 1 || !strings.HasSuffix(printed[0], d.Error) {
			d.Detail = lastOf(printed)
		}
	}
	return d
}

// linesOf returns at least one line, and leaves out the frames of the runtime and of the launcher.
func linesOf(text string) (lines []string) {
	for at, line := range strings.Split(strings.TrimSpace(strings.ToValidUTF8(text, "\uFFFD")), "\n") {
		if at == 0 || !ourFrame.MatchString(line) {
			lines = append(lines, fmt.Sprintf("%.*s", maxText, line))
		}
	}
	return lines
}

func lastOf(lines []string) []string { return slices.Clone(lines[max(0, len(lines)-maxDetail):]) }

// placeOf prefers the action's own files to those of its packages.
func placeOf(message, log string) (file string, line int) {
	places := pythonPlace.FindAllStringSubmatch(log, -1)
	slices.Reverse(places)
	places = slices.Concat(givenPlace.FindAllStringSubmatch(message, 1), nodePlace.FindAllStringSubmatch(message, -1), places)
	if len(places) == 0 {
		return "", 0
	}
	place := places[max(0, slices.IndexFunc(places, func(place []string) bool { return !library.MatchString(place[1]) }))]
	line, _ = strconv.Atoi(place[2]) // At worst it is too large, and then the largest.
	return fmt.Sprintf("%.*s", maxText, place[1]), line
}
