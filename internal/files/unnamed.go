package files

import (
	"errors"
	"os"
)

// Unnamed returns a new file on the disk of that folder. Its room is given back when it is closed or the process ends.
func Unnamed(dir string) (*os.File, error) {
	// O_TMPFILE would need no name at all, but not every file system has it.
	file, err := os.CreateTemp(dir, ".unnamed-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
