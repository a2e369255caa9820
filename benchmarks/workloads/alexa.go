package workloads

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"fireworks/benchmarks/api"
)

// A request is a sentence, and a part of the result that it must get.
type request struct{ utter, reply string }

var allDevicesOn = strings.Join(devices, " is on, ") + " is on"

// alexaSteps makes the four requests of a front end. The smart home holds eight activations at once.
func alexaSteps(frontend string, fact, add, read, home request) []Step {
	step := func(name string, activations int, r request) Step {
		return Step{name, activations, func(ctx context.Context, client *api.Client) error {
			record, err := client.Invoke(ctx, frontend, object{"utter": r.utter})
			if err == nil && !bytes.Contains(record.Response.Result, []byte(r.reply)) {
				return fmt.Errorf("wrong answer: %.300s lacks %s", record.Response.Result, r.reply)
			}
			return err
		}}
	}
	return []Step{step("fact", 3, fact), step("add reminder", 3, add), step("read reminder", 3, read), step("smart home", 8, home)}
}

func alexa(s *Surroundings) Application {
	const password = "marmalade"
	reminders := s.database("reminders")
	app := Application{
		Name: "alexa", databases: []database{reminders},
		Actions: []api.Action{
			ourAction("alexa-frontend", "alexa/frontend.js", nil),
			ourAction("alexa-interact", "alexa/interact.js", nil),
			ourAction("alexa-fact", "alexa/fact.js", nil),
			ourAction("alexa-reminder", "alexa/reminder.js", object{"database": reminders.url()}),
			ourAction("alexa-smarthome", "alexa/smarthome.js", object{"devices": devices, "password": password}),
		},
		Reset: func(ctx context.Context) error {
			return reminders.reset(ctx, object{"_id": "camp", "items": []string{"a tent"}})
		},
		Steps: alexaSteps("bench-alexa-frontend",
			request{"open fact to tell me about primes", `"There are 25 primes below 100."`},
			request{"open reminder to pack a stove for camp", `"For camp: a tent, a stove."`},
			request{"open reminder to list what goes to camp", `"For camp: a tent, a stove."`},
			request{"open smarthome to let me in with " + password, strconv.Quote(allDevicesOn)}),
	}
	for i, device := range devices {
		url := "http://" + net.JoinHostPort(s.Host, strconv.Itoa(s.ports[i]))
		app.Actions = append(app.Actions, ourAction("alexa-"+device, "alexa/device.js", object{"url": url}))
	}
	return app
}
