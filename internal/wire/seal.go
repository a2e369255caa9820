package wire

import (
	"crypto/aes"
	"crypto/cipher"
	"fmt"
)

// KeyLen is the length of the key that a VM's record is sealed with.
const KeyLen = 32

// Seal encrypts a payload for the VM with that ID.
func Seal(key []byte, vm string, payload []byte) ([]byte, error) {
	aead, err := newAEAD(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, payload, []byte(vm)), nil
}

// Unseal reverses Seal. It fails on a record that was meant for another VM.
func Unseal(key []byte, vm string, record []byte) ([]byte, error) {
	aead, err := newAEAD(key)
	if err != nil {
		return nil, err
	}
	payload, err := aead.Open(nil, nil, record, []byte(vm))
	if err != nil {
		return nil, fmt.Errorf("unseal the record of VM %s: %w", vm, err)
	}
	return payload, nil
}

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("use a record's key: %w", err)
	}
	return cipher.NewGCMWithRandomNonce(block)
}
