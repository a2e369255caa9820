package standalone

import (
	linked "container/list"
	"runtime"
	"sync"
	"weak"

	"fireworks/internal/whisk"
)

// decodedCode is one revision of an action's code, ready to run.
type decodedCode struct {
	action   name
	revision string
	whisk.Code
}

// A codeCache spares calls the decoding and hashing of code. It keeps the code that was called last, and finds
// any other for as long as an activation holds it, so that calls which wait together share one copy.
type codeCache struct {
	capacity int

	mu sync.Mutex
	// known and kept go by revision. recent has the *decodedCode that is kept, the last called first.
	known  map[string]weak.Pointer[decodedCode]
	kept   map[string]*linked.Element
	recent linked.List
	size   int
}

func newCodeCache(capacity int) *codeCache {
	return &codeCache{capacity: capacity, known: map[string]weak.Pointer[decodedCode]{}, kept: map[string]*linked.Element{}}
}

// find returns nil if that revision is not in memory.
func (c *codeCache) find(revision string) *decodedCode {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.known[revision].Value()
}

// share lets find return code until nothing else holds it.
func (c *codeCache) share(code *decodedCode) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known[code.revision] = weak.Make(code)
	runtime.AddCleanup(code, func(revision string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.known[revision].Value() == nil {
			delete(c.known, revision)
		}
	}, code.revision)
}

// keep holds code that has been called, in place of that which was called longest ago.
func (c *codeCache) keep(code *decodedCode) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.kept[code.revision]; entry != nil {
		c.recent.MoveToFront(entry)
		return
	}
	c.kept[code.revision] = c.recent.PushFront(code)
	for c.size += code.cost(); c.size > c.capacity; {
		c.remove(c.recent.Back())
	}
}

// drop gives up an action's code.
func (c *codeCache) drop(action name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range c.kept {
		if entry.Value.(*decodedCode).action == action {
			c.remove(entry)
		}
	}
}

func (c *codeCache) remove(entry *linked.Element) {
	code := c.recent.Remove(entry).(*decodedCode)
	delete(c.kept, code.revision)
	c.size -= code.cost()
}

// cost includes the cache's own entries, or there would be no end to those for tiny code. A file counts too, which
// bounds how many are open and how much of the disk they hold.
func (code *decodedCode) cost() int {
	if code.Bytes == nil && code.Size() > 0 {
		return max(1<<20, int(code.Size()/64))
	}
	return cap(code.Bytes) + 1<<10
}
