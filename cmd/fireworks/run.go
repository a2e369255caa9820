package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
)

func runCommand() *cobra.Command {
	var s platform.Settings
	var file actionFile
	var top ceiling
	var params pairs
	var paramFile string
	var compare bool
	cmd := &cobra.Command{
		Use:   "run [FILE|FOLDER]",
		Short: "Snapshot an action, restore it and print its answer",
		Long: "Snapshot an action, restore it and print its answer.\n\nFILE is source, an archive or an executable. A FOLDER runs as its zip would, " +
			"and --docker needs neither. The result goes to standard output; logs, progress and timing go to standard error. Snapshots and JIT profiles are kept for the next run.",
		Example: `  fireworks run examples/primes.py -p n 50000 -a fireworks-warmup '{"n": 1000}'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if file.docker != "" {
				return cobra.MaximumNArgs(1)(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			highest, err := top.highest()
			if err := cmp.Or(err, file.limits.Check(highest)); err != nil {
				return err
			}
			ctx, path := cmd.Context(), cmp.Or(args...)
			read := func() (invoker.Request, error) {
				request, kind, err := file.request(ctx, path, top.codeBytes(), &s)
				if err == nil && kind.RequiresMain && file.main == "" {
					err = fmt.Errorf("%s needs its entry point: add --main", kind.Name)
				} else if err == nil {
					request.Params, err = readParams(paramFile, params, top.payload.bytes())
				}
				return request, err
			}
			if !file.watch {
				request, err := read()
				if err != nil {
					return err
				}
				return once(ctx, &s, top.payload.bytes(), func(p *platform.Platform) error { return run(ctx, p, path, request, compare) })
			}
			watched := slices.DeleteFunc([]string{path, paramFile}, func(path string) bool { return path == "" })
			if err := checkWatchable(watched); err != nil {
				return err
			}
			return once(ctx, &s, top.payload.bytes(), func(p *platform.Platform) error {
				return onEachSave(ctx, watched, ourFiles(&s), func() error {
					request, err := read()
					if err != nil {
						return err
					}
					// The next run starts from a restore too, with nothing of this one's state.
					return errors.Join(run(ctx, p, path, request, compare), p.EndVMs())
				})
			})
		},
	}
	flags := cmd.Flags()
	s.AddFlags(flags)
	file.addFlags(flags)
	top.addFlags(flags)
	flags.StringVar(&file.docker, "docker", "", "run the action on this OCI `image`, which serves /init and /run")
	flags.BoolVar(&file.native, "native", false, "run FILE, a script or an executable, on the image "+kinds.Native)
	cmd.MarkFlagsMutuallyExclusive("kind", "docker", "native")
	flags.VarP(&params, "param", "p", "a parameter; can be repeated")
	flags.StringVarP(&paramFile, "param-file", "P", "", "a JSON `file` of parameters")
	flags.IntVarP(&file.limits.TimeoutMs, "timeout", "t", file.limits.TimeoutMs, "the action's time limit in `ms`")
	flags.IntVarP(&file.limits.MemoryMB, "memory-limit", "m", file.limits.MemoryMB, "the action's memory limit in `MB`")
	flags.BoolVar(&file.watch, "watch", false, "run the action again each time that it or the file of parameters is saved")
	flags.BoolVar(&compare, "compare-boot", false, "run the action a second time in a VM that is booted for it, and print both times")
	return cmd
}

// once runs a command that ends with its activation.
func once(ctx context.Context, s *platform.Settings, maxPayload int, use func(*platform.Platform) error) error {
	log := slog.New(progressHandler{newLog(false).Handler(), os.Stderr})
	p, err := s.Open(ctx, platform.FrontEnd{OneShot: true, MaxPayload: maxPayload, Log: log})
	if err != nil {
		return err
	}
	err = use(p)
	// ErrReported must not hide a failure to clean up.
	return cmp.Or(p.Teardown(), err)
}

var (
	guestFolder = regexp.MustCompile(`(\bfile://|\B)/action/`)
	guestFile   = regexp.MustCompile(guestFolder.String() + `(index\.js|__main__\.py)\b`)
)

// explained prints the logs of an action that did not load, and has the error name the user's files for the guest's copies.
func explained(err error, path string, action *whisk.Action) error {
	failure, ok := errors.AsType[*invoker.CodeError](err)
	if !ok {
		return err
	}
	printLogs(failure.Logs)
	if isFolder(path) {
		failure.Reason = guestFolder.ReplaceAllLiteralString(failure.Reason, filepath.Clean(path)+"/")
	} else if !action.Code.Archive {
		failure.Reason = guestFile.ReplaceAllLiteralString(failure.Reason, path)
	}
	return err
}

func printLogs(lines []string) {
	for _, line := range lines {
		fmt.Fprintln(os.Stderr, cli.Printable(line))
	}
}

func run(ctx context.Context, p *platform.Platform, path string, request invoker.Request, compare bool) error {
	for _, warning := range invoker.UnknownAnnotations(request.Action.Annotations) {
		fmt.Fprintln(os.Stderr, "warning:", cli.Cell(warning))
	}
	if err := p.Prepare(ctx, request); err != nil {
		return explained(err, path, request.Action)
	}
	activation, took, err := timed(ctx, p.Invoke, request)
	if err != nil {
		return err
	}
	printLogs(activation.Logs)
	fmt.Printf("%s\n", activation.Response.Result)
	if err := printTiming(activation, took, p); err != nil {
		return err
	}
	if status := activation.Response.Status; status != whisk.Success {
		return fmt.Errorf("the activation ended with an %s", strings.TrimPrefix(status.String(), "whisk "))
	}
	if !compare {
		return nil
	}
	fmt.Fprintln(os.Stderr, "booting a VM to compare with")
	booted, bootTook, err := timed(ctx, p.InvokeBooted, request)
	if err != nil {
		return err
	}
	if booted.Response.Status != whisk.Success {
		return fmt.Errorf("the run after a full boot failed: %s", booted.Response.Result)
	}
	if err := printTiming(booted, bootTook, p); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "A full boot took %.1f times as long.\n", float64(bootTook)/float64(took))
	return nil
}

func timed(ctx context.Context, invoke func(context.Context, invoker.Request) *whisk.Activation, request invoker.Request) (*whisk.Activation, time.Duration, error) {
	request.ActivationID, request.TransactionID, request.Received = whisk.NewID(), whisk.NewID(), time.Now()
	activation := invoke(ctx, request)
	return activation, time.Since(request.Received), ctx.Err()
}

func printTiming(activation *whisk.Activation, took time.Duration, p *platform.Platform) error {
	report, err := invoker.ReportOf(activation)
	if err != nil || report.VM == "" {
		return err
	}
	line := fmt.Sprintf("%-8s %6d ms to the answer", report.Start+":", took.Milliseconds())
	if report.StartMs > 0 {
		line += fmt.Sprintf(", %.0f ms of it before main", report.StartMs)
	}
	if p.Hypervisor().WhyEmulated != "" {
		line += " (emulated)"
	}
	if len(report.JIT) > 0 {
		line += "; compiled: " + strings.Join(report.JIT, ", ")
	}
	if report.Reason != "" {
		line += "; not restored: " + report.Reason
	}
	fmt.Fprintln(os.Stderr, cli.Cell(line))
	return nil
}
