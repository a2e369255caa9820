package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fireworks/benchmarks/measure"
	"fireworks/benchmarks/report"
	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
)

type benchSettings struct {
	platform.Settings
	remote                          remoteSettings
	quick, check                    bool
	systems, workloads, measures    []string
	rounds                          int
	faasdom, serverlessBench, tools string
	jsonFile, htmlFile, svgDir      string
	from                            string
	// part is set when the command has run itself again in namespaces of its own.
	part string
}

func benchCommand() *cobra.Command {
	var s benchSettings
	cmd := &cobra.Command{
		Use: "fireworks-bench",
		// Help and messages name the command that people type.
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: "fireworks bench"},
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		Long: "Measure start times, memory and throughput against other ways of running an action.\n\n" +
			"Tables go to standard output, and progress to standard error. Every answer is checked, and a wrong one makes the status 1.",
		Example: "  fireworks bench --quick --html report.html\n  fireworks bench --workloads python-noop --systems fireworks,plain --measures latency",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return s.bench(cmd.Context()) },
	}
	flags := cmd.Flags()
	s.AddMachineFlags(flags)
	s.remote.addFlags(flags)
	flags.BoolVar(&s.quick, "quick", false, "fewer workloads, rounds and VMs")
	flags.BoolVar(&s.check, "check", false, "run each workload and each system once, and show no times")
	flags.StringSliceVar(&s.systems, "systems", nil, "only these: "+strings.Join(systems.Names, ", "))
	flags.StringSliceVar(&s.workloads, "workloads", nil, "only these, by a name or a part of one, such as python-matrix, nodejs, noop or alexa")
	flags.StringSliceVar(&s.measures, "measures", nil, "only these: "+strings.Join(measure.Measures, ", "))
	flags.IntVar(&s.rounds, "rounds", 0, "new instances of each system for each workload (default: from 1 to 20, by what they cost)")
	flags.StringVar(&s.faasdom, "faasdom", "", "also run FaaSdom's handlers from this `checkout`; needs npm")
	flags.StringVar(&s.serverlessBench, "serverlessbench", "", "also run ServerlessBench's applications from this `checkout`; needs npm")
	flags.StringVar(&s.tools, "tools", "", "`folder` with the Kafka, CouchDB and Java image that `make bench` installs; without it, what needs them is skipped")
	flags.StringVar(&s.jsonFile, "json", "", "write every sample to this `file`")
	flags.StringVar(&s.htmlFile, "html", "", "write a report with findings and charts to this `file`")
	flags.StringVar(&s.svgDir, "svg", "", "write each chart into this `folder`")
	flags.StringVar(&s.from, "from", "", "measure nothing, and report on this `file` from --json")
	flags.StringVar(&s.part, "part", "", "")
	flags.Lookup("part").Hidden = true
	for _, pair := range [][]string{{"check", "quick"}, {"check", "html"}, {"check", "svg"}, {"apihost", "systems"}} {
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}
	return cmd
}

func (s *benchSettings) plan() measure.Plan {
	plan := measure.Full
	if s.quick {
		plan = measure.Quick
	} else if s.check {
		plan = measure.Check
	}
	for _, list := range []struct {
		flag  string
		typed []string
		into  *[]string
	}{{"--systems", s.systems, &plan.Systems}, {"--workloads", s.workloads, &plan.Workloads}, {"--measures", s.measures, &plan.Measures}} {
		if *list.into = strings.Fields(strings.ToLower(strings.Join(list.typed, " "))); len(*list.into) > 0 {
			plan.Name += " " + list.flag + " " + strings.Join(*list.into, ",")
		}
	}
	if s.rounds > 0 {
		plan.Rounds, plan.NoopRounds, plan.SlowRounds, plan.ApplicationRounds = s.rounds, s.rounds, s.rounds, s.rounds
		plan.Name += fmt.Sprint(" --rounds ", s.rounds)
	}
	if !s.SharesBases() {
		plan.Name += " --share-bases=false"
	}
	return plan
}

