package netsetup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// A guest whose action has a HostList has four ways out of its slot, and each is closed here: NAT, DNS, the API host and
// the proxy. All of it is the slot's own state, and so ends with the slot.

const (
	// slotLogGroup is a group of the slot's own namespace.
	slotLogGroup = 1
	// maxAnswers keeps an answer within the 512 bytes of DNS over UDP, for any name.
	maxAnswers = 8
	answerTTL  = 30
)

func (s *Slot) hostList() *HostList {
	if tenant := s.tenant.Load(); tenant != nil {
		return tenant.Egress
	}
	return nil
}

// cutOffRules replace those by which a slot forwards. The slot itself sends nothing on either: its ICMP errors quote the
// guest's packet, and go to whichever source that claims.
const cutOffRules = `*filter
-F %[1]s
` + refusalRules + `
-A OUTPUT -o %[3]s -j DROP
COMMIT
`

func (s *Slot) cutOff() error {
	if err := s.Do(func() error {
		fd, err := listenForRefusals(slotLogGroup)
		if err != nil {
			return err
		}
		s.notes.watch(fd)
		return restore(fmt.Sprintf(cutOffRules, "FORWARD", slotLogGroup, vethName))
	}); err != nil {
		return fmt.Errorf("hold a guest to its fireworks-egress: %w", err)
	}
	return nil
}

// permit says whether the action's list allows a host:port. The API host has to be listed like any other, since through it
// an action can call another that has no list, or anybody's web action.
func (s *Slot) permit(address string) error {
	list := s.hostList()
	host, _, _ := net.SplitHostPort(address)
	switch {
	case list == nil:
	case address == apiAddress && !slices.Contains(list.Entries, apiEntry):
		return fmt.Errorf("refused a connection to the API host: fireworks-egress does not list %s", apiEntry)
	case address != apiAddress && !list.has(host):
		return fmt.Errorf("refused a connection to %.300q: fireworks-egress does not list it", host)
	}
	return nil
}

// resolveListed answers a query itself, so that nothing of the guest's leaves the host but a name that is listed. It knows
// only IPv4 addresses.
func (s *Slot) resolveListed(query []byte, list *HostList) []byte {
	var parser dnsmessage.Parser
	header, headerErr := parser.Start(query)
	question, err := parser.Question()
	if headerErr != nil || err != nil {
		return nil
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	if host := question.Name.String(); !list.has(host) {
		s.notes.add(fmt.Sprintf("refused a look-up of %q: fireworks-egress does not list it", strings.TrimSuffix(host, ".")))
		reply.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		reply.Answers, reply.RCode = answersTo(s.ctx, question)
	}
	packed, _ := reply.Pack() // The question has just been unpacked.
	return packed
}

func answersTo(ctx context.Context, question dnsmessage.Question) (answers []dnsmessage.Resource, _ dnsmessage.RCode) {
	name, _ := plainName(question.Name.String())
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", rooted(name))
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil, dnsmessage.RCodeNameError
	} else if err != nil {
		return nil, dnsmessage.RCodeServerFailure
	}
	for _, address := range addresses[:min(len(addresses), maxAnswers)] {
		answers = append(answers, dnsmessage.Resource{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: answerTTL},
			Body:   &dnsmessage.AResource{A: address.As4()},
		})
	}
	return answers, dnsmessage.RCodeSuccess
}
