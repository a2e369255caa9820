package wire

import (
	"fmt"
	"time"
)

// Every guest has the same view of its network, since a snapshot keeps addresses and the ARP cache. The addresses come
// from the range set aside for benchmarks, so that they hide no host that an action may want to reach.
const (
	GuestIP    = "198.18.0.2"
	GatewayIP  = "198.18.0.1"
	PrefixLen  = 30
	GuestMAC   = "06:00:c6:12:00:02"
	GatewayMAC = "06:00:c6:12:00:01"
	// MMDSIP is link-local, as Firecracker demands, and is no cloud's metadata address.
	MMDSIP = "169.254.213.77"
	// MMDSKey is the one entry in MMDS: the VM's ID.
	MMDSKey = "id"

	AgentPort = 7000
	APIPort   = 3233
	KafkaPort = 9092
)

// BlockRootVariable tells the agent that the image is a block device, and not persistent memory.
const BlockRootVariable = "fireworks_block_root"

// MoveCounterVariable tells the agent that it can, and must, move the time-stamp counter on after a restore.
const MoveCounterVariable = "fireworks_move_counter"

// CodeRoomVariable tells the agent the guest's CodeRoomMiB.
const CodeRoomVariable = "fireworks_code_room"

// Every guest has room for an archive of UsualCode bytes. A larger one may unpack to CodeGrowth times its size more.
const (
	UsualCode  = 48 << 20
	CodeGrowth = 4
)

// CodeRoomMiB is the RAM that a guest needs besides the usual for code of that size. It comes in steps, since each size
// of guest has a base snapshot of its own.
func CodeRoomMiB(size int64) int {
	const step = 1 << 30
	if size <= UsualCode {
		return 0
	}
	return int(((1+CodeGrowth)*size+step-1)/step) * step >> 20
}

// BootedLine is what the agent prints on the console once it listens.
const BootedLine = "fireworks agent: listening"

// What a guest may spend on JIT for one snapshot, besides the action's own time limit: on analysing the code as it loads,
// and on compiling it. Numba needs minutes under nested emulation.
const (
	AnalysisTime = time.Minute
	CompileTime  = 6 * time.Minute
)

// LogPrefix starts a log line that is written now, in OpenWhisk's form.
func LogPrefix(stream string) string {
	return fmt.Sprintf("%-30s %s: ", time.Now().UTC().Format(time.RFC3339Nano), stream)
}
