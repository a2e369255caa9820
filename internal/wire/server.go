package wire

// An Entrypoint is how an OCI image says that its server is to be started.
type Entrypoint struct {
	// Argv is the image's Entrypoint and then its Cmd.
	Argv []string `json:"argv"`
	Env  []string `json:"env,omitempty"`
	User string   `json:"user,omitempty"`
	Dir  string   `json:"dir,omitempty"`
}

// A Server is the part of a Load that says how an OCI image runs the action.
type Server struct {
	Entrypoint
	// Image is the reference that the image goes by, and Name the action's, without its path.
	Image string `json:"image"`
	Name  string `json:"name"`
	// MarksLogs is set for a server that ends each activation's output with OpenWhisk's marker.
	MarksLogs bool `json:"marksLogs,omitempty"`
	// Stage goes with Snapshot.
	Stage Stage `json:"stage,omitempty"`
	// HasCode is set for a clone whose snapshot holds the code, so that the Load brings none.
	HasCode bool `json:"hasCode,omitempty"`
}

// A Stage is how far an action on an OCI image is taken for its snapshot.
type Stage string

// The stages, furthest first. Only the first has a process of the image's.
const (
	// Started has had /init and the warm-up.
	Started Stage = "started"
	// Compiled has the code, and what the image's compiler has made of it.
	Compiled Stage = "compiled"
	// Mounted has the code.
	Mounted Stage = "mounted"
)

// CompilerVariable names the program to which an ActionLoop server gives source.
const CompilerVariable = "OW_COMPILER"
