package e2e

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/invoker"
	"fireworks/rig"
)

var pools = flag.Bool("pools", false, "test connection pools against real database servers")

// A database is a real server on testbed.PublicIP.
type database struct {
	// tool is its folder in .tools, unless it is installed on the system.
	tool string
	// script runs in an empty folder, and ends by becoming the server.
	script string
	// ready is what the server prints once it takes queries.
	ready string
	// stop ends it without waiting for its clients.
	stop syscall.Signal
	// The URL that actions connect to is login, host, port and path.
	login, port, path string
}

var (
	postgreSQL = database{
		tool: "postgresql", script: `
			echo secret >password
			initdb --pgdata data --username tester --pwfile password --no-locale --encoding UTF8 --no-sync
			echo host all all all scram-sha-256 >data/pg_hba.conf
			exec postgres -D data -h "$ADDRESS" -k ''`,
		// SIGKILL would leave its children and its shared memory behind.
		ready: "ready to accept connections", stop: syscall.SIGQUIT,
		login: "postgresql://tester:secret@", port: "5432", path: "/postgres",
	}
	mySQL = database{
		tool: "mysql", script: `
			echo "CREATE USER tester IDENTIFIED BY 'secret';" >user.sql
			mysqld --no-defaults --datadir "$PWD/data" --initialize-insecure --init-file "$PWD/user.sql"
			exec mysqld --no-defaults --datadir "$PWD/data" --bind-address "$ADDRESS" --socket "$PWD/socket" --mysqlx=OFF --skip-name-resolve`,
		ready: "ready for connections", stop: syscall.SIGKILL,
		login: "mysql://tester:secret@", port: "3306",
	}
	redis = database{
		script: `exec redis-server --bind "$ADDRESS" --requirepass secret --save ''`,
		ready:  "Ready to accept connections", stop: syscall.SIGKILL,
		login: "redis://:secret@", port: "6379",
	}
	mongoDB = database{
		tool: "mongodb", script: `exec mongod --dbpath . --bind_ip "$ADDRESS" --nounixsocket --wiredTigerCacheSizeGB 0.25`,
		ready: "Waiting for connections", stop: syscall.SIGKILL,
		login: "mongodb://", port: "27017", path: "/test",
	}
)

func (db database) url() string { return db.login + testbed.PublicName + ":" + db.port + db.path }

// unprivileged is the owner of the path, who can surely reach it, or else nobody. PostgreSQL and MySQL refuse to be root.
func unprivileged(path string) *syscall.Credential {
	const nobody = 65534
	return &syscall.Credential{Uid: cmp.Or(must(os.Stat(path)).Sys().(*syscall.Stat_t).Uid, nobody), Gid: nobody}
}

// start returns once the server takes queries. It is stopped when the test ends.
func (db database) start(t *testing.T) {
	prefix := must(filepath.EvalSymlinks(must(filepath.Abs("../.tools/" + db.tool))))
	user := unprivileged(prefix)
	// Only root may enter the parent of t.TempDir.
	dir := must(os.MkdirTemp("", "fireworks-database-"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(0, os.Chown(dir, int(user.Uid), int(user.Gid)))

	var log lockedBuffer
	cmd := exec.Command("sh", "-euc", db.script)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &log, &log
	cmd.Env = []string{"PATH=" + prefix + "/bin:/usr/bin:/bin", "ADDRESS=" + testbed.PublicIP}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	must(0, world.Outside(cmd.Start))
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(db.stop)
		if err := <-ended; t.Failed() {
			printed := log.String()
			t.Logf("the database ended with %v, and last printed:\n%s", err, printed[max(0, len(printed)-3000):])
		}
	})
	eventually(t, "the database is ready", func() bool {
		if len(ended) > 0 {
			t.FailNow()
		}
		return strings.Contains(log.String(), db.ready)
	})
}

// Each action is a file in testdata/pools. It makes a pool and a query while it loads, and has the hooks that HOOKS names.
var pooledActions = []struct {
	library, registry, kind string
	database
}{
	{"pg", "npm", node, postgreSQL},
	{"mysql2", "npm", node, mySQL},
	{"ioredis", "npm", node, redis},
	{"mongodb", "npm", node, mongoDB},
	{"psycopg", "pypi", python, postgreSQL},
	{"sqlalchemy", "pypi", python, postgreSQL},
}

func TestPoolsKeepTheirSnapshotWithTheHooksThatTheReasonAdvises(t *testing.T) {
	if !*pools {
		t.Skip("it is long and needs four database servers, so only `make test-pools` runs it")
	}
	if rig.Nested() {
		t.Skip("the database servers are too slow inside the emulated host")
	}
	for _, c := range pooledActions {
		t.Run(c.library, func(t *testing.T) {
			code := must(os.ReadFile("../.tools/zips/pools-" + c.registry + "-" + c.library + ".zip"))
			c.start(t)
			s := serve(t, "--grace", "0s")
			deploy := func(t *testing.T, name, hooks string) deployed {
				return s.deploy(t, c.library+"-"+name, action{kind: c.kind, code: code, annotations: fresh, parameters: []object{
					{"key": "DATABASE_URL", "value": c.url(), "init": true}, {"key": "HOOKS", "value": hooks, "init": true},
				}})
			}
			t.Run("none", func(t *testing.T) {
				d := deploy(t, "none", "none")
				d.snapshot()
				r := d.answers(object{"n": 21}, object{"doubled": 42})
				equal(t, "start", r.Start, invoker.Cold)
				equal(t, "the reason", r.Reason, "a connection to "+testbed.PublicIP+":"+c.port+" was open after loading. "+
					"To keep the snapshot, close it in a beforeSnapshot hook and open a new one in afterRestore")
			})
			for _, with := range []struct{ name, hooks string }{{"both", "beforeSnapshot afterRestore"}, {"afterRestore", "afterRestore"}} {
				t.Run(with.name, func(t *testing.T) {
					d := deploy(t, with.name, with.hooks).snapshotted()
					for _, n := range []int{21, 500} {
						r := d.answers(object{"n": n}, object{"doubled": 2 * n})
						equal(t, "start and reason", []any{r.Start, r.Reason}, []any{invoker.Restore, ""})
					}
				})
			}
		})
	}
}
