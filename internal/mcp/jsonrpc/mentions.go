package jsonrpc

import (
	"bytes"
	"encoding/binary"
)

// Mentions is bytes.Contains for a word that nearly no payload holds, and spares the parsing of those. bytes.Contains
// stops at each occurrence of the word's first byte. This reads four bytes at a time, with no branch: wherever a word
// of seven bytes or more begins, one such sample lies within its first seven.
func Mentions(raw []byte, word string) bool {
	const sampleSize, groupSize, hashBits = 4, 32, 12
	want := []byte(word)
	if len(word) < 2*sampleSize-1 || len(raw) < 8*groupSize {
		return bytes.Contains(raw, want)
	}
	hash := func(sample []byte) uint32 { return binary.LittleEndian.Uint32(sample) * 0x9e3779b1 >> (32 - hashBits) }
	var inWord [1 << hashBits]byte
	for i := range sampleSize {
		inWord[hash(want[i:])] = 1
	}
	for rest := raw; ; rest = rest[groupSize:] {
		// A loop with no call in it keeps its variables in registers.
		for ; len(rest) > groupSize; rest = rest[groupSize:] {
			if inWord[hash(rest)]|inWord[hash(rest[4:])]|inWord[hash(rest[8:])]|inWord[hash(rest[12:])]|
				inWord[hash(rest[16:])]|inWord[hash(rest[20:])]|inWord[hash(rest[24:])]|inWord[hash(rest[28:])] != 0 {
				break
			}
		}
		at := len(raw) - len(rest)
		if found := bytes.Contains(raw[max(0, at-sampleSize):min(len(raw), at+groupSize+len(want))], want); found || len(rest) <= groupSize {
			return found
		}
	}
}
