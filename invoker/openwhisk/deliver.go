package openwhisk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"fireworks/internal/whisk"
)

// An ack frees the activation's place in its controller's count. Logs come with the result here, so a blocking call needs
// only this one message, where the stock invoker sends two.
type ack struct {
	Transid       json.RawMessage `json:"transid"`
	ActivationID  string          `json:"activationId,omitempty"`
	IsSystemError bool            `json:"isSystemError"`
	Instance      instance        `json:"instance"`
	// Response is the record, or its ID for the controller to look up.
	Response any `json:"response,omitempty"`
}

// deliver sends an activation's one completion and its event, and stores its record.
func (n *Node) deliver(ctx context.Context, m *message, activation *whisk.Activation) {
	var storing, reporting sync.WaitGroup
	defer storing.Wait()
	defer reporting.Wait()
	var stored bool
	if n.config.stores(m, activation.Response.Status) {
		store := n.records.keep(activation)
		storing.Go(func() { stored = store(ctx) })
	}
	if topic := n.config.EventsTopic; topic != "" {
		reporting.Go(func() {
			if err := n.bus.send(ctx, topic, n.event(m, activation)); err != nil {
				n.config.Log.Error("could not send a user event", "activation", activation.ID, "error", err)
			}
		})
	}

	topic := n.config.TopicPrefix + "completed" + m.RootControllerIndex.AsString
	a := ack{Transid: m.Transid, IsSystemError: activation.Response.Status == whisk.InternalError, Instance: n.instance}
	var text []byte
	if m.Blocking {
		text = a.withResult(*activation, maxMessage+n.config.raisedBy())
	} else {
		a.ActivationID = activation.ID
		text = encode(a)
	}
	err := n.bus.send(ctx, topic, text)
	if errors.Is(err, kerr.MessageTooLarge) || err != nil && len(text) > maxMessage {
		storing.Wait()
		err = n.bus.send(ctx, topic, a.withoutResult(*activation, stored))
	}
	if err != nil {
		n.config.Log.Error("could not send a completion", "activation", activation.ID, "error", err)
	}
}

// withoutResult is for a result that Kafka has refused. The controller looks up the record, if there is one.
func (a ack) withoutResult(activation whisk.Activation, stored bool) []byte {
	if a.Response = activation.ID; stored {
		return encode(a)
	}
	activation.Response = whisk.Failure(max(activation.Response.Status, whisk.ApplicationError),
		fmt.Sprintf("The result of %d bytes is too large for the cluster's Kafka, and no record of it is stored.", len(activation.Response.Result)))
	return a.withResult(activation, maxMessage)
}

// withResult shortens an error's text until the ack fits its topic. The one that quotes an oversized result needs that.
func (a ack) withResult(activation whisk.Activation, room int) []byte {
	activation.Logs = []string{}
	a.Response = &activation
	text := encode(a)
	var failure struct{ Error string }
	if len(text) <= room || activation.Response.Status == whisk.Success || json.Unmarshal(activation.Response.Result, &failure) != nil {
		return text
	}
	for reason := failure.Error; len(text) > room && reason != ""; text = encode(a) {
		reason = strings.ToValidUTF8(reason[:len(reason)*room/len(text)*99/100], "")
		activation.Response.Result = whisk.Failure(activation.Response.Status, reason).Result
	}
	return text
}

func (n *Node) event(m *message, activation *whisk.Activation) []byte {
	annotation := func(key, missing string) json.RawMessage {
		return json.RawMessage(cmp.Or(string(activation.Annotations.Get(key)), missing))
	}
	var limits whisk.Limits
	_ = json.Unmarshal(annotation("limits", "{}"), &limits) // We wrote it.
	body := map[string]any{
		"name": m.actionID(), "activationId": activation.ID, "statusCode": activation.Response.Status, "duration": activation.Duration,
		"waitTime": annotation("waitTime", "0"), "initTime": annotation("initTime", "0"), "kind": annotation("kind", `"unknown"`),
		"conductor": false, "memory": limits.MemoryMB, "size": activation.Response.Size,
	}
	if m.Cause != "" {
		body["causedBy"] = "sequence"
	}
	if code, ok := userStatusCode(activation.Response.Result); ok {
		body["userDefinedStatusCode"] = code
	}
	return encode(map[string]any{
		"eventType": "Activation", "source": fmt.Sprint("invoker", n.instance.ID), "body": body, "timestamp": time.Now().UnixMilli(),
		"namespace": activation.Namespace, "subject": activation.Subject, "userId": m.User.Namespace.UUID,
	})
}

// userStatusCode is the HTTP status in a web action's result. OpenWhisk counts one that is no number as 400.
func userStatusCode(result json.RawMessage) (int32, bool) {
	members, _ := whisk.ParseObject(result) // An array has none.
	failure, _ := whisk.ParseObject(members.Get("error"))
	text := cmp.Or(string(failure.Get("statusCode")), string(members.Get("statusCode")))
	if code, err := strconv.ParseInt(strings.Trim(text, `"`), 10, 32); err == nil {
		return int32(code), true
	}
	return 400, text != ""
}
