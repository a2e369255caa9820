package wire

// Notes are a launcher's account of what a snapshot holds and lacks. They are only ever shown to a person.
type Notes struct {
	NotCompiled []Omission `json:"notCompiled,omitempty"`
	// Preloaded names the modules that calls import as they run, and that the snapshot has loaded already.
	Preloaded    []string   `json:"preloaded,omitempty"`
	NotPreloaded []Omission `json:"notPreloaded,omitempty"`
}

// An Omission is a function that is not compiled or a module that is not preloaded. File and Line are those of the cause.
type Omission struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
}
