package workloads

import (
	"context"
	"errors"
	"fmt"

	"fireworks/benchmarks/api"
)

// A person is a record of the data analysis.
type person struct {
	id          int
	role        string
	base, merit int
}

func (p person) key() string { return fmt.Sprint("id", p.id) }

// staff is in the database from the start, but for the last, who is inserted.
var staff = func() (all []person) {
	for id := range 12 {
		all = append(all, person{id, []string{"staff", "teamleader", "manager"}[id%3], 4000 + 250*id, 100 * (id + 1)})
	}
	return all
}()

// A payroll is what the people of one role get together.
type payroll struct{ people, base, merit float64 }

func payrolls() (byRole map[string]payroll, total float64) {
	byRole = map[string]payroll{}
	for _, p := range staff {
		sum := byRole[p.role]
		byRole[p.role] = payroll{sum.people + 1, sum.base + float64(p.base), sum.merit + float64(p.merit)}
		total += float64(p.base + p.merit)
	}
	return byRole, total
}

// An analysis is what differs between our data analysis and ServerlessBench's.
type analysis struct {
	name            string
	records, output database
	// chain starts with the action that takes a record.
	chain, sequence []api.Action
	stored          func(person) object
	check           func(statistics object) error
}

// application joins the steps with a trigger, a rule and a sequence. The benchmark plays the CouchDB feed.
func (a analysis) application() Application {
	prefix, newcomer := "bench-"+a.name, staff[len(staff)-1]
	sequence := api.Action{Name: prefix + "-analysis"}
	for _, step := range a.sequence {
		sequence.Components = append(sequence.Components, step.Name)
	}
	rule := api.Rule{Name: prefix + "-rule", Trigger: prefix + "-changed", Action: sequence.Name}
	var change object
	return Application{
		Name: a.name, Actions: append(append(a.chain, a.sequence...), sequence), Rules: []api.Rule{rule},
		databases: []database{a.records, a.output},
		Reset: func(ctx context.Context) error {
			var docs []object
			for _, p := range staff[:len(staff)-1] {
				docs = append(docs, a.stored(p))
			}
			return errors.Join(a.records.reset(ctx, docs...), a.output.reset(ctx))
		},
		Steps: []Step{
			{"insert", len(a.chain), func(ctx context.Context, client *api.Client) error {
				_, err := client.Invoke(ctx, a.chain[0].Name, object{
					"id": newcomer.id, "name": "New", "role": newcomer.role, "base": newcomer.base, "merit": newcomer.merit, "operator": 1,
				})
				if err == nil {
					change, _, err = a.records.awaitChange(ctx, newcomer.key())
				}
				return err
			}},
			{"analysis", len(a.sequence), func(ctx context.Context, client *api.Client) error {
				if err := client.Fire(ctx, rule.Trigger, change); err != nil {
					return err
				}
				_, doc, err := a.output.awaitChange(ctx, "statistics")
				if err != nil {
					return err
				}
				statistics, _ := doc.(object)
				return a.check(statistics)
			}},
		},
	}
}

func wages(s *Surroundings) Application {
	a := analysis{
		name: "wages", records: s.database("wages"), output: s.database("statistics"),
		stored: func(p person) object { return object{"_id": p.key(), "role": p.role, "base": p.base, "merit": p.merit} },
		check: func(got object) error {
			byRole, total := payrolls()
			roles := object{}
			for role, sum := range byRole {
				roles[role] = object{
					"people": sum.people, "base": sum.base, "merit": sum.merit,
					"net": 0.75 * (sum.base + sum.merit) / sum.people, "meritShare": sum.merit / sum.base,
				}
			}
			return errors.Join(same(got["changed"], staff[len(staff)-1].key()), same(got["total"], total), same(got["roles"], roles))
		},
	}
	records := object{"database": a.records.url()}
	params := map[string]object{"write": records, "read": records, "gather": records, "store": {"database": a.output.url()}}
	for _, name := range []string{"insert", "format", "write"} {
		a.chain = append(a.chain, ourAction("wages-"+name, "wages/"+name+".js", params[name]))
	}
	for _, name := range []string{"read", "gather", "total", "net", "merit", "store"} {
		step := ourAction("wages-"+name, "wages/analysis.js", params[name])
		step.Main = name
		a.sequence = append(a.sequence, step)
	}
	return a.application()
}
