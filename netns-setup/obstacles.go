package netsetup

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// An Obstacle is somebody else's nftables chain that drops forwarded packets, and has no rule about ours. Every chain on a
// hook has to accept a packet, so no rule in our chains can overrule it, and it is not ours to change.
type Obstacle struct {
	// Chain is its family, table and name, as nft takes them.
	Chain string
	// Fix is a command that lets the guests' packets pass. Our own rules still decide where they may go.
	Fix string
}

var familyNames = map[nftables.TableFamily]string{nftables.TableFamilyINet: "inet", nftables.TableFamilyIPv4: "ip"}

// Obstacles reads the host's rules. It judges only those that hold for every packet.
func (n *Network) Obstacles() (found []Obstacle, err error) {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.CloseLasting() }() // Nothing was written.
	chains, err := conn.ListChains()
	if err != nil {
		return nil, err
	}
	for _, chain := range chains {
		family, carriesIPv4 := familyNames[chain.Table.Family]
		if !carriesIPv4 || chain.Hooknum == nil || *chain.Hooknum != *nftables.ChainHookForward {
			continue
		}
		table, err := conn.ListTableOfFamily(chain.Table.Name, chain.Table.Family)
		if err != nil {
			return nil, err
		}
		// A dormant table sees no packets. The library reads its flags in the wrong byte order.
		if (table.Flags|bits.ReverseBytes32(table.Flags))&unix.NFT_TABLE_F_DORMANT != 0 {
			continue
		}
		verdict, err := verdictOf(conn, table, chain.Name)
		if err != nil {
			return nil, err
		}
		if verdict == expr.VerdictDrop || verdict == expr.VerdictReturn && chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop {
			name := strings.Join([]string{family, table.Name, chain.Name}, " ")
			found = append(found, Obstacle{name, fixFor(table.Name, name)})
		}
	}
	return found, nil
}

func fixFor(table, chain string) string {
	// firewalld owns its table, and writes it anew at each reload.
	if table == "firewalld" {
		return fmt.Sprintf("sudo firewall-cmd --permanent --zone=trusted --add-interface=%s+ && sudo firewall-cmd --reload", linkPrefix)
	}
	commands := fmt.Sprintf(`insert rule %s iifname %s* accept; insert rule %[1]s oifname %[2]s* accept`, chain, linkPrefix)
	return "sudo nft '" + strings.ReplaceAll(commands, "'", `'\''`) + "'"
}

// verdictOf follows a packet that matches no condition through a chain. A rule that names our links, our range or one of
// our chains counts as accepting it. The kernel allows no loop of jumps.
func verdictOf(conn *nftables.Conn, table *nftables.Table, chain string) (expr.VerdictKind, error) {
	rules, err := conn.GetRules(table, &nftables.Chain{Name: chain, Table: table})
	if err != nil {
		return 0, err
	}
	for _, rule := range rules {
		if slices.ContainsFunc(rule.Exprs, isAboutUs) {
			return expr.VerdictAccept, nil
		}
		verdict := unconditionalVerdict(rule)
		switch verdict.Kind {
		case expr.VerdictContinue:
		case expr.VerdictJump, expr.VerdictGoto:
			if kind, err := verdictOf(conn, table, verdict.Chain); err != nil || kind != expr.VerdictReturn || verdict.Kind == expr.VerdictGoto {
				return kind, err
			}
		default:
			return verdict.Kind, nil
		}
	}
	return expr.VerdictReturn, nil
}

func isAboutUs(e expr.Any) bool {
	switch e := e.(type) {
	case *expr.Cmp:
		return bytes.HasPrefix(e.Data, []byte(linkPrefix)) || bytes.HasPrefix(e.Data, slotRange.Addr().AsSlice()[:2])
	case *expr.Verdict:
		return strings.HasPrefix(e.Chain, chainPrefix)
	}
	return false
}

func unconditionalVerdict(rule *nftables.Rule) expr.Verdict {
	for _, e := range rule.Exprs {
		switch e := e.(type) {
		case *expr.Counter, *expr.Log:
		case *expr.Verdict:
			return *e
		case *expr.Reject:
			return expr.Verdict{Kind: expr.VerdictDrop}
		default:
			return expr.Verdict{Kind: expr.VerdictContinue}
		}
	}
	return expr.Verdict{Kind: expr.VerdictContinue}
}
