package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"fireworks/invoker/standalone"
	"fireworks/invoker/standalone/keys"
)

func namespaceCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "namespace",
		Short: "Manage the namespaces and keys of fireworks standalone, whether or not it runs",
	}
	addDataDirFlag(cmd.PersistentFlags(), &dataDir)
	keyCommand := func(use, short string, key func(namespace string) (string, error)) *cobra.Command {
		return &cobra.Command{Use: use + " NAME", Short: short, Args: cobra.ExactArgs(1), RunE: func(_ *cobra.Command, args []string) error {
			if err := needRoot(); err != nil {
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
		keyCommand("renew", "Replace a namespace's key and print the new one", func(name string) (string, error) { return renewKey(dataDir, name) }),
		&cobra.Command{Use: "list", Short: "List the namespaces", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
			if err := needRoot(); err != nil {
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

// renewKey keeps the wskprops of a running server true.
func renewKey(dataDir, namespace string) (string, error) {
	key, err := keys.In(dataDir).Renew(namespace)
	if err != nil || namespace != standalone.FirstNamespace {
		return key, err
	}
	props, err := os.ReadFile(filepath.Join(dataDir, propsName))
	if errors.Is(err, fs.ErrNotExist) {
		return key, nil
	}
	var url string
	if err == nil {
		_, err = fmt.Sscanf(string(props), "APIHOST=%s\n", &url)
	}
	if err != nil {
		return "", fmt.Errorf("the key was replaced, but %s still has the old one: %w", propsName, err)
	}
	return key, writeProps(dataDir, url, key)
}
