package netsetup

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"fireworks/internal/wire"
)

const (
	maxListedHosts = 256
	// apiEntry lists the API host, by the name of the variable that has its URL.
	apiEntry = "__OW_API_HOST"
)

// A HostList is the annotation fireworks-egress: all that an action may connect to. A nil one sets no limit.
type HostList struct {
	// Entries are names as plainName gives them, such names after "*.", and apiEntry.
	Entries []string
}

// ParseHostList reads the annotation's value, which is nil if the action has none. It refuses null, since whoever has left
// the value out in a manifest did not mean to allow everything.
func ParseHostList(value json.RawMessage) (*HostList, error) {
	if value == nil {
		return nil, nil
	}
	var entries []string
	if one := ""; json.Unmarshal(value, &one) == nil && one != "" {
		entries = []string{one}
	} else if json.Unmarshal(value, &entries) != nil || entries == nil {
		return nil, fmt.Errorf(`the annotation fireworks-egress must be a list of host names, such as ["api.example.com"], or [] for no network, not %.50s`, value)
	} else if len(entries) > maxListedHosts {
		return nil, fmt.Errorf("the annotation fireworks-egress lists %d hosts, and the limit is %d", len(entries), maxListedHosts)
	}
	list := &HostList{}
	for _, entry := range entries {
		if entry = strings.TrimSpace(entry); entry != apiEntry {
			domain, wild := strings.CutPrefix(entry, "*.")
			name, ok := plainName(domain)
			if !ok || wild && isAddress(name) {
				return nil, fmt.Errorf(`the annotation fireworks-egress must list one host in each entry, with no scheme, port or path, such as ["api.example.com", "*.example.org"], not %.80q`, entry)
			}
			entry = strings.TrimSuffix(entry, domain) + name
		}
		list.Entries = append(list.Entries, entry)
	}
	return list, nil
}

var (
	nameForm = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	// No name ends in a number, and programs differ on what such a text as 127.1 means.
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

func isAddress(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.Is4()
}

// plainName gives a host's name or IPv4 address the one spelling that is both checked and looked up.
func plainName(host string) (name string, ok bool) {
	if utf8.RuneCountInString(host) != len(host) {
		var err error
		if host, err = idna.Lookup.ToASCII(host); err != nil {
			return "", false
		}
	}
	name = strings.TrimSuffix(strings.ToLower(host), ".")
	return name, isAddress(name) || len(name) <= 253 && nameForm.MatchString(name) && !endsInNumber.MatchString(name)
}

// has takes a host as a guest has spelt it.
func (l *HostList) has(host string) bool {
	name, ok := plainName(host)
	return ok && slices.ContainsFunc(l.Entries, func(entry string) bool {
		suffix, wild := strings.CutPrefix(entry, "*")
		return name == entry || wild && strings.HasSuffix(name, suffix)
	})
}

// Variables are those that send an action's HTTP clients to the proxy. Some clients read only one of the two spellings.
func (l *HostList) Variables() map[string]string {
	if l == nil {
		return nil
	}
	variables := map[string]string{}
	for name, value := range map[string]string{
		"HTTP_PROXY": "http://" + ProxyAddress, "HTTPS_PROXY": "http://" + ProxyAddress, "NO_PROXY": "localhost,127.0.0.1," + wire.GatewayIP,
	} {
		variables[name], variables[strings.ToLower(name)] = value, value
	}
	return variables
}

// Environment returns an image's variables with Variables in the place of its own.
func (l *HostList) Environment(env []string) []string {
	ours := l.Variables()
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return ours[name] != ""
	})
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		env = append(env, name+"="+ours[name])
	}
	return env
}
