package workloads

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"fireworks/benchmarks/api"
)

// ServerlessBench returns that suite's two applications, packed as its scripts pack them. Their actions call each other
// by fixed names, so these have no prefix.
func ServerlessBench(ctx context.Context, checkout Checkout, s *Surroundings) ([]Application, error) {
	checkout.Dir = filepath.Join(checkout.Dir, "Testcase4-Application-breakdown")
	p := &packer{Checkout: checkout, ctx: ctx}
	apps := []Application{p.alexa(s), p.wages(s)}
	if p.err != nil {
		return nil, fmt.Errorf("--serverlessbench wants a checkout of SJTU-IPADS/ServerlessBench: %w", p.err)
	}
	return apps, nil
}

// action packs the files of dir that a map names, each under its key, with the packages of a manifest there, if any.
func (p *packer) action(name, dir, manifest string, params object, paths map[string]string) api.Action {
	files := Files{}
	if manifest != "" {
		files = p.withPackages(filepath.Join(dir, manifest))
	}
	for to, from := range paths {
		p.add(files, to, filepath.Join(dir, from))
	}
	return api.Action{Name: name, Kind: Node, Code: files.Code(), Params: params, Annotations: object{"provide-api-key": true}}
}

func (p *packer) alexa(s *Surroundings) Application {
	const src, password = "alexa/src/", "marmalade"
	type paths = map[string]string
	reminders := s.database("their_reminders")
	whole := paths{".": ".", "infra": "../infra"}
	app := Application{
		Name: "serverlessbench-alexa", databases: []database{reminders},
		Actions: []api.Action{
			p.action("alexa-frontend", src+"frontend", "package.json", nil, whole),
			p.action("alexa-interact", src+"interact", "package.json", nil, whole),
			p.action("alexa-fact", src+"fact", "package.json", nil, whole),
			p.action("alexa-reminder", src+"reminder", "package.json", object{"COUCHDB_URL": s.CouchDB, "DATABASE": reminders.name}, whole),
			p.action("alexa-smarthome", src+"smarthome", "package-smarthome.json", object{"SMARTHOME_PASSWORD": password}, paths{
				"index.js": "smarthome-index.js", "smarthome-handler.js": "smarthome-handler.js", "en-US.json": "en-US.json", "infra": "../infra",
			}),
		},
		Reset: func(ctx context.Context) error { return reminders.reset(ctx) },
		Steps: alexaSteps("alexa-frontend",
			request{"open fact", "your fact: "},
			request{"open reminder to associate sunglasses with seashore", "sunglasses"},
			request{"open reminder to get items for seashore", "please bring: sunglasses"},
			request{"open smarthome to I love " + password, allDevicesOn}),
	}
	for i, device := range devices {
		handler := device + "-handler.js"
		app.Actions = append(app.Actions, p.action("alexa-home-"+device, src+"smarthome", "package-device.json",
			object{"IP": s.Host, "PORT": strconv.Itoa(s.ports[i])},
			paths{"index.js": device + "-index.js", handler: handler, "net.js": "net.js", "infra": "../infra"}))
	}
	return app
}

func (p *packer) wages(s *Surroundings) Application {
	const src, manifest, insurance = "data-analysis/src", "wage-package.json", 1500
	a := analysis{
		name: "serverlessbench-wages", records: s.database("their_wages"), output: s.database("their_statistics"),
		stored: func(p person) object {
			return object{"_id": p.key(), "wage-person": object{"role": p.role, "base": p.base, "merit": p.merit, "total": insurance + p.base + p.merit}}
		},
		check: func(doc object) error {
			outer, _ := doc["statistics"].(object)
			got, _ := outer["statistics"].(object)
			byRole, total := payrolls()
			shares := object{}
			for role, sum := range byRole {
				shares[role] = sum.merit / sum.base
			}
			return errors.Join(same(got["total"], total+float64(insurance*len(staff))), same(got["average-merit-percent"], shares))
		},
	}
	action := func(name, manifest string, params object) api.Action {
		return p.action(name, src, manifest, params, map[string]string{"index.js": name + ".js", "constances.js": "constances.js"})
	}
	records := object{"COUCHDB_URL": s.CouchDB, "COUCHDB_DATABASE": a.records.name}
	a.chain = []api.Action{action("wage-insert", manifest, nil), action("wage-format", manifest, nil), action("wage-db-writer", manifest, records)}

	// The suite runs this one file in an image that has its package. In a zip it has to export its entry point.
	read := p.withPackages(filepath.Join(src, manifest))
	p.add(read, "index.js", src+"/openwhisk-package-couchdb/actions/database-actions/read-document.js")
	read["index.js"] = append(read["index.js"], "\nexports.main = main;\n"...)
	a.sequence = []api.Action{
		{Name: "wage-read", Kind: Node, Code: read.Code(), Params: object{"url": s.CouchDB, "dbname": a.records.name}},
		action("wage-fillup", manifest, records),
		action("wage-analysis-total", "", nil), action("wage-analysis-realpay", "", nil), action("wage-analysis-merit-percent", "", nil),
		action("wage-analysis-result", manifest, object{"COUCHDB_URL": s.CouchDB, "COUCHDB_DATABASE_STATISTICS": a.output.name}),
	}
	return a.application()
}
