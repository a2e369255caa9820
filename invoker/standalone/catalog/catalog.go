// Package catalog owns the packages that are built into /whisk.system: their descriptions, and the code of their actions.
package catalog

import (
	"embed"
	"strings"

	"fireworks/internal/whisk"
)

//go:embed utils samples
var sources embed.FS

// A Package is shared with every namespace.
type Package struct {
	Name, Description string
	Defaults          whisk.KeyValues
	Actions           []Action
}

// An Action is Node.js code, or else a feed that the server answers.
type Action struct {
	Name, Description string
	Inputs            []Input
	Defaults          whisk.KeyValues
	Feed              bool
}

// An Input is a parameter, in the form that `wsk package get --summary` reads.
type Input struct {
	Name     string `json:"name"`
	Required bool   `json:"required"`
}

// inputs takes names, with a question mark after each optional one.
func inputs(names string) []Input {
	list := []Input{}
	for _, name := range strings.Fields(names) {
		name, optional := strings.CutSuffix(name, "?")
		list = append(list, Input{name, !optional})
	}
	return list
}

func action(name, parameters, description string) Action {
	return Action{Name: name, Description: description, Inputs: inputs(parameters)}
}

func feed(name, parameters, description string, defaults whisk.KeyValues) Action {
	return Action{name, description, inputs(parameters), defaults, true}
}

// Packages are in order of name, and so are their actions.
var Packages = []Package{
	{"alarms", "Feeds that fire a trigger by the clock", whisk.KeyValues{}.With("trigger_payload", ""), []Action{
		feed("alarm", "cron timezone? startDate? stopDate? maxTriggers? strict?", "Fires at the times that a cron pattern names", nil),
		feed("interval", "minutes startDate? stopDate?", "Fires every so many minutes", whisk.KeyValues{}.With("isInterval", true)),
		feed("once", "date deleteAfterFire?", "Fires at one date and time", whisk.KeyValues{}.With("fireOnce", true)),
	}},
	{"samples", "Actions to try first", nil, []Action{
		action("greeting", "name? place?", "Greets someone from somewhere"),
		action("helloWorld", "payload?", "Writes a greeting to the log"),
		action("wordCount", "payload", "Counts the words between the spaces of a text"),
	}},
	{"utils", "Small steps for sequences", nil, []Action{
		action("cat", "lines", "Joins lines into one text"),
		action("date", "", "Tells the time"),
		action("echo", "", "Answers with its parameters"),
		action("head", "lines num?", "Keeps the first lines"),
		action("hosturl", "path? web? ext? trigger?", "Gives the URL of one of the caller's actions or triggers"),
		action("namespace", "", "Names the caller's namespace"),
		action("smash", "$fieldName", "Moves the other parameters into one field"),
		action("sort", "lines", "Puts lines in order, as text"),
		action("split", "payload separator?", "Cuts a text into lines"),
	}},
}

// Names lists the packages for a person to read.
func Names() string {
	var names []string
	for _, p := range Packages {
		names = append(names, p.Name)
	}
	return strings.Join(names, ", ")
}

// Source returns the code of one of the package's actions.
func (p *Package) Source(a *Action) []byte {
	if a.Feed {
		return []byte("// The server answers this feed itself.\n")
	}
	source, err := sources.ReadFile(p.Name + "/" + a.Name + ".js")
	if err != nil {
		panic(err) // The table above names a file that was not built in.
	}
	return source
}
