package standalone

import (
	"bytes"
	"encoding/base64"
	"io"
	"slices"
	"unicode/utf8"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

// codeText is code as it is sent and stored. In JSON it is a string.
type codeText []byte

func (c *codeText) UnmarshalText(text []byte) error {
	*c = slices.Clone(text)
	return nil
}

func (c *codeText) MarshalText() ([]byte, error) { return *c, nil }

// fromBase64 decodes text if it can be base64. That is how OpenWhisk tells an archive from source.
func fromBase64(code []byte) ([]byte, bool) {
	content, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(code))
	return content, err == nil && len(content) > 0
}

// writeAction writes an action as JSON with the code that is stored for it, and never has all of that in memory.
func writeAction(w io.Writer, tx store.Tx, doc actionDoc) error {
	_, code := tx.Code(doc.name().String())
	if doc.isSequence() || doc.Exec.Image != "" && len(code) == 0 {
		return writeJSON(w, doc)
	}
	place := codeText(whisk.NewID())
	doc.Exec.Code = &place
	text, err := whisk.Marshal(doc)
	if err != nil {
		return err
	}
	before, after, _ := bytes.Cut(text, place)
	if _, err := w.Write(before); err != nil {
		return err
	}
	for len(code) > 0 {
		end := min(len(code), 256<<10)
		for end < len(code) && !utf8.RuneStart(code[end]) {
			end++
		}
		piece := codeText(code[:end])
		quoted, _ := whisk.Marshal(&piece) // All text can be encoded.
		if _, err := w.Write(quoted[1 : len(quoted)-1]); err != nil {
			return err
		}
		code = code[end:]
	}
	_, err = w.Write(after)
	return err
}
