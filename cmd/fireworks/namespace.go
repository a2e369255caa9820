package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/invoker/standalone"
	"fireworks/invoker/standalone/keys"
)

func namespaceCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "namespace",
		Short: "Manage the namespaces and keys of fireworks standalone, whether or not it runs",
	}
	platform.AddDataDirFlag(cmd.PersistentFlags(), &dataDir)
	keyCommand := func(use, short string, key func(namespace string) (string, error)) *cobra.Command {
		return &cobra.Command{Use: use + " NAME", Short: short, Args: cobra.ExactArgs(1), RunE: func(_ *cobra.Command, args []string) error {
			if err := cli.NeedRoot(); err != nil {
				return err
			}
			text, err := key(args[0])
			if err == nil {
				fmt.Println(text)
			}
			return err
		}}
	}
	cmd.AddCommand(
		keyCommand("create", "Make a namespace and print its key", func(name string) (string, error) { return keys.In(dataDir).Create(name) }),
		keyCommand("key", "Print a namespace's key", func(name string) (string, error) { return keys.In(dataDir).Key(name) }),
		keyCommand("renew", "Replace a namespace's key and print the new one", func(name string) (string, error) { return standalone.RenewKey(dataDir, name) }),
		&cobra.Command{Use: "list", Short: "List the namespaces", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
			if err := cli.NeedRoot(); err != nil {
				return err
			}
			names, err := keys.In(dataDir).Namespaces()
			for _, name := range names {
				fmt.Println(name)
			}
			return err
		}},
	)
	return cmd
}