// suites returns all that could run: ours, and what is in the checkouts.
func (s *benchSettings) suites(ctx context.Context, around *workloads.Surroundings) ([]workloads.Workload, []workloads.Application, error) {
	all, applications := workloads.Ours(), workloads.Applications(around)
	if images, err := s.tool("images"); err == nil && s.remote.host == "" {
		orders, err := workloads.Orders(images)
		if err != nil {
			return nil, nil, err
		}
		all = append(all, orders)
	}
	packages := filepath.Join(s.CacheDir(), "bench-packages")
	if s.faasdom != "" {
		theirs, err := workloads.FaaSdom(ctx, workloads.Checkout{Dir: s.faasdom, Packages: packages})
		if err != nil {
			return nil, nil, err
		}
		all = append(all, theirs...)
	}
	if s.serverlessBench == "" {
		return all, applications, nil
	}
	theirs, err := workloads.ServerlessBench(ctx, workloads.Checkout{Dir: s.serverlessBench, Packages: packages}, around)
	return all, append(applications, theirs...), err
}

func (s *benchSettings) bench(ctx context.Context) error {
	if s.part != "" {
		err := s.runPart(ctx)
		if ctx.Err() != nil {
			// The command that started this part says that it was interrupted.
			os.Exit(130)
		}
		return err
	}
	// An hour's figures must not be lost to a mistyped folder.
	for flag, path := range map[string]string{"--json": s.jsonFile, "--html": s.htmlFile, "--svg": s.svgDir} {
		if err := checkOutput(path, flag == "--svg"); err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
	}
	measured, err := s.results(ctx)
	if err != nil {
		return err
	}
	if strings.HasPrefix(measured.Plan, measure.Check.Name) {
		fmt.Print(report.Checked(measured))
	} else {
		fmt.Print(report.Text(measured))
	}
	if err := s.save(measured); err != nil {
		return err
	}
	for _, run := range measured.Runs {
		if len(run.Failed) > 0 {
			return errors.New("not all of the benchmark worked: see Failed, above")
		}
	}
	return nil
}

func (s *benchSettings) results(ctx context.Context) (*results.Results, error) {
	if s.from != "" {
		return results.Read(s.from)
	}
	if s.rounds < 0 {
		return nil, errors.New("--rounds must be above 0")
	}
	if s.remote.host == "" {
		if err := errors.Join(cli.NeedRoot(), s.MakeAbsolute()); err != nil {
			return nil, err
		}
	}
	// This also installs the suites' packages, while there is a network.
	all, applications, err := s.suites(ctx, &workloads.Surroundings{})
	plan := s.plan()
	if err == nil {
		err = plan.Validate(all, applications)
	}
	if err != nil {
		return nil, err
	}
	measured := &results.Results{Plan: plan.Name, Began: time.Now().UTC().Truncate(time.Second)}
	if s.remote.host != "" {
		measured.Runs, err = s.measureRemote(ctx)
	} else {
		measured.Runs, err = s.measureIsolated(ctx)
	}
	if measured.Runs = slices.DeleteFunc(measured.Runs, (*results.Run).Empty); err == nil && len(measured.Runs) == 0 {
		err = errors.New("those flags leave nothing to measure: memory needs boot or fireworks, paging, disk and scale need fireworks, and applications, sequence, throughput and bursts need api")
	}
	measured.Seconds = time.Since(measured.Began).Round(time.Second).Seconds()
	return measured, err
}

func checkOutput(path string, folder bool) error {
	if path == "" {
		return nil
	}
	if stat, err := os.Stat(path); err == nil && stat.IsDir() != folder {
		return fmt.Errorf("%s is %s", path, map[bool]string{true: "a folder", false: "no folder"}[stat.IsDir()])
	}
	_, err := os.Stat(filepath.Dir(filepath.Clean(path)) + "/")
	return err
}

func (s *benchSettings) save(measured *results.Results) (err error) {
	write := func(path string, content []byte, makeErr error) {
		if makeErr == nil && path != "" {
			makeErr = os.WriteFile(path, content, 0o644)
		}
		err = errors.Join(err, makeErr)
	}
	content, makeErr := json.Marshal(measured)
	write(s.jsonFile, append(content, '\n'), makeErr)
	if s.htmlFile != "" {
		content, makeErr = report.HTML(measured)
		write(s.htmlFile, content, makeErr)
	}
	if s.svgDir != "" {
		makeErr = os.MkdirAll(s.svgDir, 0o755)
		for _, chart := range report.Charts(measured) {
			write(filepath.Join(s.svgDir, chart.FileName), []byte(chart.SVG), makeErr)
		}
	}
	return err
}
