package standalone

import "fireworks/invoker/standalone/buffer"

// memory is the bounds on all that is large. Decoding and encoding take a few times what a gate counts.
type memory struct {
	// buffers hold what waits for a client.
	buffers *buffer.Pool
	// changes admits the bodies of PUTs, until they are stored.
	changes *gate
	// calls admits large parameters until their activation ends, and fires until their trigger has started its actions.
	calls, fires *gate
	// reads admits records, until they are in a buffer.
	reads *gate
	// decodes admits code in the database, until it is decoded.
	decodes *gate
	// builds admits the code of new actions, until they have their first snapshot.
	builds *gate
	// code has that of the actions that were called last.
	code *codeCache
}

func newMemory(dataDir string, maxPayload int64) memory {
	return memory{
		buffers: &buffer.Pool{Dir: dataDir, Limits: buffer.Limits{Each: 2 << 20, All: 16 << 20, WithoutDisk: 96 << 20, LeaveFree: 64 << 20}},
		changes: newGate(32 << 20),
		calls:   newGate(max(64<<20, 4*maxPayload)),
		fires:   newGate(32 << 20),
		reads:   newGate(16 << 20),
		decodes: newGate(64 << 20),
		builds:  newGate(64 << 20),
		code:    newCodeCache(128 << 20),
	}
}
