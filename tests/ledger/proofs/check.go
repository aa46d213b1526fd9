// Checks checkpoints and proofs with Go's own libraries. It reads one JSON case after another, and
// prints "ok" or the reason for each.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// A case has a Leaf for an inclusion proof, or an Old checkpoint for a consistency proof.
type Case struct{ Key, Proof, Leaf, Old string }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(key, checkpoint string) (int64, tlog.Hash) {
	signed := must(note.Open([]byte(checkpoint), note.VerifierList(must(note.NewVerifier(key)))))
	lines := strings.Split(signed.Text, "\n")
	return must(strconv.ParseInt(lines[1], 10, 64)), must(tlog.ParseHash(lines[2]))
}

func check(c Case) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	head, checkpoint, _ := strings.Cut(strings.TrimPrefix(c.Proof, "c2sp.org/tlog-proof@v1\n"), "\n\n")
	size, root := open(c.Key, checkpoint)
	lines := strings.Split(head, "\n")
	word, digits, _ := strings.Cut(lines[0], " ")
	number := must(strconv.ParseInt(digits, 10, 64))
	var hashes []tlog.Hash
	for _, line := range lines[1:] {
		hashes = append(hashes, must(tlog.ParseHash(line)))
	}
	if word == "index" {
		return tlog.CheckRecord(hashes, size, root, number, tlog.RecordHash([]byte(c.Leaf)))
	}
	oldSize, oldRoot := open(c.Key, c.Old)
	if word != "old" || number != oldSize {
		return fmt.Errorf("the header does not fit the old checkpoint")
	}
	return tlog.CheckTree(hashes, size, root, oldSize, oldRoot)
}

func main() {
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var c Case
		must(0, input.Decode(&c))
		if err := check(c); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("ok")
		}
	}
}
