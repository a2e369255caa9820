package e2e

import (
	"fmt"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/invoker"
)

func TestAConnectionThatNobodyListensToDoesNotEndAClone(t *testing.T) {
	startRedis(t)
	d := serve(t).deploy(t, "unheard", action{kind: node, code: fmt.Sprintf(`
		const open = () => require('net').connect(6379, %q);
		let connection = open();
		exports.afterRestore = () => { connection = open(); };
		exports.main = () => new Promise((done) => connection.once('data', (reply) => done([String(reply)])).write('PING\r\n'));`,
		testbed.PublicIP)}).snapshotted()
	equal(t, "start", d.answers(nil, []string{"+PONG\r\n"}).Start, invoker.Restore)
}

func TestALoaderThreadKeepsTheSnapshotAndWorksInAClone(t *testing.T) {
	d := serve(t).deploy(t, "loader", action{kind: node, code: `
		const hook = 'export const resolve = (name, context, next) => next(name === "alias" ? "node:path" : name, context)';
		require('node:module').register('data:text/javascript,' + encodeURIComponent(hook));
		exports.main = async () => [(await import('alias')).sep];`}).snapshotted()
	equal(t, "start", d.answers(nil, []string{"/"}).Start, invoker.Restore)
}

func TestAnActionWhoseClonesEndBeforeMainIsLoadedAnew(t *testing.T) {
	s := serve(t, "--grace", "0s")
	t.Run("a crash costs no activation", func(t *testing.T) {
		d := s.deploy(t, "crashing", action{kind: node, annotations: fresh, code: `
			exports.afterRestore = () => new Promise(() => setImmediate(() => { throw new Error('nobody catches this'); }));
			exports.main = () => ({ ok: true });`}).snapshotted()
		r := d.answers(nil, object{"ok": true})
		equal(t, "start and reason", []any{r.Start, r.Reason}, []any{invoker.Cold, "a clone of its snapshot ended before main: its process ended"})
		contains(t, "the log", r.log(), "nobody catches this")
	})
	t.Run("a hook that throws fails two", func(t *testing.T) {
		d := s.deploy(t, "throwing", action{kind: python, annotations: fresh, code: `
def afterRestore():
    print("the hook runs")
    raise OSError("no database")
def main(params): return {}`}).snapshotted()
		for range 2 {
			d.fails(nil, developerError, "afterRestore", "no database")
		}
		third, fourth := d.answers(nil, object{}), d.answers(nil, object{})
		contains(t, "the third's log", third.log(), "the hook runs")
		equal(t, "the fourth's start and log", []any{fourth.Start, fourth.Logs}, []any{invoker.Cold, []string{}})
		contains(t, "the reason", fourth.Reason, "3 clones of its snapshot in a row ended before main", "no database")
	})
	t.Run("a crash in main is not run again", func(t *testing.T) {
		b := newBarrier(t)
		b.open()
		d := s.deploy(t, "exiting", action{kind: node, code: fmt.Sprintf(
			`exports.main = () => new Promise(() => require('http').get(%q, () => process.exit(1)));`, b.url())}).snapshotted()
		equal(t, "start", d.fails(nil, developerError, exitedUnexpectedly).Start, invoker.Restore)
		equal(t, "runs of main", b.arrived.Load(), 1)
	})
}
