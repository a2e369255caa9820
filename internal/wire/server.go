package wire

// An Entrypoint is how an OCI image says that its server is to be started.
type Entrypoint struct {
	// Argv is the image's Entrypoint and then its Cmd.
	Argv []string `json:"argv"`
	Env  []string `json:"env,omitempty"`
	User string   `json:"user,omitempty"`
	Dir  string   `json:"dir,omitempty"`
}
