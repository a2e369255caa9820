package main

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	netsetup "fireworks/netns-setup"
)

// parseGrants reads --allow-service or --share-service. Its error leaves the value out, since a URL may hold a password.
func parseGrants(flag string, texts []string, shared bool) (grants []netsetup.Grant, err error) {
	for at, text := range texts {
		namespace, service, _ := strings.Cut(text, "=")
		namespace, service = strings.TrimSpace(namespace), strings.TrimSpace(service)
		if !strings.Contains(service, "://") {
			service = "//" + service
		}
		target, err := url.Parse(service)
		if err != nil {
			target = &url.URL{}
		}
		port := cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme])
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || namespace == "" || target.Hostname() == "" {
			return nil, fmt.Errorf("%s number %d is not like whisk.system=couchdb:5984 or whisk.system=https://nginx", flag, at+1)
		}
		grants = append(grants, netsetup.Grant{Namespace: namespace, Service: net.JoinHostPort(target.Hostname(), port), Shared: shared})
	}
	return grants, nil
}
