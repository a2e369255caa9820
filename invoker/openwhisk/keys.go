package openwhisk

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"fireworks/internal/whisk"
)

// Keys open the parameters that controllers store encrypted, by the name of their scheme.
type Keys map[string]cipher.AEAD

// NewKeys takes the keys in base64, as OpenWhisk's configuration has them. Either may be empty.
func NewKeys(aes128, aes256 string) (Keys, error) {
	keys := Keys{}
	for _, scheme := range []struct {
		name, key string
		ivBytes   int
	}{{"aes-128", aes128, 12}, {"aes-256", aes256, 128}} {
		if scheme.key == "" {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(scheme.key))
		var block cipher.Block
		if err == nil {
			block, err = aes.NewCipher(key)
		}
		if err == nil {
			keys[scheme.name], err = cipher.NewGCMWithNonceSize(block, scheme.ivBytes)
		}
		if err != nil {
			return nil, fmt.Errorf("--%s-key must be an AES key in base64: %w", scheme.name, err)
		}
	}
	return keys, nil
}

// open decrypts one value. As in OpenWhisk, one that is no string was not encrypted.
func (k Keys) open(scheme string, value json.RawMessage) (json.RawMessage, error) {
	if scheme == "" || scheme == "noop" || !strings.HasPrefix(string(value), `"`) {
		return value, nil
	}
	key := k[scheme]
	if key == nil {
		return nil, fmt.Errorf("a parameter is encrypted, and --%.20s-key is not set", scheme)
	}
	var sealed []byte
	ivEnd := 4 + key.NonceSize()
	if json.Unmarshal(value, &sealed) != nil || len(sealed) < ivEnd || int(binary.BigEndian.Uint32(sealed)) != key.NonceSize() {
		return nil, fmt.Errorf("a parameter is not in the form of %s", scheme)
	}
	plain, err := key.Open(nil, sealed[4:ivEnd], sealed[ivEnd:], nil)
	if err != nil {
		return nil, fmt.Errorf("--%s-key is not the key that a parameter was encrypted with", scheme)
	}
	return plain, errUnless(json.Valid(plain), errors.New("an encrypted parameter is not JSON"))
}

// unlock decrypts the members of an activation's content that locked names.
func (k Keys) unlock(content json.RawMessage, locked map[string]string) (json.RawMessage, error) {
	if len(locked) == 0 || !strings.HasPrefix(string(content), "{") {
		return content, nil
	}
	members, err := whisk.ParseObject(content)
	for i := 0; i < len(members) && err == nil; i++ {
		members[i].Value, err = k.open(locked[members[i].Key], members[i].Value)
	}
	return members.Object(), err
}
