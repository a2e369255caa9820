package kinds

import (
	"errors"
	"regexp"
)

// Native is the image of an action that is created with --native.
const Native = "openwhisk/dockerskeleton"

// imageName is Docker's grammar. As in OpenWhisk, the first part is a registry only if it has a dot or a port.
var imageName = func() *regexp.Regexp {
	const (
		label     = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
		registry  = label + `((\.` + label + `)+(:\d+)?|:\d+)`
		component = `[a-z0-9]+(([_.]|__|-+)[a-z0-9]+)*`
		tag       = `\w[\w.-]{0,127}`
		digest    = `[A-Za-z][A-Za-z0-9]*([+._-][A-Za-z][A-Za-z0-9]*)*:[0-9a-fA-F]{32,}`
	)
	return regexp.MustCompile(`^(` + registry + `/)?` + component + `(/` + component + `)*(:` + tag + `)?(@` + digest + `)?$`)
}()

// CheckImage refuses what is no reference to an image, in OpenWhisk's words.
func CheckImage(image string) error {
	const longest = 1 << 10
	if image == "" {
		return errors.New("'image' must be a string defined in 'exec' for 'blackbox' actions")
	} else if len(image) > longest || !imageName.MatchString(image) {
		return errors.New("could not parse image name")
	}
	return nil
}
