package standalone

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/buffer"
)

// An upload takes the code out of an action's JSON while that arrives, since encoding/json needs a whole string in
// memory. It leaves an empty string in its place, and all other judging of the JSON to that package.
type upload struct {
	newBuffer func() *buffer.Buffer
	// code and jar have the text of those members of exec. As in encoding/json, the last of a name counts.
	code, jar *buffer.Buffer
	// These count U+FFFD in the code: all of them, and those that came as they are and not as escapes.
	replacements, unescaped int
}

// isLossy reports whether the client has dropped bytes from the code. Those that are written in Go, such as wsk and
// wskdeploy, send a byte that is not UTF-8 as the escape \ufffd, and never escape that character itself.
func (u *upload) isLossy(userAgent string) bool {
	inGo := strings.HasPrefix(userAgent, "OpenWhisk-CLI") || strings.HasPrefix(userAgent, "OpenWhisk-Go-Client")
	return inGo && u.replacements > 0 && u.unescaped == 0
}

func (c *call) receiveAction(u *upload) (body, error) {
	// There is room for the largest archive in base64, with line breaks. What is not code goes to the heap.
	limit, rest := c.config.MaxCode/3*4+c.maxChange(), whisk.MaxCode/3*4+c.maxChange()
	b, err := c.receiveThrough(limit+max(0, c.config.MaxCode-whisk.MaxCode)/8, u.split)
	if err == nil && b.size() > rest {
		err = tooLarge("Request", b.size(), rest)
	}
	return b, err
}

// longestKey has room for those that matter here, with every letter escaped.
const longestKey = 32

func (u *upload) split(to io.Writer, body io.Reader) error {
	from, rest := bufio.NewReaderSize(body, 32<<10), bufio.NewWriter(to)
	// keys has the last key of the outermost object, and of the one within that.
	var keys [2][]byte
	var depth int
	var previous byte
	var quoted, escaped, inKey bool
	for {
		b, err := from.ReadByte()
		if errors.Is(err, io.EOF) {
			return rest.Flush()
		} else if err != nil {
			return err
		} else if err := rest.WriteByte(b); err != nil {
			return err
		}
		switch {
		case quoted:
			quoted, escaped = escaped || b != '"', !escaped && b == '\\'
			if inKey && len(keys[depth-1]) < longestKey {
				keys[depth-1] = append(keys[depth-1], b)
			}
		case b == '"':
			if quoted, inKey = true, previous != ':' && (depth == 1 || depth == 2); inKey {
				keys[depth-1] = append(keys[depth-1][:0], b)
			} else if depth == 2 {
				err = u.lift(keys, from)
			}
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
		if err != nil {
			return err
		} else if b > ' ' {
			previous = b
		}
	}
}

// lift reads a string up to its closing quote, if those keys make it code.
func (u *upload) lift(keys [2][]byte, from *bufio.Reader) error {
	is := func(quoted []byte, name string) bool {
		var key string
		return json.Unmarshal(quoted, &key) == nil && strings.EqualFold(key, name)
	}
	text := &u.code
	if !is(keys[0], "exec") {
		return nil
	} else if is(keys[1], "jar") {
		text = &u.jar
	} else if !is(keys[1], "code") {
		return nil
	}
	if *text == nil {
		*text = u.newBuffer()
	}
	(*text).Close() // That empties it.
	for {
		ahead, err := from.Peek(from.Size())
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		piece, plain := wholeCharacters(ahead, err != nil)
		size := len(piece)
		u.unescaped += bytes.Count(piece, []byte("\uFFFD"))
		if size == 0 {
			return nil
		} else if !utf8.Valid(piece) {
			return errNotUTF8
		} else if !plain {
			var unquoted codeText
			if err := json.Unmarshal([]byte(`"`+string(piece)+`"`), &unquoted); err != nil {
				return err
			}
			piece = unquoted
		}
		u.replacements += bytes.Count(piece, []byte("\uFFFD"))
		if _, err := (*text).Write(piece); err != nil {
			return err
		}
		_, _ = from.Discard(size) // They are in its buffer.
	}
}

// wholeCharacters returns a start of a JSON string's content that can be decoded alone, and whether it needs no decoding.
func wholeCharacters(text []byte, last bool) (piece []byte, plain bool) {
	const escape = len(`\u0000`)
	end, limit := 0, len(text)
	if plain = true; !last {
		limit -= 2*escape + utf8.UTFMax
	}
	for end < limit && text[end] != '"' {
		switch b := text[end]; {
		case b >= utf8.RuneSelf:
			_, size := utf8.DecodeRune(text[end:])
			end += size
		case b != '\\':
			end, plain = end+1, plain && b >= ' '
		case !bytes.HasPrefix(text[end:], []byte(`\u`)):
			end, plain = end+2, false
		default:
			end, plain = end+escape, false
			// The second half of a surrogate pair stays with the first.
			if next := text[min(end, len(text)):]; len(next) >= escape && bytes.EqualFold(next[:3], []byte(`\ud`)) && next[3]|0x20 >= 'c' {
				end += escape
			}
		}
	}
	return text[:min(end, len(text))], plain
}
